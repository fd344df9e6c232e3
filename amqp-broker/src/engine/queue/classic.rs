//! Classic queues.

use std::rc::Rc;

use super::backlog::Backlog;
use super::consumers::Terms;
use super::ready::Priorities;
use super::{
    Combine, Common, Conditions, Delivery, Description, Entry, Outcome, QueueTimer, QueueType, Sender, Subscription,
};
use crate::engine::ConsumerId;
use crate::engine::clock::NEVER;
use crate::engine::context::Context;
use crate::engine::message::Message;
use crate::wire::{ChannelError, Failure, Result};
use crate::{DeathReason, Step, Table};

pub(super) static DESCRIPTION: Description = Description {
    module: "rabbit_classic_queue",
    is_replicated: false,
    unsupported_policy_keys: &[
        "dead-letter-strategy",
        "delivery-limit",
        "initial-cluster-size",
        "max-age",
        "max-in-memory-bytes",
        "max-in-memory-length",
        "stream-max-segment-size-bytes",
        "target-group-size",
    ],
    settings: &[
        ("consumer-timeout", Combine::Smaller),
        ("dead-letter-exchange", Combine::Own),
        ("dead-letter-routing-key", Combine::Own),
        ("expires", Combine::Smaller),
        ("max-length", Combine::Smaller),
        ("max-length-bytes", Combine::Smaller),
        ("max-priority", Combine::Own),
        ("message-ttl", Combine::Smaller),
        ("overflow", Combine::Own),
        ("single-active-consumer", Combine::Own),
    ],
    create: |arguments, _| Box::new(Classic::new(arguments)),
};

struct Classic {
    backlog: Backlog,
    /// Whether a message that it refuses goes to the dead-letter exchange.
    dead_letters_refused: bool,
}

impl Classic {
    fn new(arguments: &Table) -> Self {
        let highest = arguments.integer("x-max-priority").unwrap_or(0) as u8;
        Self { backlog: Backlog::new(Priorities::Strict { highest, default: 0 }), dead_letters_refused: false }
    }

    #[inline]
    fn has_room_for(&self, message: &Message) -> bool {
        let Backlog { ready, max_length, max_bytes, drops_head, .. } = &self.backlog;
        *drops_head || ready.len() < *max_length && ready.bytes() + message.body.len() <= *max_bytes
    }
}

impl QueueType for Classic {
    fn configure(&mut self, queue: &mut Common, cx: &mut Context) {
        let overflow = queue.settings.text("overflow").unwrap_or("drop-head");
        self.dead_letters_refused = overflow == "reject-publish-dlx";
        let drops_head = overflow == "drop-head";
        // RabbitMQ applies a new limit before a new overflow. So a policy that brings both first drops the excess.
        self.backlog.configure(&queue.settings);
        self.backlog.drop_excess(queue, cx);
        self.backlog.drops_head = drops_head;
        // From 4.3 on, only quorum queues time their consumers.
        if cx.config.rules_4_3 {
            queue.consumer_timeout = NEVER;
        }
    }

    fn ready(&self) -> (usize, usize) {
        (self.backlog.ready.len(), self.backlog.ready.bytes())
    }

    fn peek(&self, count: usize) -> Vec<Delivery> {
        self.backlog.ready.peek(count).into_iter().map(Delivery::plain).collect()
    }

    fn enqueue(&mut self, queue: &mut Common, message: &Rc<Message>, _: Sender, cx: &mut Context) -> bool {
        if !self.has_room_for(message) {
            queue.record(message, || Step::Refused, cx);
            if self.dead_letters_refused {
                queue.dead_letter(message, DeathReason::MaxLength, cx);
            }
            return false;
        }
        match self.backlog.add(queue, message, cx) {
            Some((consumer, entry)) => queue.deliver(consumer, Delivery::plain(entry), cx),
            None => self.dispatch(queue, cx),
        }
        true
    }

    fn dispatch(&mut self, queue: &mut Common, cx: &mut Context) {
        // Unlike a quorum queue, it drops what is over its limit before it delivers.
        self.backlog.drop_excess(queue, cx);
        while let Some((consumer, entry)) = self.backlog.next_delivery(queue, cx) {
            queue.deliver(consumer, Delivery::plain(entry), cx);
        }
    }

    fn subscribe(&mut self, queue: &mut Common, wanted: Subscription, cx: &mut Context) -> Result<ConsumerId> {
        let is_taken = queue.consumers.iter().next().is_some_and(|first| first.subscription.exclusive);
        let is_shared = queue.consumers.len() > 0 || queue.consumers.has_single_active();
        if is_taken || wanted.exclusive && is_shared {
            return Err(ChannelError::AccessRefused.because(format!("{} in exclusive use", queue.resource())));
        }
        let terms = Terms { obeys_global_prefetch: !queue.is_reply_queue, ..Terms::default() };
        Ok(queue.add_consumer(wanted, terms, cx))
    }

    fn take(&mut self, queue: &mut Common, cx: &mut Context) -> Result<Option<Delivery>> {
        Ok(self.backlog.take(queue, cx).map(Delivery::plain))
    }

    fn take_back(&mut self, queue: &mut Common, mut entry: Entry, outcome: Outcome, cx: &mut Context) {
        if outcome == Outcome::Discard {
            queue.count_rejection(&entry.message, cx);
            return queue.dead_letter(&entry.message, DeathReason::Rejected, cx);
        }
        entry.returns = entry.returns.saturating_add(1);
        queue.count_requeue(&entry.message, cx);
        self.backlog.ready.put_in_place(entry);
        queue.wake(cx);
    }

    fn purge(&mut self, queue: &mut Common, cx: &mut Context) -> Result<usize> {
        Ok(self.backlog.purge(queue, cx))
    }

    fn check_delete(&self, queue: &Common, conditions: Conditions) -> Result {
        if conditions.if_empty && self.backlog.ready.len() > 0 {
            return Err(Failure::precondition(format!("{} not empty", queue.resource())));
        }
        if conditions.if_unused && queue.consumers.len() > 0 {
            return Err(Failure::precondition(format!("{} in use", queue.resource())));
        }
        Ok(())
    }

    fn delete(&mut self, queue: &mut Common, cx: &mut Context) -> usize {
        self.backlog.purge(queue, cx)
    }

    fn on_timer(&mut self, queue: &mut Common, _head_expiry: QueueTimer, cx: &mut Context) {
        self.backlog.stop_head_timer(cx);
        self.dispatch(queue, cx);
    }

    fn restart(&mut self) {
        self.backlog.ready.retain(|message| message.traits.persistent);
    }

    fn rejection_rank(&self, entry: &Entry) -> usize {
        usize::from(u8::MAX) - self.backlog.ready.lane_of(entry)
    }
}
