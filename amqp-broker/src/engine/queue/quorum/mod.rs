//! Quorum queues, as a client sees them. What a channel holds back from one is in `clients/unsent.rs`.

mod kept;
mod publishers;
mod returns;

use std::rc::Rc;

pub(crate) use self::kept::KeptDeadLetters;
use self::publishers::{Fill, Publishers};
use self::returns::{Fate, ReturnRules};
use super::backlog::Backlog;
use super::consumers::Terms;
use super::ready::Priorities;
use super::settings::span;
use super::{
    Combine, Common, Conditions, Delivery, Description, Entry, Outcome, QueueTimer, QueueType, Sender, Subscription,
};
use crate::config::{Config, QUORUM_WRITE_TIME, SLOW_QUORUM_WRITE_TIME};
use crate::engine::ConsumerId;
use crate::engine::clock::{Micros, RealTimer, TimerKey, micros};
use crate::engine::context::Context;
use crate::engine::message::Message;
use crate::wire::{ChannelError, ConnectionError, Result};
use crate::{DeathReason, Step, Table};

const DEFAULT_DELIVERY_LIMIT: i64 = 20;
/// The prefetch of a consumer that asks for no limit.
const LARGEST_PREFETCH: u16 = 2000;

pub(super) static DESCRIPTION: Description = Description {
    module: "rabbit_quorum_queue",
    is_replicated: true,
    unsupported_policy_keys: &[
        "initial-cluster-size",
        "max-age",
        "queue-master-locator",
        "queue-mode",
        "stream-max-segment-size-bytes",
    ],
    settings: &[
        ("consumer-timeout", Combine::Smaller),
        ("dead-letter-exchange", Combine::Own),
        ("dead-letter-routing-key", Combine::Own),
        ("dead-letter-strategy", Combine::Own),
        ("delivery-limit", Combine::Smaller),
        ("expires", Combine::Smaller),
        ("max-length", Combine::Smaller),
        ("max-length-bytes", Combine::Smaller),
        ("message-ttl", Combine::Smaller),
        ("overflow", Combine::Imposed),
        ("single-active-consumer", Combine::Own),
    ],
    create: |arguments, config| Box::new(Quorum::new(arguments, config)),
};

struct Quorum {
    backlog: Backlog,
    returns: ReturnRules,
    publishers: Publishers,
    /// Present while the at-least-once strategy is in force.
    kept: Option<KeptDeadLetters>,
    /// Each has taken its consumer's credit, and has not been sent.
    checked_out: Vec<(ConsumerId, Entry)>,
    /// On a slow disk, those and the news of a full queue wait for the next write of the log.
    is_slow: bool,
    write_timer: Option<TimerKey>,
    /// A consume waits for the log, so its first deliveries do not wait again.
    has_new_consumer: bool,
}

impl Quorum {
    fn new(arguments: &Table, config: &Config) -> Self {
        let priorities =
            if config.rules_4_3 { Priorities::Strict { highest: 31, default: 4 } } else { Priorities::TwoToOne };
        Self {
            backlog: Backlog::new(priorities),
            returns: ReturnRules::new(arguments, config.rules_4_3),
            publishers: Publishers::default(),
            kept: None,
            checked_out: Vec::new(),
            is_slow: config.slow_quorum,
            write_timer: None,
            has_new_consumer: false,
        }
    }

    #[inline]
    fn fill(&self) -> Fill {
        let Backlog { ready, max_length, max_bytes, drops_head, .. } = &self.backlog;
        let length = ready.len() + self.kept.as_ref().map_or(0, KeptDeadLetters::len);
        let four_fifths = |limit: usize| limit / 5 * 4 + limit % 5 * 4 / 5;
        let has_limit = *max_length != usize::MAX || *max_bytes != usize::MAX;
        Fill {
            has_limit,
            rejects: !drops_head,
            is_over: length > *max_length || ready.bytes() > *max_bytes,
            is_low: has_limit && length <= four_fifths(*max_length) && ready.bytes() <= four_fifths(*max_bytes),
        }
    }

    #[inline]
    fn check_out(&mut self, queue: &mut Common, consumer: ConsumerId, entry: Entry, cx: &mut Context) {
        if !self.is_slow {
            return queue.deliver(consumer, self.returns.delivery(entry), cx);
        }
        queue.consumers[consumer].unacked += 1;
        queue.unacked += 1;
        self.checked_out.push((consumer, entry));
    }

