//! One consumer on one channel: it feeds the backlog, and writes the ledger's settlements.

mod ack_timer;
mod arrivals;
mod consuming;
mod draining;
mod giving_back;
mod halting;
mod pausing;
mod queue_facts;
mod resizing;
mod stream_cursor;

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, SystemTime},
};

use amqp_core::{BrokerError, Refusal, connection::QueueType};
use amqp_template::SharedParts;
use amqp_transport::{Channel, Connection, Consumer, QueueCounts, Settlement};
pub(super) use arrivals::Packed;
use draining::Drained;
use futures::FutureExt;
use queue_facts::QueueFacts;
use stream_cursor::StreamCursor;
use tokio::{task::JoinSet, time::Instant};

use super::{Container, Probe, ledger::Ledger, returns::Returns, subscription::Subscription};
use crate::listener::STREAM_OFFSET;

/// A longer one was a hiccup, and says nothing of the link.
const LONGEST_ROUND_TRIP: Duration = Duration::from_millis(500);

/// A channel that is ready to consume. No message is at stake yet, so it can be dropped at any time.
pub(super) struct Prepared {
    connection: Connection,
    channel: Channel,
    facts: QueueFacts,
    round_trip: Duration,
}

pub(super) struct Session {
    container: Arc<Container>,
    queue: Arc<str>,
    /// The position of its queue among the listener's.
    index: usize,
    pub(super) connection: Connection,
    /// It comes before the consumer so that it is dropped first. A cancel would let a standby start too early.
    channel: Channel,
    consumer: Consumer,
    /// Lower tags belong to earlier consumers, and use none of this one's credit.
    consumer_first_tag: u64,
    /// When a settlement or a new consumer last let the queue send more.
    last_credit: Instant,
    facts: QueueFacts,
    round_trip: Duration,
    ledger: Ledger,
    /// Deliveries for which the backlog has no room yet.
    packed: VecDeque<Packed>,
    returns: Returns,
    /// How many deliveries are left unsettled, to go back when the channel closes.
    left_to_close: usize,
    /// Whether the coming drain is to give back all that waits, even though the listener goes on.
    must_hand_back: bool,
    written: draining::Written,
    /// Whether settlements need a commit. They do from the first pause on an auto-delete queue.
    is_transactional: bool,
    /// Whether the queue had a backlog when the only consumer that it serves last wished for a wider window.
    had_backlog: bool,
    /// Whether the latest delivery was a redelivery.
    gets_redeliveries: bool,
    stream: Option<StreamCursor>,
    /// How many deliveries the broker counts as unsettled.
    in_flight: usize,
    /// How many of those only wait for the end of a drain, to go back.
    leaving: usize,
    /// This session's share of the listener's count: `in_flight` less `leaving`.
    reported: usize,
    probe: Probe,
    /// They run what cannot go back, once the listener's own workers have stopped.
    late_workers: JoinSet<()>,
}

impl Prepared {
    pub(super) async fn new(subscription: &mut Subscription) -> Result<Self, BrokerError> {
        let container = subscription.container.clone();
        let (plan, connections) = (&container.plan, container.plan.template.connections());
        let connection = connections.consuming().connected().await?;
        let mut facts = QueueFacts::learn(subscription, &connection).await?;
        let is_eager = facts.wants_wide_window(plan);
        // Looking takes a second consumer. It is left out where that is costly, or the user's width risks no returns.
        let looks_first = !facts.would_give_way(plan) && (facts.may_be_quorum() || !is_eager);

        let may_take_several = is_eager || container.bounds().least > 1;
        let may_get_returned = facts.may_be_quorum() && !subscription.has_had_new_message;
        if may_take_several && may_get_returned && container.crash_guard.cannot_renew(&plan.template).await {
            facts.note_type(connections.queue_type(subscription.queue()).await?, &connection);
            if facts.may_be_quorum() {
                subscription.window.note_failed_renewal();
            }
        }
        if facts.would_give_way(plan) && !facts.may_be_quorum() && !facts.may_vanish() && !plan.has_own_prefetch() {
            weigh_backlog(subscription, &connection).await?;
        }

        let channel = connection.channel().await?;
        let prefetch = subscription.window.open(container.bounds(), is_eager, looks_first);
        let asked_at = Instant::now();
        channel.set_prefetch(prefetch).await?;
        Ok(Self { connection, channel, facts, round_trip: asked_at.elapsed().min(LONGEST_ROUND_TRIP) })
    }

