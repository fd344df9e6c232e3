//! One consumer on one channel: it feeds the backlog, and writes the ledger's settlements.

mod ack_timer;
mod consuming;
mod handover;
mod pacing;
mod stream_cursor;

use std::{sync::Arc, time::SystemTime};

use amqp_core::{BrokerError, Value};
use amqp_template::{SharedParts, read_delivery};
use amqp_transport::{Channel, Connection, Consumer, Delivery, Settlement};
use handover::Drained;
pub(super) use pacing::Pacing;
use stream_cursor::StreamCursor;
use tokio::time::Instant;

use super::{Container, Probe, intake, ledger::Ledger, subscription::Subscription};
use crate::{delivery::Job, listener::STREAM_OFFSET};

pub(super) struct Session {
    container: Arc<Container>,
    queue: Arc<str>,
    pub(super) connection: Connection,
    /// It comes before the consumer so that it is dropped first. A cancel would let a standby start too early.
    channel: Channel,
    consumer: Consumer,
    ledger: Ledger,
    prefetch: u16,
    /// Cancelling the last consumer deletes such a queue. `None` if another app declared it.
    auto_delete: Option<bool>,
    /// The broker turns to another consumer as soon as this one is cancelled, even while its handler runs.
    single_active: bool,
    stream: Option<StreamCursor>,
    /// This session's share of the listener's count.
    in_flight: usize,
    probe: Probe,
}

impl Session {
    pub(super) async fn open(subscription: &Subscription) -> Result<Self, BrokerError> {
        let (container, queue) = (subscription.container.clone(), subscription.queue());
        let (plan, connections) = (&container.plan, container.plan.template.connections());
        let connection = connections.consuming().connected().await?;
        let channel = connection.channel().await?;
        let prefetch = subscription.pacing.prefetch(plan, container.concurrency());
        channel.set_prefetch(prefetch).await?;
        let start_offset = subscription.arguments().remove(STREAM_OFFSET);
        let asked_at = SystemTime::now();
        let consumer = subscription.consume(&channel).await?;
        let declared = connections.declared_queue(queue);
        let auto_delete = declared.as_ref().map(|queue| queue.auto_delete);
        let single_active = declared.as_ref().and_then(|queue| queue.arguments.get("x-single-active-consumer"))
            == Some(&Value::Bool(true));
        let is_stream = start_offset.is_some() || declared.is_some_and(|queue| queue.is_stream());
        // Asking for "next" again after a reconnect would skip what came meanwhile, and no offset is known yet.
        if is_stream && start_offset.is_none_or(|offset| offset.as_str() == Some("next")) {
            subscription.resume_at(Some(asked_at));
        }
        let ledger = Ledger::new(Some(channel.status()));
        let stream = is_stream.then(StreamCursor::default);
        let probe = Probe::new(Instant::now());
        Ok(Self {
            container,
            queue: queue.into(),
            connection,
            channel,
            consumer,
            ledger,
            prefetch,
            auto_delete,
            single_active,
            stream,
            in_flight: 0,
            probe,
        })
    }

    /// `Ok` if it ended on request, else why it did.
    pub(super) async fn run(mut self, subscription: &mut Subscription) -> Result<(), String> {
        let ended = self.consume_until_drained(subscription).await.map_err(|error| error.to_string());
        self.flush();
        subscription.resume_at(self.stream.as_ref().and_then(StreamCursor::resume_at));
        let closing = self.channel.close();
        drop(self);
        let _ = closing.await;
        ended
    }

    async fn consume_until_drained(&mut self, subscription: &mut Subscription) -> Result<(), BrokerError> {
        loop {
            self.consume(subscription).await?;
            if self.drain(subscription).await != Ok(Drained::Resumed) {
                return Ok(());
            }
            subscription.resume_at(self.stream.as_mut().and_then(StreamCursor::rewind));
            self.consumer = subscription.consume(&self.channel).await?;
            subscription.announce();
        }
    }

    fn admit(&mut self, delivery: Delivery, now: Instant, jobs: &mut Vec<Job>) {
        let tag = delivery.tag;
        let incoming = read_delivery(delivery, self.queue.clone());
        self.probe.last_tag = tag;
        if let Some(stream) = &mut self.stream {
            stream.received(tag, incoming.message.properties.headers.get(STREAM_OFFSET).and_then(Value::as_i64));
        }
        intake::admit(&self.container.plan, incoming, self.ledger.receive(tag), now, jobs);
    }

    fn flush(&mut self) {
        let mut frames = self.ledger.take_frames();
        if let Some(stream) = &mut self.stream {
            stream.settled(&mut frames);
        }
        self.probe.has_given_back |= frames.each.iter().any(|(_, settlement)| *settlement != Settlement::Ack);
        self.channel.settle_many(frames.each, frames.ack_through);
        self.count_in_flight();
    }

    fn count_in_flight(&mut self) {
        let before = std::mem::replace(&mut self.in_flight, self.ledger.open_count());
        self.container.count_in_flight(before, self.in_flight);
    }

    fn hand_back_waiting(&mut self) {
        let waiting = self.container.backlog.lock().withdraw(&self.ledger);
        drop(waiting);
        self.container.wake_all_workers();
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.hand_back_waiting();
        self.container.count_in_flight(self.in_flight, 0);
    }
}