    /// A delivery whose consumer has gone meanwhile counts as returned.
    fn send_checked_out(&mut self, queue: &mut Common, cx: &mut Context) {
        for (id, entry) in std::mem::take(&mut self.checked_out) {
            queue.unacked -= 1;
            let Some(consumer) = queue.consumers.get_mut(id) else {
                self.take_back(queue, entry, Outcome::Requeue { failed: false }, cx);
                continue;
            };
            consumer.unacked -= 1;
            let needs_no_ack = consumer.subscription.no_ack;
            queue.deliver(id, self.returns.delivery(entry), cx);
            if needs_no_ack {
                queue.resume(id, cx);
            }
        }
    }

    /// Lets consumers and publishers know what has changed, now or after the next write.
    #[inline]
    fn announce(&mut self, queue: &mut Common, cx: &mut Context) {
        let has_new_consumer = std::mem::take(&mut self.has_new_consumer);
        if self.checked_out.is_empty() && self.fill() == self.publishers.fill {
            return;
        }
        if !self.is_slow || has_new_consumer {
            cx.clock.real_timers.cancel(&mut self.write_timer);
            return self.on_written(queue, cx);
        }
        let at = cx.clock.real + micros(SLOW_QUORUM_WRITE_TIME);
        cx.clock.real_timers.hasten(&mut self.write_timer, at, || RealTimer::Queue(queue.id, QueueTimer::Written));
    }

    fn on_written(&mut self, queue: &mut Common, cx: &mut Context) {
        self.write_timer = None;
        self.send_checked_out(queue, cx);
        self.publishers.tell(self.fill());
    }

    fn put_first(&mut self, queue: &mut Common, entry: Entry, cx: &mut Context) {
        self.backlog.ready.put_first(entry);
        queue.wake(cx);
    }
}

impl QueueType for Quorum {
    fn configure(&mut self, queue: &mut Common, cx: &mut Context) {
        let settings = &mut queue.settings;
        // It does not know `reject-publish-dlx`, and drops the head instead.
        let rejects = settings.text("overflow") == Some("reject-publish");
        self.backlog.configure(settings);
        self.backlog.drops_head = !rejects;
        let limit = settings.integer_or("delivery-limit", DEFAULT_DELIVERY_LIMIT);
        self.returns.delivery_limit = (limit >= 0).then(|| limit.try_into().unwrap_or(u32::MAX));

        let asks_to_keep = settings.text("dead-letter-strategy") == Some("at-least-once");
        if asks_to_keep && rejects && queue.dead_letter_route.is_some() {
            self.kept.get_or_insert_default();
        } else if let Some(mut kept) = self.kept.take() {
            kept.discard(queue, cx);
        }
    }

    fn ready(&self) -> (usize, usize) {
        (self.backlog.ready.len(), self.backlog.ready.bytes())
    }

    fn peek(&self, count: usize) -> Vec<Delivery> {
        self.backlog.ready.peek(count).into_iter().map(|entry| self.returns.delivery(entry)).collect()
    }

    fn enqueue(&mut self, queue: &mut Common, message: &Rc<Message>, sender: Sender, cx: &mut Context) -> bool {
        let is_refused = match sender {
            Sender::Channel(channel) => self.publishers.refuses(Some(channel), &cx.clients),
            Sender::Listening => self.publishers.refuses(None, &cx.clients),
            Sender::Gone => false,
        };
        if is_refused {
            queue.record(message, || Step::Refused, cx);
            return false;
        }
        if let Some((consumer, entry)) = self.backlog.add(queue, message, cx) {
            self.check_out(queue, consumer, entry, cx);
        }
        self.dispatch(queue, cx);
        true
    }

    fn dispatch(&mut self, queue: &mut Common, cx: &mut Context) {
        // What a consumer's end has overtaken is back before another consumer gets the rest.
        if self.checked_out.iter().any(|(consumer, _)| queue.consumers.get_mut(*consumer).is_none()) {
            self.send_checked_out(queue, cx);
        }
        while let Some((consumer, entry)) = self.backlog.next_delivery(queue, cx) {
            self.check_out(queue, consumer, entry, cx);
        }
        self.announce(queue, cx);
    }