    /// Cancelling this returns the first deliveries unseen.
    pub(super) async fn start(self, subscription: &Subscription) -> Result<Session, BrokerError> {
        let Self { connection, channel, mut facts, round_trip } = self;
        let (container, queue) = (subscription.container.clone(), subscription.queue());
        let start_offset = subscription.arguments().remove(STREAM_OFFSET);
        let asked_at = SystemTime::now();
        // A stream shows itself by counting no consumer, not even this one.
        let looks_like_stream = async {
            let is_unknown = facts.auto_delete.is_none() && facts.queue_type.is_none();
            Ok(is_unknown && channel.count_queue(queue).await?.consumers == 0)
        };
        let (consumer, looks_like_stream) =
            futures::future::try_join(subscription.consume(&channel, 0), looks_like_stream).await?;
        if looks_like_stream {
            facts.queue_type = Some(container.plan.template.connections().queue_type(queue).await?);
        }
        let is_stream = facts.is(QueueType::Stream);
        if is_stream {
            facts.single_active = Some(false);
        }
        // Asking for "next" again after a reconnect would skip what came meanwhile, and no offset is known yet.
        if is_stream && start_offset.is_none_or(|offset| offset.as_str() == Some("next")) {
            subscription.resume_at(Some(asked_at));
        }
        Ok(Session {
            container,
            queue: queue.into(),
            index: subscription.index,
            connection,
            ledger: Ledger::new(Some(channel.status())),
            channel,
            consumer,
            consumer_first_tag: 0,
            last_credit: Instant::now(),
            facts,
            round_trip,
            packed: VecDeque::new(),
            returns: Returns::default(),
            left_to_close: 0,
            must_hand_back: false,
            written: draining::Written::default(),
            is_transactional: false,
            had_backlog: false,
            gets_redeliveries: false,
            stream: is_stream.then(StreamCursor::default),
            in_flight: 0,
            leaving: 0,
            reported: 0,
            probe: Probe::new(Instant::now()),
            late_workers: JoinSet::new(),
        })
    }
}

/// Shows the window a classic queue's first message, which goes back to its place.
async fn weigh_backlog(subscription: &mut Subscription, connection: &Connection) -> Result<(), BrokerError> {
    /// So few fit in memory at the broker's usual size limit.
    const FEW: u32 = 16;
    if subscription.window.has_seen_a_message() {
        return Ok(());
    }
    let channel = connection.channel().await?;
    let counts = channel.count_queue(subscription.queue()).await?;
    if counts.messages > FEW && counts.consumers == 0 {
        // A get would be simpler, but could take the message from another instance that is just starting.
        channel.set_prefetch(1).await?;
        let mut consumer = subscription.consume(&channel, 0).await?;
        await_deliveries(&channel, subscription.queue()).await?;
        if let Some(first) = consumer.try_next() {
            subscription.window.note_delivery(first.body.len(), false);
        }
        channel.close().await?;
    }
    Ok(())
}

/// Counts a queue. When this returns, all that the queue had sent by then has arrived.
async fn await_deliveries(channel: &Channel, queue: &str) -> Result<QueueCounts, BrokerError> {
    let counts = channel.count_queue(queue).await?;
    // RabbitMQ's answer can overtake deliveries that the queue sent before it. The next answer cannot.
    channel.count_queue(queue).await?;
    Ok(counts)
}

