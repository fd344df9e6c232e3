//! One pass over a dead-letter queue. AMQP cannot show a message without handing it over.
//!
//! A classic queue gets its messages back, in order, when the channel closes. A quorum queue would count that toward
//! its delivery limit, so there each message is renewed: acked, once a copy is confirmed at the back of the queue.
//! A crash returns what is in hand, so the more returns a message has had, the sooner it is renewed.

use std::{
    any::Any,
    mem,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::Arc,
    time::Duration,
};

use amqp_core::{BrokerError, connection::QueueType, time::deadline, wire::Incoming};
use amqp_transport::{Channel, Settlement};
use futures::future::join_all;
use tokio::sync::oneshot;
use tracing::Instrument;

use super::{
    DeadLetter, DeadLetters, History, LOWEST_LIMIT, Replayed, Taken,
    copy::uncounted_copy,
    nears_delivery_limit,
    parking::{last_resort_queue, send_to_parking_queue},
    renewal::{RENEWALS, check_can_copy, is_renewed_by, send_renewal},
    unsettled::Task,
};
use crate::{ReceiveError, SendError, message_id, read_delivery, receive::refuse_stream};

const CLASSIC_PAGE: usize = 256;
/// RabbitMQ loses the acks beyond 33 that a quorum queue has not written when the channel closes. Two pages fit.
const QUORUM_PAGE: usize = 16;
/// A scan that ends early moves up to this many more messages to the back, which puts the queue in order again.
const MOST_MOVED_FOR_ORDER: u32 = 10_000;
/// A queue that was full takes a moment to tell its publishers that it has room.
const ROOM_PAUSES: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(500)];

/// Messages in hand, each with its letter if it is chosen.
type Page = Vec<(Incoming, Option<DeadLetter>)>;

/// What becomes of the chosen messages.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    List,
    Replay,
}

/// What a scan does when it meets its copies at the back of the queue.
#[derive(Clone, Copy, PartialEq)]
enum Copies {
    /// It passes them over.
    Seen,
    /// It looks at them, in place of their originals.
    Unseen,
}

#[derive(Default)]
pub(super) struct Outcome {
    pub(super) listed: Vec<DeadLetter>,
    pub(super) replayed: Replayed,
}

pub(super) async fn scan(request: DeadLetters, action: Action) -> Result<Outcome, ReceiveError> {
    let template = request.template.clone();
    let queue = request.queue.clone();
    let failed = |cause| ReceiveError::Broker { queue: queue.clone(), cause };
    let unsettled = &template.0.shared.unsettled;

    let lock = unsettled.lock_for_scan(&queue).await;
    let queue_type = template.connections().current_queue_type(&queue).await.map_err(failed)?;
    refuse_stream(queue_type).map_err(failed)?;
    let mut scan = Scan::open(request, action).await.map_err(failed)?;
    if queue_type == QueueType::Classic || scan.total == 0 {
        scan.read_in_place().await;
        return scan.close().await.into_outcome();
    }

    check_can_copy(&template).await.map_err(|cause| ReceiveError::CannotCopy { queue: queue.clone(), cause })?;
    let task = unsettled.start_task().map_err(failed)?;
    // A task of its own, so that a cancelled call returns no message to the queue.
    let (caller, ended) = oneshot::channel();
    let reading = async move {
        scan.read_by_copying(&task, || caller.is_closed()).await;
        let scan = scan.close().await;
        drop((task, lock));
        drop(caller.send(scan));
    };
    tokio::spawn(reading.in_current_span());
    ended.await.map_err(|_| failed(BrokerError::Closed))?.into_outcome()
}

struct Scan {
    request: DeadLetters,
    action: Action,
    channel: Arc<Channel>,
    /// Marks this scan's copies, which a priority can bring to the front again.
    id: String,
    /// How many messages were there at the start.
    total: u32,
    seen: u32,
    /// How many more may be chosen.
    room: usize,
    /// What is copied only at the end: this scan's own copies, and those that a full queue refused.
    postponed: Vec<Incoming>,
    /// False once a copy has failed in a way that makes the next one pointless.
    can_copy: bool,
    /// Whether the template has kept a message, which needs the channel to stay open.
    has_kept: bool,
    /// Whether a message has gone to the queue of last resort.
    has_moved: bool,
    outcome: Outcome,
    error: Option<ReceiveError>,
    /// A panic of the user's filter, which waits until the page is safe.
    panic: Option<Box<dyn Any + Send>>,
}

