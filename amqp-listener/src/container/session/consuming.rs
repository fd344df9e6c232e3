//! The loop of a session that is consuming.

use std::{pin::pin, time::Duration};

use amqp_core::{BrokerError, time::deadline};
use tokio::time::Instant;

use super::{
    Session, StreamCursor,
    ack_timer::{self, AckTimer},
    await_deliveries,
    resizing::Next,
};
use crate::container::{
    Phase,
    ledger::Unwritten,
    subscription::{Status, Subscription},
    window::{Change, Load},
};

/// Another queue's messages may be what takes the backlog's room, and their end is not told here.
const ROOM_RECHECK: Duration = Duration::from_millis(10);

impl Session {
    /// `Ok` once it is to be drained.
    pub(super) async fn consume(&mut self, subscription: &mut Subscription) -> Result<(), BrokerError> {
        let container = self.container.clone();
        let mut phase = container.phase.subscribe();
        let mut ack_timer = AckTimer::new();
        let mut review_at = deadline(self.review_period());
        loop {
            let current = *phase.borrow_and_update();
            match current {
                Phase::Running => subscription.report(Status::Consuming),
                Phase::Paused if self.facts.auto_delete == Some(true) => {
                    self.sit_out_pause(subscription).await?;
                    continue;
                }
                _ => {
                    self.prepare_to_halt(subscription).await?;
                    if *phase.borrow() != Phase::Running {
                        return Ok(());
                    }
                    continue;
                }
            }
            if review_at <= Instant::now() {
                review_at = deadline(self.review_period());
                if self.hand_back_overdue(subscription).await? == Next::Drain {
                    return Ok(());
                }
            }
            self.answer_probes(subscription).await?;
            if self.flow(subscription, &mut ack_timer, review_at, phase.changed()).await? == Next::Drain {
                return Ok(());
            }
        }
    }

