//! What becomes of a delivery: ack, reject, requeue or time-out.

use std::cmp::Reverse;
use std::rc::Rc;

use slotmap::Key;

use super::Entry;
use crate::engine::clock::{Micros, NEVER, Timer};
use crate::engine::{ChannelId, ConsumerId, Engine, QueueId};
use crate::wire::{Failure, method};
use crate::{DeathReason, Step};

#[derive(Clone, Copy, PartialEq)]
pub(in crate::engine) enum Outcome {
    Ack,
    Discard,
    /// From 4.3 on, a quorum queue counts only a `failed` delivery toward its limit.
    Requeue {
        failed: bool,
    },
    /// Its channel has closed.
    Abandon,
}

#[derive(Clone)]
pub(in crate::engine) struct Unacked {
    /// The queue may be gone by the time this is settled, and so may the consumer.
    queue: QueueId,
    consumer: Option<(ConsumerId, Rc<str>)>,
    entry: Entry,
    deadline: Micros,
}

impl Unacked {
    #[inline]
    pub(super) fn new(queue: QueueId, consumer: Option<(ConsumerId, Rc<str>)>, entry: Entry) -> Self {
        Self { queue, consumer, entry, deadline: NEVER }
    }

    fn consumer_tag(&self) -> Option<&str> {
        self.consumer.as_ref().map(|(_, tag)| &**tag)
    }

    /// Each get is a group of its own.
    fn is_grouped_with(&self, other: &Self) -> bool {
        self.queue == other.queue && self.consumer.is_some() && self.consumer_tag() == other.consumer_tag()
    }
}

impl Engine {
    #[inline]
    pub(super) fn await_ack(&mut self, id: ChannelId, tag: u64, mut delivery: Unacked, timeout: Micros) {
        // No client can answer while the clock is being advanced, so its time starts when that ends.
        delivery.deadline = self.clock.horizon().saturating_add(timeout.max(1));
        let channel = &mut self.channels[id];
        self.clock.timers.hasten(&mut channel.timeout_timer, delivery.deadline, || Timer::ConsumerTimeout(id));
        channel.unacked.push(tag, delivery);
    }

    #[inline]
    pub(in crate::engine) fn settle(&mut self, channel: ChannelId, delivery: Unacked, outcome: Outcome) {
        let Unacked { queue: id, consumer, mut entry, .. } = delivery;
        if let Some((consumer, _)) = consumer {
            self.channels[channel].consumed -= 1;
            if let Some(state) = self.consumers.get_mut(consumer) {
                state.unacked -= 1;
                self.resume_consumer(consumer);
            }
            if self.channels[channel].global_prefetch > 0 {
                self.resume_channel(channel);
            }
        }
        let Some(queue) = self.queues.get_mut(id) else { return };
        queue.unacked -= 1;
        if queue.is_quorum() && matches!(outcome, Outcome::Discard | Outcome::Abandon) && !self.config.rules_4_3 {
            entry.message = entry.message.with_quorum_failure();
        }
        match outcome {
            Outcome::Ack => {
                queue.counters.acked += 1;
                self.record_in(id, &entry.message, || Step::Acked);
            }
            Outcome::Discard => {
                queue.counters.rejected += 1;
                self.record_in(id, &entry.message, || Step::Rejected);
                self.dead_letter(id, &entry.message, DeathReason::Rejected);
            }
            Outcome::Requeue { .. } | Outcome::Abandon => self.requeue(id, entry, outcome),
        }
    }

    /// Settles deliveries as RabbitMQ does: in groups by queue and consumer tag, with the queues running in between.
    pub(in crate::engine) fn settle_all(&mut self, channel: ChannelId, mut deliveries: Vec<Unacked>, outcome: Outcome) {
        let queue = |delivery: &Unacked| self.queues.get(delivery.queue);
        // An ack touches no other queue, so acks are spared the comparing of names.
        let name =
            |delivery: &Unacked| queue(delivery).filter(|_| outcome != Outcome::Ack).map(|queue| &queue.spec.name);
        let priority = |delivery: &Unacked| {
            let by_priority = queue(delivery).filter(|queue| outcome == Outcome::Discard && !queue.is_quorum());
            Reverse(
                by_priority.filter(|_| delivery.consumer.is_some()).map(|queue| queue.ready.lane_of(&delivery.entry)),
            )
        };
        deliveries.sort_by(|a, b| {
            if a.queue != b.queue {
                return name(a).cmp(&name(b)).then(a.queue.cmp(&b.queue));
            }
            a.consumer_tag().cmp(&b.consumer_tag()).then_with(|| priority(a).cmp(&priority(b)))
        });
        let mut deliveries = deliveries.into_iter().peekable();
        while let Some(delivery) = deliveries.next() {
            let ends_group = deliveries.peek().is_some_and(|next| !next.is_grouped_with(&delivery));
            self.settle(channel, delivery, outcome);
            if ends_group {
                self.run_queues();
            }
        }
    }

