//! Changing the prefetch. It holds only for consumers that start after it, so each change replaces the consumer.

use std::time::Duration;

use amqp_core::BrokerError;
use amqp_transport::Consumer;
use futures::future::try_join;
use tokio::time::Instant;

use super::{Session, StreamCursor, arrivals::arrived, await_deliveries};
use crate::container::{crash_guard::Hold, subscription::Subscription, window::Change};

/// The time between two changes that only fit the window, unless it is still growing.
const REST: Duration = Duration::from_secs(1);
/// The least time between two looks for a backlog.
const BETWEEN_COUNTS: Duration = Duration::from_millis(20);
/// A new consumer of the active one puts a standby in charge, which is worth it only for a backlog that lasts this long.
const LASTING_BACKLOG: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Next {
    GoOn,
    Drain,
}

impl Session {
    /// Carries a change out, as far as that is safe now.
    pub(super) async fn resize(
        &mut self,
        change: Change,
        subscription: &mut Subscription,
    ) -> Result<Next, BrokerError> {
        let Some(size) = change.size() else { return Ok(Next::GoOn) };
        if self.has_fixed_window() {
            return Ok(Next::GoOn);
        }
        if self.facts.single_active == Some(true) {
            self.learn_queue_type().await;
        }
        if self.would_give_way() && !self.has_no_work_left() {
            let can_reopen = self.can_close_channel() && !subscription.window.cannot_renew();
            // A new channel waits for the slowest handler, and returns all that waits. Only these are worth that.
            let is_too_narrow = subscription.window.size < size.min(self.container.bounds().least);
            let is_needed = is_too_narrow || !self.packed.is_empty();
            if matches!(change, Change::Bound(_)) && is_needed && can_reopen {
                self.must_hand_back = true;
                return Ok(Next::Drain);
            }
            return Ok(Next::GoOn);
        }
        if matches!(change, Change::Fit(_)) && !self.is_worth_fitting(subscription).await? {
            return Ok(Next::GoOn);
        }
        if size < subscription.window.size {
            subscription.window.postpone_fit(Instant::now() + REST);
        }
        self.replace_consumer(size, matches!(change, Change::Fit(_)), subscription).await?;
        Ok(Next::GoOn)
    }

    async fn is_worth_fitting(&mut self, subscription: &mut Subscription) -> Result<bool, BrokerError> {
        // A lone message can fill the first window. That any wider one is full shows a demand.
        if !self.would_give_way() && subscription.window.size > self.container.bounds().least {
            return Ok(true);
        }
        let has_backlog = self.stream.is_some() || self.channel.count_queue(&self.queue).await?.messages > 0;
        if self.would_give_way() {
            subscription.window.postpone_fit(Instant::now() + LASTING_BACKLOG);
            let had_backlog = std::mem::replace(&mut self.had_backlog, has_backlog);
            return Ok(had_backlog && has_backlog);
        }
        if !has_backlog {
            subscription.window.postpone_fit(Instant::now() + BETWEEN_COUNTS);
        }
        Ok(has_backlog)
    }

    /// Whether a change can be made now. The old consumer of a full window gets nothing more, so nothing can overtake
    /// or be overtaken. Only a change of bounds does not wait for that, where no order is at stake.
    pub(super) fn can_resize(&self, change: Change, is_full: bool, prefetch: u16) -> bool {
        match change {
            Change::Keep | Change::KeepUntil(_) => false,
            Change::Fit(_) | Change::Unblock(_) => is_full,
            // More has come than the backlog has room for, and the rest of the window is not to be waited for.
            Change::Bound(_) if self.would_give_way() && !self.packed.is_empty() => true,
            // A cancel could overtake deliveries, and more credit is of no use before this is used up.
            Change::Bound(size) if size > prefetch && self.facts.may_be_quorum() => is_full,
            Change::Bound(_) => is_full || !self.is_ordered() || self.can_cancel_first(),
        }
    }

    /// If jobs have waited too long for a handler, gives them to whoever is free, before the broker takes them back.
    pub(super) async fn hand_back_overdue(&mut self, subscription: &mut Subscription) -> Result<Next, BrokerError> {
        let plan = &self.container.plan;
        let limit = plan.max_wait.saturating_add(plan.batch.map_or(Duration::ZERO, |(_, wait)| wait));
        let is_overdue = self.container.backlog.lock().longest_wait(&self.ledger) > limit;
        let may_need_close = self.is_the_active_one() || (self.is_ordered() && self.facts.may_be_quorum());
        if !is_overdue || self.has_fixed_window() || (may_need_close && !self.can_close_channel()) {
            return Ok(Next::GoOn);
        }
        let Some(size) = subscription.window.note_overdue(&self.load(subscription)) else { return Ok(Next::GoOn) };
        tracing::info!(listener = plan.id, queue = &*self.queue, "handlers are slow; handing back what waits");

        self.learn_queue_type().await;
        if self.facts.may_vanish() && self.facts.single_active != Some(true) {
            // The new consumer's first deliveries go back too, or they would overtake the rest.
            let _held = Hold::on(vec![self.container.clone()]);
            if self.replace_consumer(size, false, subscription).await? {
                await_deliveries(&self.channel, &self.queue).await?;
                self.admit_arrived(subscription).await;
                self.packed.clear();
                drop(self.withdraw_unstarted());
                return Ok(Next::GoOn);
            }
        }
        self.must_hand_back = true;
        Ok(Next::Drain)
    }