    /// Takes deliveries and writes settlements, until `interruption` or the next review.
    async fn flow(
        &mut self,
        subscription: &mut Subscription,
        ack_timer: &mut AckTimer,
        review_at: Instant,
        interruption: impl Future,
    ) -> Result<Next, BrokerError> {
        let inbox = self.ledger.inbox.clone();
        let mut interruption = pin!(interruption);
        let mut review = pin!(tokio::time::sleep_until(review_at));
        let mut settled = pin!(inbox.changed.notified());
        loop {
            self.unpack(subscription);
            let now = Instant::now();
            let load = self.load(subscription);
            let mut change = subscription.window.review(&load, now);
            if self.can_resize(change, load.is_full, subscription.window.size) {
                let before = (self.consumer_first_tag, self.facts.single_active);
                if Box::pin(self.resize(change, subscription)).await? == Next::Drain {
                    return Ok(Next::Drain);
                }
                if before != (self.consumer_first_tag, self.facts.single_active) {
                    // The new window may be full already, and nothing else would tell of that.
                    continue;
                }
                change = Change::Keep;
            }

            let awaits_full_window = change.size().is_some_and(|size| size > subscription.window.size);
            let spacing = self.ack_spacing(&load, subscription.window.size, awaits_full_window);
            if spacing.is_some_and(|spacing| ack_timer.allows_write(spacing)) {
                self.write_settlements();
            }
            if self.returns.next_due().is_some_and(|due| due <= Instant::now()) {
                Box::pin(self.give_back_due(subscription)).await;
            }
            if self.stream.as_ref().is_some_and(StreamCursor::must_rewind) {
                return Ok(Next::Drain);
            }

            // What was settled above may not have brought any credit, so a full window is looked at once more.
            let is_stale = load.is_full && spacing.is_some() && self.is_full(subscription.window.size);
            let recheck = (is_stale || !self.packed.is_empty()).then(|| now + ROOM_RECHECK);
            let wake_at = [recheck, change.next_look(), self.returns.next_due()].into_iter().flatten().min();
            tokio::select! {
                biased;
                _ = &mut interruption => return Ok(Next::GoOn),
                () = &mut review, if self.in_flight > 0 => return Ok(Next::GoOn),
                () = &mut settled => settled.set(inbox.changed.notified()),
                () = ack_timer.rung() => {}
                next = self.consumer.next() => {
                    self.admit_from(next?.ok_or(BrokerError::Cancelled)?, subscription).await;
                }
                () = async { tokio::time::sleep_until(wake_at.unwrap_or(now)).await }, if wake_at.is_some() => {}
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    /// How often to look for jobs that have waited too long.
    fn review_period(&self) -> Duration {
        (self.container.plan.max_wait / 3).clamp(Duration::from_millis(10), Duration::from_secs(5))
    }

    pub(super) fn load(&self, subscription: &Subscription) -> Load {
        let is_full = self.is_full(subscription.window.size);
        // Before the backlog is read, so that a handler which ends after that wakes the session.
        self.ledger.inbox.watch_handlers(is_full);
        let expects_credit = self.ledger.unwritten() != Unwritten::Nothing || !self.packed.is_empty();
        // With no way to renew them, requeued messages stay here for as long as their handlers ask.
        let kept_for_requeue = if subscription.window.cannot_renew() { self.returns.pending_count() } else { 0 };
        let backlog = self.container.backlog.lock();
        Load {
            bounds: self.container.plan.bounds(backlog.concurrency),
            pace: backlog.pace,
            held: self.in_flight,
            set_aside: self.ledger.inbox.set_aside() + kept_for_requeue,
            is_full,
            is_starved: backlog.has_free_handler() && !expects_credit,
        }
    }

    /// How long after the last batch the settlements that wait are to be written, if there are any.
    fn ack_spacing(&self, load: &Load, prefetch: u16, awaits_full_window: bool) -> Option<Duration> {
        let spare_credit = usize::from(prefetch.saturating_sub(load.bounds.least));
        self.ledger.set_full_batch(if awaits_full_window { usize::MAX } else { spare_credit * 2 / 5 });
        let acks = match self.ledger.unwritten() {
            Unwritten::Nothing => return None,
            Unwritten::Due => return Some(Duration::ZERO),
            Unwritten::Acks(count) => count,
        };
        let is_short_of_credit = self.in_flight > spare_credit / 2;
        Some(if load.is_full && self.container.backlog.lock().is_starved() {
            Duration::ZERO
        } else if awaits_full_window {
            // If the window does not fill in this time, it is not what limits the listener.
            ack_timer::BEFORE_EMPTYING + 2 * self.round_trip
        } else if is_short_of_credit || self.container.plan.acks_first || self.container.is_awaited() {
            ack_timer::TIGHT
        } else if acks < self.in_flight {
            ack_timer::RELAXED
        } else {
            ack_timer::BEFORE_EMPTYING
        })
    }

    async fn answer_probes(&mut self, subscription: &mut Subscription) -> Result<(), BrokerError> {
        let waiting = std::mem::take(&mut self.container.probes.lock()[subscription.index]);
        if waiting.is_empty() {
            return Ok(());
        }
        self.write_settlements();
        if self.container.crash_guard.holds_a_suspect() {
            self.take_in_all(subscription).await?;
        }
        let counts = await_deliveries(&self.channel, &self.queue).await?;
        self.admit_arrived(subscription).await;

        // A stream keeps the messages that have been read.
        let is_queue_empty = counts.messages == 0 || self.stream.is_some();
        let load = self.load(subscription);
        let may_take_more = !load.is_full || subscription.window.review(&load, Instant::now()).is_unblocking();
        self.update_probe(is_queue_empty, may_take_more);
        waiting.into_iter().for_each(|answer| _ = answer.send(self.probe));
        Ok(())
    }

    fn update_probe(&mut self, is_queue_empty: bool, may_take_more: bool) {
        let backlog = self.container.backlog.lock();
        self.probe.drained = is_queue_empty && self.in_flight == 0 && backlog.is_idle();
        if !self.container.plan.clock.can_advance() {
            return;
        }
        let expects_more = !is_queue_empty && may_take_more;
        // A delivery that does not wait is with a handler, an `Acknowledgment`, a reply or the recoverer.
        let all_wait = backlog.waiting_deliveries(&self.ledger) == self.in_flight;
        self.probe.waits_for = if all_wait && !expects_more { backlog.shortest_pause() } else { None };
        self.probe.progress = backlog.pace.jobs + backlog.retries.begun;
    }
}