/// Either kind of queue.
impl Scan {
    async fn open(request: DeadLetters, action: Action) -> Result<Self, BrokerError> {
        let connections = request.template.connections();
        let give_up = deadline(connections.config().connection.rpc_timeout);
        let channel = connections.consuming().connected_by(give_up).await?.channel().await?;
        let total = channel.count_queue(&request.queue).await?.messages;
        Ok(Self {
            room: request.limit,
            request,
            action,
            channel: Arc::new(channel),
            id: message_id::next(),
            total,
            seen: 0,
            postponed: Vec::new(),
            can_copy: true,
            has_kept: false,
            has_moved: false,
            outcome: Outcome::default(),
            error: None,
            panic: None,
        })
    }

    fn has_more(&self) -> bool {
        self.seen < self.total && self.error.is_none()
    }

    fn fail(&mut self, cause: BrokerError) {
        self.error.get_or_insert(ReceiveError::Broker { queue: self.request.queue.clone(), cause });
    }

    /// The queue's next message, unless it is a copy that this scan has made.
    async fn fetch(&mut self) -> Option<Incoming> {
        let incoming = match self.channel.get(&self.request.queue).await {
            Ok(Some(delivery)) => read_delivery(delivery, self.request.queue.as_str().into()),
            Ok(None) => {
                self.seen = self.total;
                return None;
            }
            Err(cause) => {
                self.fail(cause);
                return None;
            }
        };
        if is_renewed_by(&incoming, &self.id) {
            self.postponed.push(incoming);
            return None;
        }
        Some(incoming)
    }

    fn look_at(&mut self, incoming: Incoming, page: &mut Page) {
        self.seen += 1;
        let letter = self.choose(&incoming);
        page.push((incoming, letter));
    }

    fn choose(&mut self, incoming: &Incoming) -> Option<DeadLetter> {
        if self.room == 0 {
            return None;
        }
        let mut message = incoming.message.clone();
        // So that a letter is the same however often it has been looked at.
        message.properties.headers.remove(RENEWALS);
        let letter = DeadLetter::new(message, &self.request.queue);
        match catch_unwind(AssertUnwindSafe(|| (self.request.filter)(&letter))) {
            Ok(true) => {
                self.room -= 1;
                return Some(letter);
            }
            Ok(false) => {}
            Err(panic) => {
                self.panic = Some(panic);
                self.room = 0;
            }
        }
        None
    }

    /// Lists or replays the chosen messages of a page. Returns all that are to stay in the queue.
    async fn act_on(&mut self, page: Page) -> Vec<Incoming> {
        let (messages, letters): (Vec<_>, Vec<_>) = page.into_iter().unzip();
        if !self.channel.is_open() {
            // The broker has taken the page back, so a copy would be a duplicate.
            return Vec::new();
        }
        if self.action == Action::List {
            self.outcome.listed.extend(letters.into_iter().flatten());
            return messages;
        }
        let request = &self.request;
        let sends = letters.into_iter().map(|letter| async move {
            let letter = letter?;
            Some(request.send_back(&letter).await.map_err(|reason| (letter, reason)))
        });
        let outcomes = join_all(sends).await;
        let mut staying = Vec::new();
        for (incoming, outcome) in messages.into_iter().zip(outcomes) {
            match outcome {
                Some(Ok(())) => {
                    self.channel.settle(incoming.info.delivery_tag, Settlement::Ack);
                    self.outcome.replayed.replayed += 1;
                }
                Some(Err(left)) => {
                    self.outcome.replayed.left.push(left);
                    staying.push(incoming);
                }
                None => staying.push(incoming),
            }
        }
        staying
    }

    async fn close(mut self) -> Self {
        if !self.has_kept
            && let Err(cause) = self.channel.close().await
        {
            self.fail(cause);
        }
        self
    }

    fn into_outcome(self) -> Result<Outcome, ReceiveError> {
        if let Some(panic) = self.panic {
            resume_unwind(panic);
        }
        if self.has_moved {
            let queue = self.request.queue;
            return Err(ReceiveError::Overfull { moved_to: last_resort_queue(&queue), queue });
        }
        self.error.map_or(Ok(self.outcome), Err)
    }

    /// For a classic queue. What stays is left unacked, so that the next fetch passes it.
    async fn read_in_place(&mut self) {
        while self.has_more() && self.room > 0 {
            let mut page = Vec::new();
            while self.has_more() && self.room > 0 && page.len() < CLASSIC_PAGE {
                if let Some(incoming) = self.fetch().await {
                    self.look_at(incoming, &mut page);
                }
            }
            self.act_on(page).await;
            (self.request.progress)(self.seen, self.total);
        }
    }
}

