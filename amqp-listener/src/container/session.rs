//! One consumer on one channel: it feeds the backlog, and writes the ledger's settlements.

use std::{pin::pin, sync::Arc, time::Duration};

use amqp_core::{
    BrokerError, Value,
    internal::{Channel, ConsumeOptions, Consumer, Incoming, Link, Settlement, deadline},
};
use futures::{FutureExt, StreamExt};
use tokio::time::Instant;

use super::{
    Container, Phase, Probe, intake,
    ledger::{Frame, Ledger},
    pacing::Pacing,
    stream_cursor::StreamCursor,
    subscription::{Status, Subscription},
};
use crate::listener::STREAM_OFFSET;

/// Past this, deliveries stay packed until handlers have caught up. Prefetch bounds only their packed size.
const MAX_BACKLOG_BYTES: usize = 256 << 20;
const ROOM_RECHECK: Duration = Duration::from_millis(10);
/// Handlers get what has been admitted at least this often.
const ADMIT_AT_ONCE: usize = 128;

/// Under load, acks wait this long at most for a fuller batch. The broker has credit meanwhile, so no delivery waits.
const ACK_LINGER: Duration = Duration::from_millis(1);

#[derive(PartialEq)]
enum Drained {
    Wholly,
    /// The listener is to go on, and handlers still hold deliveries of this channel.
    Resumed,
}