    fn would_give_way(&self) -> bool {
        self.facts.would_give_way(&self.container.plan)
    }

    /// An exclusive consumer of a queue that may be deleted with it can have neither a second consumer nor a gap.
    fn has_fixed_window(&self) -> bool {
        self.container.plan.exclusive && self.facts.may_vanish()
    }

    /// Whether every delivery is either done with, or waits for something other than a handler.
    fn has_no_work_left(&self) -> bool {
        self.ledger.unwritten_count() == self.in_flight
            || (self.packed.is_empty() && self.container.backlog.lock().is_idle())
    }

    /// Whether that would neither delete the queue, nor take a delivery from a token, a copy or a reply.
    fn can_close_channel(&self) -> bool {
        self.facts.auto_delete != Some(true) && self.ledger.inbox.left_open() == 0
    }

    fn can_cancel_first(&self) -> bool {
        !self.facts.may_vanish() && self.facts.single_active == Some(false)
    }

    /// Returns whether it has. `is_optional`: it is better left undone than done to what may be a single active consumer.
    async fn replace_consumer(
        &mut self,
        size: u16,
        is_optional: bool,
        subscription: &mut Subscription,
    ) -> Result<bool, BrokerError> {
        let was_full = self.is_full(subscription.window.size);
        // Two consumers of a stream would each read all of it.
        let allows_no_second = self.stream.is_some() || self.container.plan.exclusive;
        if allows_no_second || (!was_full && self.can_cancel_first()) {
            self.consumer.cancel().await?;
            self.admit_arrived(subscription).await;
            self.write_settlements();
            self.consume_again(size, subscription).await?;
            return Ok(true);
        }

        let outranks_standbys = self.facts.single_active == Some(true) && self.facts.has_ranked_standbys;
        let consume = subscription.consume(&self.channel, outranks_standbys.into());
        let ((), mut new) = try_join(self.channel.set_prefetch(size), consume).await?;
        let mut deliveries = arrived(&mut new);
        let mut is_safe = self.facts.single_active.is_some();
        if !is_safe {
            is_safe = self.can_give_way_to(&mut new, &mut deliveries).await?;
            is_safe |= !is_optional && self.facts.single_active.is_none();
        }
        if !is_safe {
            new.cancel().await?;
            deliveries.extend(arrived(&mut new));
            if self.facts.single_active.is_none() {
                subscription.window.postpone_fit(Instant::now() + REST);
            }
        } else {
            self.note_resized(size, subscription);
            let mut old = std::mem::replace(&mut self.consumer, new);
            // Dropping it cancels it, which is enough for one that has no credit.
            if !was_full {
                old.cancel().await?;
                deliveries.extend(arrived(&mut old));
            }
        }
        deliveries.extend(arrived(&mut self.consumer));
        deliveries.sort_by_key(|delivery| delivery.tag);
        self.admit(deliveries, subscription).await;
        Ok(is_safe)
    }

    /// Starts a consumer in the place of one that has been cancelled.
    pub(super) async fn consume_again(
        &mut self,
        size: u16,
        subscription: &mut Subscription,
    ) -> Result<(), BrokerError> {
        subscription.resume_at(self.stream.as_mut().and_then(StreamCursor::rewind));
        ((), self.consumer) = try_join(self.channel.set_prefetch(size), subscription.consume(&self.channel, 0)).await?;
        self.note_resized(size, subscription);
        Ok(())
    }

    fn note_resized(&mut self, size: u16, subscription: &mut Subscription) {
        let from = subscription.window.size;
        tracing::debug!(listener = self.container.plan.id, queue = &*self.queue, from, to = size, "a new prefetch");
        subscription.window.resized(size);
        self.last_credit = Instant::now();
        self.consumer_first_tag = self.probe.last_tag + 1;
    }

    /// Whether cancelling the old consumer is known to put no other instance in charge. AMQP does not tell whether a
    /// queue has a single active consumer, so this goes by how the queue treats the new one.
    async fn can_give_way_to(
        &mut self,
        new: &mut Consumer,
        its_deliveries: &mut Vec<amqp_transport::Delivery>,
    ) -> Result<bool, BrokerError> {
        if its_deliveries.is_empty() {
            let counts = await_deliveries(&self.channel, &self.queue).await?;
            its_deliveries.extend(arrived(new));
            if its_deliveries.is_empty() {
                // A quorum queue does not count standbys. Any queue leaves them idle while messages wait.
                if counts.consumers == 1 || (counts.consumers > 2 && counts.messages > 0) {
                    self.facts.single_active = Some(true);
                }
                return Ok(counts.consumers == 2);
            }
        }
        self.facts.single_active = Some(false);
        Ok(true)
    }
}