impl Session {
    /// `Ok` if it ended on request, else why it did.
    pub(super) async fn run(mut self, subscription: &mut Subscription) -> Result<(), BrokerError> {
        let ended = self.consume_until_drained(subscription).await;
        self.write_settlements();
        match &ended {
            Err(error) if error.refusal() == Some(Refusal::ConsumerTimeout) => self.ledger.note_time_out(true),
            // From RabbitMQ 4.3, that is how a quorum queue times a consumer out.
            Err(BrokerError::Cancelled) => self.ledger.note_time_out(false),
            _ => {}
        }
        let closing = self.channel.close();
        drop(self);
        let _ = closing.await;
        ended
    }

    async fn consume_until_drained(&mut self, subscription: &mut Subscription) -> Result<(), BrokerError> {
        loop {
            self.consume(subscription).await?;
            if self.drain(subscription).await? == Drained::Wholly {
                return Ok(());
            }
            subscription.announce();
        }
    }

    /// Whether the listener promises an order.
    fn is_ordered(&self) -> bool {
        self.container.plan.key_of.is_some() || self.container.concurrency() == 1
    }

    /// Whether another instance would start at once if this consumer were cancelled.
    fn is_the_active_one(&self) -> bool {
        self.facts.single_active == Some(true) || self.container.plan.exclusive
    }

    /// Whether the broker sends no more until something is settled.
    fn is_full(&self, prefetch: u16) -> bool {
        let prefetch = usize::from(prefetch);
        self.in_flight >= prefetch && self.in_flight - self.ledger.open_before(self.consumer_first_tag) >= prefetch
    }

    /// Asks the broker for the queue's type, unless that is known.
    async fn learn_queue_type(&mut self) {
        let queue_type = match self.facts.queue_type {
            None => self.container.plan.template.connections().queue_type(&self.queue).await,
            Some(known) => Ok(known),
        };
        if let Ok(queue_type) = queue_type {
            self.facts.note_type(queue_type, &self.connection);
        }
    }

    /// Writes what is settled. What is to go back waits for [`Self::give_back_due`] or the end.
    fn write_settlements(&mut self) {
        if self.write_uncommitted() && self.is_transactional {
            // The call takes effect whether or not anyone waits for its answer.
            let _ = self.channel.commit().now_or_never();
        }
    }

    /// Takes what handlers have settled, without writing it yet.
    fn collect_settlements(&mut self) {
        self.ledger.collect(|tag, settlement| self.returns.intercept(tag, settlement, Instant::now));
    }

    /// Returns whether there was anything to write.
    fn write_uncommitted(&mut self) -> bool {
        self.collect_settlements();
        let mut frames = self.ledger.take_frames();
        if frames.is_empty() {
            return false;
        }
        if let Some(stream) = &mut self.stream {
            stream.settled(&mut frames);
        }
        self.probe.has_given_back |= frames.each.iter().any(|(_, settlement)| *settlement != Settlement::Ack);
        self.written.count(&frames);
        self.last_credit = Instant::now();
        self.channel.settle_many(frames.each, frames.ack_through);
        self.count_in_flight();
        true
    }

    fn count_in_flight(&mut self) {
        self.in_flight = self.ledger.open_count();
        let before = std::mem::replace(&mut self.reported, self.in_flight.saturating_sub(self.leaving));
        self.container.count_in_flight(before, self.reported);
    }

    /// Lets go of all that no handler has started on, which hands it back.
    fn release_waiting(&mut self) {
        self.packed.clear();
        drop(self.container.withdraw(&self.ledger));
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(offset) = self.stream.as_ref().and_then(StreamCursor::resume_at) {
            self.container.stream_offsets.lock()[self.index] = Some(offset.into());
        }
        self.release_waiting();
        self.container.count_in_flight(self.reported, 0);
    }
}