    /// Lets the consumers go on that a channel's global prefetch held up.
    pub(in crate::engine) fn resume_channel(&mut self, id: ChannelId) {
        for consumer in self.channels[id].waiting.take() {
            self.resume_consumer(consumer);
        }
    }

    fn requeue(&mut self, id: QueueId, mut entry: Entry, outcome: Outcome) {
        let failed = !self.config.rules_4_3 || outcome != Outcome::Requeue { failed: false };
        entry.returns = entry.returns.saturating_add(1);
        entry.failures = entry.failures.saturating_add(failed.into());
        let queue = &mut self.queues[id];
        if entry.failures > queue.rules.delivery_limit {
            return self.dead_letter(id, &entry.message, DeathReason::DeliveryLimit);
        }
        queue.counters.requeued += 1;
        let to_back = queue.rules.requeues_to_back && outcome != Outcome::Abandon;
        let retry = queue.rules.delayed_retry.filter(|retry| retry.when_failed.is_none_or(|when| when == failed));
        self.record_in(id, &entry.message, || Step::Requeued);
        if let Some(retry) = retry {
            let delay = retry.step.saturating_mul(entry.failures.max(1).into()).min(retry.longest);
            self.clock.timers.set(self.clock.after(delay), Timer::DelayedRetry(id, entry));
        } else if to_back {
            let ready = &mut self.queues[id].ready;
            entry.position = ready.next_position();
            ready.push(entry);
            self.wake_queue(id);
        } else {
            self.on_retry_due(id, entry);
        }
    }

    pub(in crate::engine) fn on_retry_due(&mut self, id: QueueId, entry: Entry) {
        if let Some(queue) = self.queues.get_mut(id) {
            queue.ready.put_back(entry);
            self.wake_queue(id);
        }
    }

    pub(in crate::engine) fn on_consumer_timeout(&mut self, id: ChannelId) {
        let channel = &mut self.channels[id];
        channel.timeout_timer = None;
        let (mut overdue, mut next) = (Vec::new(), NEVER);
        for delivery in channel.unacked.values_mut().filter(|delivery| self.queues.contains_key(delivery.queue)) {
            if delivery.deadline <= self.clock.now {
                overdue.push(delivery);
            } else {
                next = next.min(delivery.deadline);
            }
        }
        self.clock.timers.hasten(&mut channel.timeout_timer, next, || Timer::ConsumerTimeout(id));
        let Some(first) = overdue.first() else { return };

        let can_cancel = self.connections[channel.connection].supports("consumer_cancel_notify");
        if self.config.rules_4_3 && can_cancel && overdue.iter().all(|delivery| delivery.consumer.is_some()) {
            // The tag stays valid, and settling it later does nothing.
            let released = overdue.into_iter().map(|delivery| {
                std::mem::replace(delivery, Unacked::new(QueueId::null(), None, delivery.entry.clone()))
            });
            for delivery in released.collect::<Vec<_>>() {
                if let Some((consumer, _)) = delivery.consumer {
                    self.revoke_consumer(consumer);
                }
                self.settle(id, delivery, Outcome::Requeue { failed: false });
            }
        } else {
            let (number, millis) = (channel.number, self.queues[first.queue].rules.consumer_timeout / 1000);
            let failure = Failure::precondition(format!(
                "delivery acknowledgement on channel {number} timed out. Timeout value used: {millis} ms. \
                 This timeout value can be configured, see consumers doc guide to learn more"
            ));
            self.close_channel(id, &failure, method::NONE);
        }
    }
}
