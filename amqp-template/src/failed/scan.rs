//! One pass over a dead-letter queue. AMQP cannot show a message without handing it over.
//!
//! A classic queue gets its messages back, in order, when the channel closes. A quorum queue would count that toward
//! its delivery limit, so there each message is renewed: acked, once a copy is confirmed at the back of the queue.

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
    DeadLetter, DeadLetters, History, Replayed, Taken,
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

/// What becomes of the chosen messages.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    List,
    Replay,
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

    /// Adds the queue's next message to `page`, with its letter if it is chosen.
    async fn fetch(&mut self, page: &mut Vec<(Incoming, Option<DeadLetter>)>) {
        let incoming = match self.channel.get(&self.request.queue).await {
            Ok(Some(delivery)) => read_delivery(delivery, self.request.queue.as_str().into()),
            Ok(None) => {
                self.seen = self.total;
                return;
            }
            Err(cause) => return self.fail(cause),
        };
        if is_renewed_by(&incoming, &self.id) {
            return self.postponed.push(incoming);
        }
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
    async fn act_on(&mut self, page: Vec<(Incoming, Option<DeadLetter>)>) -> Vec<Incoming> {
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
        self.error.map_or(Ok(self.outcome), Err)
    }

    /// For a classic queue. What stays is left unacked, so that the next fetch passes it.
    async fn read_in_place(&mut self) {
        while self.has_more() && self.room > 0 {
            let mut page = Vec::new();
            while self.has_more() && self.room > 0 && page.len() < CLASSIC_PAGE {
                self.fetch(&mut page).await;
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
            let mut page = Vec::new();
            while self.has_more() && page.len() < QUORUM_PAGE {
                self.fetch(&mut page).await;
            }
            let staying = self.act_on(page).await;
            let refused = self.replace(staying).await;
            self.postponed.extend(refused);
            if !is_cancelled() {
                (self.request.progress)(self.seen, self.total);
            }
        }
        let not_copied = self.replace_postponed().await;
        self.give_back(not_copied).await;
    }

    /// Replaces each message by a copy at the back of the queue. Returns those that have none.
    async fn replace(&mut self, page: Vec<Incoming>) -> Vec<Incoming> {
        if !self.can_copy || !self.channel.is_open() {
            return page;
        }
        let DeadLetters { template, queue, .. } = &self.request;
        let copies = page.iter().map(|it| send_renewal(template, it, History::of(it), Some(&self.id)));
        let outcomes = join_all(copies).await;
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
    async fn replace_postponed(&mut self) -> Vec<Incoming> {
        let mut postponed = mem::take(&mut self.postponed).into_iter();
        while postponed.len() > 0 {
            let page = postponed.by_ref().take(QUORUM_PAGE).collect();
            let mut refused = self.replace(page).await;
            for pause in ROOM_PAUSES {
                if !refused.is_empty() && self.can_copy {
                    tokio::time::sleep(pause).await;
                    refused = self.replace(refused).await;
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
                self.error = Some(ReceiveError::Overfull { queue: queue.clone(), moved_to: moved_to.clone() });
            } else {
                Taken { channel: self.channel.clone(), incoming }.keep(template, None);
                self.has_kept = true;
            }
        }
        self.channel.settle_many(returned, None);
    }
}
