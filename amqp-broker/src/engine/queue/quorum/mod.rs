//! Quorum queues, as a client sees them. What a channel holds back from one is in `clients/unsent.rs`.

mod kept;
mod returns;

use std::rc::Rc;

pub(crate) use self::kept::KeptDeadLetters;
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
    /// Once it is over its limit, it refuses publishes until it is well under.
    is_refusing: bool,
    /// Present while the at-least-once strategy is in force.
    kept: Option<KeptDeadLetters>,
    /// Present on a slow disk.
    unwritten: Option<Unwritten>,
}

/// What waits for the next write of the log.
#[derive(Default)]
struct Unwritten {
    /// Each has taken its consumer's credit, and has not been sent.
    deliveries: Vec<(ConsumerId, Entry)>,
    timer: Option<TimerKey>,
}

impl Quorum {
    fn new(arguments: &Table, config: &Config) -> Self {
        let priorities =
            if config.rules_4_3 { Priorities::Strict { highest: 31, default: 4 } } else { Priorities::TwoToOne };
        Self {
            backlog: Backlog::new(priorities),
            returns: ReturnRules::new(arguments, config.rules_4_3),
            is_refusing: false,
            kept: None,
            unwritten: config.slow_quorum.then(Unwritten::default),
        }
    }

    /// Whether it holds more than `tenths` of a limit.
    #[inline]
    fn exceeds(&self, tenths: usize) -> bool {
        let share = |limit: usize| limit / 10 * tenths + limit % 10 * tenths / 10;
        let Backlog { ready, max_length, max_bytes, .. } = &self.backlog;
        let kept = self.kept.as_ref().map_or(0, KeptDeadLetters::len);
        ready.len() + kept > share(*max_length) || ready.bytes() > share(*max_bytes)
    }

    #[inline]
    fn should_refuse(&self) -> bool {
        !self.backlog.drops_head && self.exceeds(if self.is_refusing { 8 } else { 10 })
    }

    #[inline]
    fn deliver(&mut self, queue: &mut Common, consumer: ConsumerId, entry: Entry, cx: &mut Context) {
        let Some(unwritten) = &mut self.unwritten else {
            return queue.deliver(consumer, self.returns.delivery(entry), cx);
        };
        queue.consumers[consumer].unacked += 1;
        queue.unacked += 1;
        unwritten.deliveries.push((consumer, entry));
        unwritten.start_writing(queue, cx);
    }

    /// Sends the deliveries that waited for the log. One whose consumer has gone meanwhile counts as returned.
    fn on_written(&mut self, queue: &mut Common, cx: &mut Context) {
        let Some(written) = self.unwritten.as_mut().map(std::mem::take) else { return };
        for (consumer, entry) in written.deliveries {
            queue.unacked -= 1;
            if queue.consumers.get_mut(consumer).is_some() {
                queue.consumers[consumer].unacked -= 1;
                queue.deliver(consumer, self.returns.delivery(entry), cx);
                queue.resume(consumer, cx);
            } else {
                self.take_back(queue, entry, Outcome::Requeue { failed: false }, cx);
            }
        }
        self.is_refusing = self.should_refuse();
    }

    fn put_first(&mut self, queue: &mut Common, entry: Entry, cx: &mut Context) {
        self.backlog.ready.put_first(entry);
        queue.wake(cx);
    }
}

impl Unwritten {
    fn start_writing(&mut self, queue: &Common, cx: &mut Context) {
        let at = cx.clock.real + micros(SLOW_QUORUM_WRITE_TIME);
        cx.clock.real_timers.hasten(&mut self.timer, at, || RealTimer::Queue(queue.id, QueueTimer::Written));
    }
}

impl QueueType for Quorum {
    fn configure(&mut self, queue: &mut Common, cx: &mut Context) {
        let settings = &mut queue.settings;
        // It does not know `reject-publish-dlx`, and drops the head instead.
        let rejects = settings.text("overflow") == Some("reject-publish");
        self.backlog.configure(settings, !rejects);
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
        // It is the sender that refuses, once it has heard that the queue is full.
        if self.is_refusing && sender == Sender::Listening {
            queue.record(message, || Step::Refused, cx);
            return false;
        }
        match self.backlog.add(queue, message, cx) {
            Some((consumer, entry)) => self.deliver(queue, consumer, entry, cx),
            None => self.dispatch(queue, cx),
        }
        true
    }

    fn dispatch(&mut self, queue: &mut Common, cx: &mut Context) {
        while let Some((consumer, entry)) = self.backlog.next_delivery(queue, cx) {
            self.deliver(queue, consumer, entry, cx);
        }
        let should_refuse = self.should_refuse();
        match &mut self.unwritten {
            Some(unwritten) if should_refuse != self.is_refusing => unwritten.start_writing(queue, cx),
            _ => self.is_refusing = should_refuse,
        }
    }

    /// It takes an exclusive consumer as an ordinary one.
    fn subscribe(&mut self, queue: &mut Common, wanted: Subscription, cx: &mut Context) -> Result<ConsumerId> {
        queue.check_no_global_prefetch(wanted.channel, cx)?;
        let timeout =
            if self.returns.rules_4_3 { wanted.arguments.get("x-consumer-timeout").and_then(span) } else { None };
        let terms = Terms { obeys_global_prefetch: false, leaves_line_early: true, unseats: true, timeout };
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
                entry.position = self.backlog.ready.next_position();
                self.backlog.ready.push(entry);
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

    fn write_time(&self) -> Option<Micros> {
        Some(micros(if self.unwritten.is_some() { SLOW_QUORUM_WRITE_TIME } else { QUORUM_WRITE_TIME }))
    }

    fn kept_dead_letters(&mut self) -> Option<&mut KeptDeadLetters> {
        self.kept.as_mut()
    }
}
