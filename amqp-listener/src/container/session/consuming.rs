//! The loop of a session that is consuming.

use std::{pin::pin, time::Duration};

use amqp_core::{BrokerError, time::deadline};
use amqp_transport::Delivery;

use super::{
    Pacing, Session, StreamCursor,
    ack_timer::{self, AckTimer},
};
use crate::container::{
    Container, Phase,
    ledger::Unwritten,
    subscription::{Status, Subscription},
};

/// Past this, deliveries stay packed until handlers have caught up. Prefetch bounds only their packed size.
const MAX_BACKLOG_BYTES: usize = 256 << 20;
const ROOM_RECHECK: Duration = Duration::from_millis(10);
/// Handlers get what has been admitted at least this often.
const ADMIT_AT_ONCE: usize = 128;

impl Session {
    /// `Ok` once it is to be drained.
    pub(super) async fn consume(&mut self, subscription: &mut Subscription) -> Result<(), BrokerError> {
        let (container, inbox) = (self.container.clone(), self.ledger.inbox.clone());
        let (plan, mut phase) = (&container.plan, container.phase.subscribe());
        phase.mark_changed();
        let mut review = pin!(tokio::time::sleep_until(deadline(Pacing::period(plan))));
        let (mut settled, mut ack_timer) = (pin!(inbox.changed.notified()), AckTimer::new());
        loop {
            let spare_credit = self.prefetch.saturating_sub(plan.prefetch_range(container.concurrency()).0);
            self.ledger.set_full_batch(usize::from(spare_credit) * 2 / 5);
            let mut control = pin!(phase.changed());
            loop {
                if self.ack_spacing(spare_credit).is_some_and(|spacing| ack_timer.allows_write(spacing)) {
                    self.flush();
                }
                if self.stream.as_ref().is_some_and(StreamCursor::must_rewind) {
                    return Ok(());
                }
                let has_room = container.backlog.lock().bytes < MAX_BACKLOG_BYTES;
                tokio::select! {
                    biased;
                    _ = &mut control => break,
                    () = &mut review, if self.in_flight > 0 || subscription.pacing.is_lowered() => {
                        subscription.pacing.review(plan, &container.backlog.lock());
                        review.as_mut().reset(deadline(Pacing::period(plan)));
                        break;
                    }
                    () = &mut settled => settled.set(inbox.changed.notified()),
                    () = ack_timer.rung() => {}
                    next = self.consumer.next(), if has_room => self.admit_arrived(next?.ok_or(BrokerError::Cancelled)?),
                    // Another queue's messages may be what takes the room, and their end is not told here.
                    () = async { tokio::time::sleep(ROOM_RECHECK).await }, if !has_room => {}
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
            self.set_prefetch(prefetch, subscription).await?;
            self.answer_probes(subscription).await?;
        }
    }

    /// How long after the last batch the settlements that wait are to be written, if there are any.
    fn ack_spacing(&self, spare_credit: u16) -> Option<Duration> {
        let acks = match self.ledger.unwritten() {
            Unwritten::Nothing => return None,
            Unwritten::Due => return Some(Duration::ZERO),
            Unwritten::Acks(count) => count,
        };
        let Container { plan, backlog, .. } = &*self.container;
        let is_short_of_credit = self.in_flight > usize::from(spare_credit / 2);
        Some(if self.in_flight >= self.prefetch.into() && backlog.lock().is_starved() {
            Duration::ZERO
        } else if is_short_of_credit || plan.acks_first || self.container.is_awaited() {
            ack_timer::TIGHT
        } else if acks < self.in_flight {
            ack_timer::RELAXED
        } else {
            ack_timer::BEFORE_EMPTYING
        })
    }

    /// Admits `first`, and what has arrived behind it.
    fn admit_arrived(&mut self, first: Delivery) {
        let now = self.container.plan.clock.now();
        let mut jobs = Vec::new();
        let mut bytes = 0;
        let mut next = Some(first);
        while let Some(delivery) = next {
            let admitted = jobs.len();
            self.admit(delivery, now, &mut jobs);
            bytes += jobs[admitted..].iter().map(|job| job.message.body.len()).sum::<usize>();
            let has_room = jobs.len() < ADMIT_AT_ONCE && bytes < MAX_BACKLOG_BYTES / 16;
            next = if has_room { self.consumer.try_next() } else { None };
        }
        self.count_in_flight();
        self.container.enqueue(jobs);
    }

    async fn answer_probes(&mut self, subscription: &Subscription) -> Result<(), BrokerError> {
        let waiting = std::mem::take(&mut self.container.probes.lock()[subscription.index]);
        if waiting.is_empty() {
            return Ok(());
        }
        self.flush();
        let counts = self.channel.count_queue(subscription.queue()).await?;
        // RabbitMQ's answer can overtake deliveries that the queue sent before it. The next answer cannot.
        self.channel.count_queue(subscription.queue()).await?;
        if let Some(delivery) = self.consumer.try_next() {
            self.admit_arrived(delivery);
        }
        // A stream keeps the messages that have been read. One that was declared elsewhere shows itself by counting
        // no consumer, not even this one.
        let is_stream = self.stream.is_some() || counts.consumers == 0;
        let is_empty = counts.messages == 0 || is_stream;
        self.update_probe(is_empty);
        waiting.into_iter().for_each(|answer| _ = answer.send(self.probe));
        Ok(())
    }

    fn update_probe(&mut self, is_queue_empty: bool) {
        let backlog = self.container.backlog.lock();
        self.probe.drained = is_queue_empty && self.in_flight == 0 && backlog.is_idle();
        if !self.container.plan.clock.can_advance() {
            return;
        }
        let expects_more = !is_queue_empty && self.in_flight < self.prefetch.into();
        // A delivery that does not wait is with a handler, an `Acknowledgment`, a reply or the recoverer.
        let all_wait = backlog.waiting_deliveries(&self.ledger) == self.in_flight;
        self.probe.waits_for = if all_wait && !expects_more { backlog.shortest_pause() } else { None };
        self.probe.progress = backlog.work.messages + backlog.retries.begun;
    }
}