    /// It takes an exclusive consumer as an ordinary one.
    fn subscribe(&mut self, queue: &mut Common, mut wanted: Subscription, cx: &mut Context) -> Result<ConsumerId> {
        queue.check_no_global_prefetch(wanted.channel, cx)?;
        if wanted.prefetch == 0 {
            wanted.prefetch = LARGEST_PREFETCH;
        }
        let timeout =
            if self.returns.rules_4_3 { wanted.arguments.get("x-consumer-timeout").and_then(span) } else { None };
        let terms = Terms { obeys_global_prefetch: false, leaves_line_early: true, unseats: true, timeout };
        self.has_new_consumer = true;
        Ok(queue.add_consumer(wanted, terms, cx))
    }

    fn take(&mut self, queue: &mut Common, cx: &mut Context) -> Result<Option<Delivery>> {
        if queue.consumers.has_single_active() {
            return Err(ChannelError::ResourceLocked.because(format!(
                "cannot obtain access to locked {}. basic.get operations are not supported by <<\"quorum\">> queues \
                 with single active consumer",
                queue.resource()
            )));
        }
        Ok(self.backlog.take(queue, cx).map(|entry| self.returns.delivery(entry)))
    }

    fn take_back(&mut self, queue: &mut Common, mut entry: Entry, outcome: Outcome, cx: &mut Context) {
        if matches!(outcome, Outcome::Discard | Outcome::Abandon) && !self.returns.rules_4_3 {
            entry.message = entry.message.with_quorum_failure();
        }
        if outcome == Outcome::Discard {
            queue.count_rejection(&entry.message, cx);
            return queue.dead_letter(&entry.message, DeathReason::Rejected, cx);
        }
        let fate = self.returns.judge(&mut entry, outcome);
        if !matches!(fate, Fate::OverLimit) {
            queue.count_requeue(&entry.message, cx);
        }
        match fate {
            Fate::OverLimit => queue.dead_letter(&entry.message, DeathReason::DeliveryLimit, cx),
            Fate::Front => self.put_first(queue, entry, cx),
            Fate::Back => {
                self.backlog.ready.put_last(entry);
                queue.wake(cx);
            }
            Fate::Delayed(delay) => {
                cx.clock.timers.set(cx.clock.after(delay), queue.timer(QueueTimer::DelayedRetry(entry)));
            }
        }
    }

    fn purge(&mut self, queue: &mut Common, cx: &mut Context) -> Result<usize> {
        if let Some(kept) = &mut self.kept {
            kept.discard(queue, cx);
        }
        queue.wake(cx);
        Ok(self.backlog.purge(queue, cx))
    }

    fn check_delete(&self, queue: &Common, conditions: Conditions) -> Result {
        let flag = match conditions {
            Conditions { if_unused: true, .. } => "if-unused",
            Conditions { if_empty: true, .. } => "if-empty",
            _ => return Ok(()),
        };
        Err(ConnectionError::NotImplemented.because(format!(
            "cannot delete {}. queue.delete operations with {flag} flag set are not supported by quorum queues",
            queue.resource()
        )))
    }

    fn delete(&mut self, queue: &mut Common, cx: &mut Context) -> usize {
        self.purge(queue, cx).unwrap_or_default()
    }

    fn on_timer(&mut self, queue: &mut Common, timer: QueueTimer, cx: &mut Context) {
        match (timer, &mut self.kept) {
            (QueueTimer::DeadLetterRetry, Some(kept)) => kept.offer_again(queue, cx),
            (QueueTimer::DelayedRetry(entry), _) => self.put_first(queue, entry, cx),
            (QueueTimer::Written, _) => self.on_written(queue, cx),
            _ => self.backlog.stop_head_timer(cx),
        }
        queue.wake(cx);
    }

    /// It counts whoever holds a delivery, and no consumer that stands by.
    fn reported_consumers(&self, queue: &Common) -> usize {
        let active = queue.consumers.iter().filter(|consumer| queue.consumers.is_active(consumer.identity.id));
        active.count() + queue.other_holders()
    }

    fn write_time(&self) -> Option<Micros> {
        Some(micros(if self.is_slow { SLOW_QUORUM_WRITE_TIME } else { QUORUM_WRITE_TIME }))
    }

    fn kept_count(&self) -> usize {
        self.kept.as_ref().map_or(0, KeptDeadLetters::len)
    }

    fn kept_dead_letters(&mut self) -> Option<&mut KeptDeadLetters> {
        self.kept.as_mut()
    }
}