pub(super) struct Session {
    container: Arc<Container>,
    pub(super) link: Link,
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
        let link = connections.consuming().link().await?;
        let channel = link.channel().await?;
        let prefetch = subscription.pacing.prefetch(plan, container.concurrency());
        channel.set_prefetch(prefetch).await?;
        let options = subscription.options();
        let consumer = channel.consume(queue, &options).await?;
        let declared = connections.declared_queue(queue);
        let auto_delete = declared.as_ref().map(|queue| queue.auto_delete);
        let single_active = declared.as_ref().and_then(|queue| queue.arguments.get("x-single-active-consumer"))
            == Some(&Value::Bool(true));
        let is_stream =
            options.arguments.contains_key(STREAM_OFFSET) || declared.is_some_and(|queue| queue.is_stream());
        let ledger = Ledger::new(Some(channel.clone()));
        let stream = is_stream.then(StreamCursor::default);
        let probe = Probe { drained: false, has_given_back: false, opened: Instant::now(), last_tag: 0 };
        Ok(Self {
            container,
            link,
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
        subscription.resume_at = self.stream.as_ref().and_then(StreamCursor::resume_at).or(subscription.resume_at);
        let channel = self.channel.clone();
        drop(self);
        if channel.is_open() {
            let _ = channel.close().await;
        }
        ended
    }

    async fn consume_until_drained(&mut self, subscription: &mut Subscription) -> Result<(), BrokerError> {
        loop {
            self.consume(subscription).await?;
            if self.drain(subscription).await != Ok(Drained::Resumed) {
                return Ok(());
            }
            subscription.resume_at = self.stream.as_mut().and_then(StreamCursor::rewind).or(subscription.resume_at);
            self.consumer = self.channel.consume(subscription.queue(), &subscription.options()).await?;
            subscription.announce();
        }
    }

    async fn consume(&mut self, subscription: &mut Subscription) -> Result<(), BrokerError> {
        let (container, inbox) = (self.container.clone(), self.ledger.inbox.clone());
        let (plan, mut phase) = (&container.plan, container.phase.subscribe());
        phase.mark_changed();
        let mut review = pin!(tokio::time::sleep_until(deadline(Pacing::period(plan))));
        let (mut linger, mut lingering) = (pin!(tokio::time::sleep(Duration::ZERO)), false);
        let (mut settled, mut flushed) = (pin!(inbox.changed.notified()), Instant::now());
        loop {
            let spare_credit = self.prefetch.saturating_sub(plan.prefetch_range(container.concurrency()).0);
            self.ledger.set_full_batch(usize::from(spare_credit) * 2 / 5);
            let mut control = pin!(phase.changed());
            loop {
                let has_room = container.backlog.lock().bytes < MAX_BACKLOG_BYTES;
                tokio::select! {
                    biased;
                    _ = &mut control => break,
                    () = &mut review, if self.in_flight > 0 || subscription.pacing.is_lowered() => {
                        subscription.pacing.review(plan, &container.backlog.lock());
                        review.as_mut().reset(deadline(Pacing::period(plan)));
                        break;
                    }
                    () = &mut settled => {
                        settled.set(inbox.changed.notified());
                        let now = Instant::now();
                        if self.ledger.has_full_batch() || now - flushed >= ACK_LINGER {
                            self.flush();
                            flushed = now;
                        } else if !std::mem::replace(&mut lingering, true) {
                            linger.as_mut().reset(flushed + ACK_LINGER);
                        }
                    }
                    () = &mut linger, if lingering => {
                        self.flush();
                        (lingering, flushed) = (false, Instant::now());
                    }
                    next = self.consumer.next(), if has_room => self.admit_arrived(next)?,
                    // Another queue's messages may be what takes the room, and their end is not told here.
                    () = async { tokio::time::sleep(ROOM_RECHECK).await }, if !has_room => {}
                }
                if self.stream.as_ref().is_some_and(StreamCursor::must_rewind) {
                    return Ok(());
                }
                tokio::task::coop::consume_budget().await;
            }
            match *container.phase.borrow() {
                Phase::Running => subscription.report(Status::Consuming),
                // It keeps its consumer, and so its queue, and holds what arrives.
                Phase::Paused if self.auto_delete == Some(true) => subscription.report(Status::Idle),
                _ => return Ok(()),
            }
            let prefetch = subscription.pacing.prefetch(plan, container.concurrency());
            if prefetch != self.prefetch && self.single_active && self.auto_delete == Some(false) {
                return Ok(());
            }
            self.set_prefetch(prefetch, subscription.queue()).await?;
            self.answer_probes(subscription).await?;
        }
    }

    async fn answer_probes(&mut self, subscription: &Subscription) -> Result<(), BrokerError> {
        let waiting = std::mem::take(&mut self.container.probes.lock()[subscription.index]);
        if waiting.is_empty() {
            return Ok(());
        }
        self.flush();
        let ready = self.channel.queue_info(subscription.queue()).await?.messages;
        // RabbitMQ's answer can overtake deliveries that the queue sent before it. The next answer cannot.
        self.channel.queue_info(subscription.queue()).await?;
        if let Some(next) = self.consumer.next().now_or_never() {
            self.admit_arrived(next)?;
        }
        // A stream keeps the messages that have been read.
        let is_empty = ready == 0 || self.stream.is_some();
        self.probe.drained = is_empty && self.in_flight == 0 && self.container.backlog.lock().is_idle();
        waiting.into_iter().for_each(|answer| _ = answer.send(self.probe));
        Ok(())
    }

    fn admit_arrived(&mut self, first: Option<Result<Incoming, BrokerError>>) -> Result<(), BrokerError> {
        let (now, mut jobs, mut bytes) = (Instant::now(), Vec::new(), 0);
        let mut next = Some(first);
        while let Some(arrived) = next {
            let admitted = jobs.len();
            self.admit(arrived.ok_or(BrokerError::Cancelled)??, now, &mut jobs);
            bytes += jobs[admitted..].iter().map(|job| job.message.body.len()).sum::<usize>();
            let has_room = jobs.len() < ADMIT_AT_ONCE && bytes < MAX_BACKLOG_BYTES / 16;
            next = if has_room { self.consumer.next().now_or_never() } else { None };
        }
        self.count_in_flight();
        self.container.enqueue(jobs);
        Ok(())
    }

    fn admit(&mut self, incoming: Incoming, now: Instant, jobs: &mut Vec<crate::delivery::Job>) {
        let tag = incoming.info.delivery_tag;
        self.probe.last_tag = tag;
        if let Some(stream) = &mut self.stream {
            stream.received(tag, incoming.message.properties.headers.get(STREAM_OFFSET).and_then(Value::as_i64));
        }
        intake::admit(&self.container.plan, incoming, self.ledger.receive(tag), now, jobs);
    }

    fn flush(&mut self) {
        for frame in self.ledger.take_frames() {
            match self.stream.as_mut().map_or(frame, |stream| stream.settled(frame)) {
                Frame::AckThrough(tag) => self.channel.ack_through(tag),
                Frame::One(tag, settlement) => {
                    self.probe.has_given_back |= settlement != Settlement::Ack;
                    self.channel.settle(tag, settlement);
                }
            }
        }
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

    /// A prefetch holds only for consumers that start after it, so this replaces the consumer.
    async fn set_prefetch(&mut self, prefetch: u16, queue: &str) -> Result<(), BrokerError> {
        let options: ConsumeOptions = self.container.plan.consume.clone();
        let may_vanish = self.auto_delete != Some(false);
        if prefetch == self.prefetch || self.stream.is_some() || (options.exclusive && may_vanish) {
            return Ok(());
        }
        tracing::info!(
            listener = self.container.plan.id,
            queue,
            from = self.prefetch,
            to = prefetch,
            "changing the prefetch"
        );
        let lowers = prefetch < std::mem::replace(&mut self.prefetch, prefetch);
        self.channel.set_prefetch(prefetch).await?;
        let mut early = if may_vanish { Some(self.channel.consume(queue, &options).await?) } else { None };
        self.channel.cancel(&self.consumer).await?;

        let mut arrived = arrived(&mut self.consumer)?;
        arrived.extend(early.as_mut().map(self::arrived).transpose()?.unwrap_or_default());
        arrived.sort_by_key(|incoming| incoming.info.delivery_tag);
        if lowers {
            self.hand_back(arrived);
        } else {
            let mut jobs = Vec::new();
            arrived.into_iter().for_each(|incoming| self.admit(incoming, Instant::now(), &mut jobs));
            self.container.enqueue(jobs);
        }
        self.flush();
        self.consumer = match early {
            Some(consumer) => consumer,
            None => self.channel.consume(queue, &options).await?,
        };
        Ok(())
    }

    /// Hands back all that no handler has started on.
    fn hand_back(&mut self, arrived: Vec<Incoming>) {
        self.hand_back_waiting();
        arrived.iter().for_each(|incoming| drop(self.ledger.receive(incoming.info.delivery_tag)));
    }

    /// Stops deliveries, and settles those that handlers have started on. A single active consumer keeps its place
    /// until then, and leaves by closing its channel, so that its successor gets the rest in order.
    async fn drain(&mut self, subscription: &Subscription) -> Result<Drained, BrokerError> {
        self.ledger.hands_back_by_closing = self.single_active;
        self.flush();
        if !self.single_active {
            self.channel.cancel(&self.consumer).await?;
        }
        let mut phase = self.container.phase.subscribe();
        phase.mark_changed();
        let arrived = arrived(&mut self.consumer)?;
        self.hand_back(arrived);
        loop {
            self.flush();
            if self.in_flight == 0 {
                return Ok(Drained::Wholly);
            }
            tokio::select! {
                () = self.ledger.inbox.changed.notified() => {}
                _ = phase.changed() => match *phase.borrow() {
                    Phase::Running if self.single_active => {}
                    Phase::Running => return Ok(Drained::Resumed),
                    _ => subscription.report(Status::Idle),
                },
                reason = self.link.ended() => return Err(reason),
            }
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.hand_back_waiting();
        self.container.count_in_flight(self.in_flight, 0);
    }
}

fn arrived(consumer: &mut Consumer) -> Result<Vec<Incoming>, BrokerError> {
    std::iter::from_fn(|| consumer.next().now_or_never()?).collect()
}