/// A quorum queue.
impl Scan {
    async fn read_by_copying(&mut self, task: &Task, is_cancelled: impl Fn() -> bool) {
        while self.has_more() {
            if task.should_stop() {
                self.fail(BrokerError::Closed);
                break;
            }
            if is_cancelled() {
                self.room = 0;
            }
            let needs_order = self.seen > 0 && self.total - self.seen <= MOST_MOVED_FOR_ORDER;
            if self.room == 0 && !needs_order {
                break;
            }
            let page = self.fetch_page().await;
            let staying = self.act_on(page).await;
            for refused in self.renew(staying, Copies::Seen).await {
                if History::of(&refused).returns >= LOWEST_LIMIT {
                    // It cannot wait for room: a crash meanwhile would be the end of it.
                    self.give_back(vec![refused]).await;
                } else {
                    self.postponed.push(refused);
                }
            }
            if !is_cancelled() {
                (self.request.progress)(self.seen, self.total);
            }
        }
        let not_copied = self.renew_postponed().await;
        self.give_back(not_copied).await;
    }

    /// A page ends at a message that has been returned, so that it waits for no other.
    async fn fetch_page(&mut self) -> Page {
        let mut page = Vec::new();
        while self.has_more() && page.len() < QUORUM_PAGE {
            let Some(incoming) = self.fetch().await else { continue };
            let returns = History::of(&incoming).returns;
            // The user's filter or a replay may be what ended the last scans, so the copy comes first.
            let is_near_limit = returns >= LOWEST_LIMIT - 1;
            if is_near_limit && self.renew(vec![incoming.clone()], Copies::Unseen).await.is_empty() {
                break;
            }
            self.look_at(incoming, &mut page);
            if returns > 0 {
                break;
            }
        }
        page
    }

    /// Replaces each message by a copy at the back of the queue. Returns those that have none.
    async fn renew(&mut self, page: Vec<Incoming>, copies: Copies) -> Vec<Incoming> {
        if !self.can_copy || !self.channel.is_open() {
            return page;
        }
        let DeadLetters { template, queue, .. } = &self.request;
        let mark = (copies == Copies::Seen).then_some(self.id.as_str());
        let outcomes = join_all(page.iter().map(|it| send_renewal(template, it, History::of(it), mark))).await;
        let mut refused = Vec::new();
        for (incoming, outcome) in page.into_iter().zip(outcomes) {
            match outcome {
                Ok(()) => self.channel.settle(incoming.info.delivery_tag, Settlement::Ack),
                // The queue is full. It gets room as the scan takes more.
                Err(SendError::Nacked { .. }) => refused.push(incoming),
                Err(cause) => {
                    self.can_copy = false;
                    self.error.get_or_insert(ReceiveError::CannotCopy { queue: queue.clone(), cause });
                    refused.push(incoming);
                }
            }
        }
        refused
    }

    /// Returns those that still have no copy.
    async fn renew_postponed(&mut self) -> Vec<Incoming> {
        let mut postponed = mem::take(&mut self.postponed).into_iter();
        while postponed.len() > 0 {
            let page = postponed.by_ref().take(QUORUM_PAGE).collect();
            let mut refused = self.renew(page, Copies::Seen).await;
            for pause in ROOM_PAUSES {
                if !refused.is_empty() && self.can_copy {
                    tokio::time::sleep(pause).await;
                    refused = self.renew(refused, Copies::Seen).await;
                }
            }
            if !refused.is_empty() {
                refused.extend(postponed);
                return refused;
            }
        }
        Vec::new()
    }

    /// Returns the messages that can afford it. The others go to a queue that has room, or else stay with the template.
    async fn give_back(&mut self, messages: Vec<Incoming>) {
        let DeadLetters { template, queue, .. } = &self.request;
        let moved_to = last_resort_queue(queue);
        let mut returned = Vec::new();
        for incoming in messages {
            let Incoming { message, info, .. } = &incoming;
            if !self.channel.is_open() {
                return;
            }
            if !nears_delivery_limit(template.connections(), message, info).await {
                returned.push((info.delivery_tag, Settlement::HandBack));
                continue;
            }
            if self.can_copy {
                self.can_copy = send_to_parking_queue(template, &moved_to, true, uncounted_copy(message)).await.is_ok();
            }
            if self.can_copy {
                self.channel.settle(info.delivery_tag, Settlement::Ack);
                self.has_moved = true;
            } else {
                Taken { channel: self.channel.clone(), incoming }.keep(template, None);
                self.has_kept = true;
            }
        }
        self.channel.settle_many(returned, None);
    }
}
