//! Messages into a queue and out to its consumers, with length limits and expiry on the way.

use std::rc::Rc;

use super::rules::Overflow;
use super::{Consumer, Entry, Queue, Unacked};
use crate::engine::clock::{Micros, Timer};
use crate::engine::message::{Head, Message};
use crate::engine::{ChannelId, ConsumerId, Engine, QueueId};
use crate::wire::{Code, Result, Writer, method};
use crate::{DeathReason, Step, Table};

impl Queue {
    /// Whether it holds more than `tenths` of a limit, once `count` messages of `bytes` are added.
    #[inline]
    fn exceeds(&self, tenths: usize, count: usize, bytes: usize) -> bool {
        let share = |limit: usize| limit / 10 * tenths + limit % 10 * tenths / 10;
        self.ready.len() + self.undelivered.len() + count > share(self.rules.max_length)
            || self.ready.bytes() + bytes > share(self.rules.max_bytes)
    }

    #[inline]
    fn refuses(&self, message: &Message) -> bool {
        match self.rules.overflow {
            Overflow::DropHead => false,
            _ if self.is_quorum() => self.refusing,
            _ => self.exceeds(10, 1, message.body.len()),
        }
    }
}

impl Engine {
    #[inline]
    pub(in crate::engine) fn wake_queue(&mut self, id: QueueId) {
        if !std::mem::replace(&mut self.queues[id].runnable, true) {
            self.runnable.push_back(id);
        }
    }

    /// False if the queue is full and refuses the message.
    pub(in crate::engine) fn enqueue(&mut self, id: QueueId, message: &Rc<Message>) -> bool {
        // A transaction can outlive a queue that it routed to.
        let Some(queue) = self.queues.get_mut(id) else { return true };
        if queue.refuses(message) {
            let overflow = queue.rules.overflow;
            self.record_in(id, message, || Step::Refused);
            if overflow == Overflow::RejectToDeadLetters {
                self.dead_letter(id, message, DeathReason::MaxLength);
            }
            return false;
        }
        queue.counters.enqueued += 1;
        message.charge(size_of::<Entry>());
        let expires = self.clock.after(queue.rules.ttl.min(message.traits.ttl));
        let entry =
            Entry { message: message.clone(), position: queue.ready.next_position(), expires, returns: 0, failures: 0 };
        let first = queue.ready.len() == 0;
        self.record_in(id, message, || Step::Routed);
        // Going straight to a consumer is also what lets a message pass a TTL or length limit of zero.
        if first && let Some(consumer) = self.next_consumer(id) {
            self.queues[id].ready.take_turn();
            self.deliver(consumer, entry);
        } else {
            self.queues[id].ready.push(entry);
            self.dispatch(id);
        }
        true
    }

    /// Delivers, expires and drops messages until the head of the queue has to wait.
    pub(in crate::engine) fn dispatch(&mut self, id: QueueId) {
        if !self.queues[id].is_quorum() {
            self.enforce_length(id);
        }
        while let Some(expires) = self.expire_head(id) {
            if let Some(consumer) = self.next_consumer(id) {
                if let Some(entry) = self.queues[id].ready.pop() {
                    self.deliver(consumer, entry);
                }
            } else if !self.enforce_length(id) {
                self.clock.timers.hasten(&mut self.queues[id].head_timer, expires, || Timer::HeadExpiry(id));
                break;
            }
        }
        let queue = &mut self.queues[id];
        if queue.rules.overflow == Overflow::Reject {
            queue.refusing = queue.exceeds(if queue.refusing { 8 } else { 10 }, 0, 0);
        }
    }

    /// True if it dropped anything.
    #[inline]
    fn enforce_length(&mut self, id: QueueId) -> bool {
        let mut dropped = false;
        while let queue = &mut self.queues[id]
            && queue.rules.overflow == Overflow::DropHead
            && (queue.ready.len() > queue.rules.max_length || queue.ready.bytes() > queue.rules.max_bytes)
            && let Some(entry) = queue.ready.pop()
        {
            self.dead_letter(id, &entry.message, DeathReason::MaxLength);
            dropped = true;
        }
        dropped
    }

    /// Expires messages at the head, and gives the expiry of the one that is then there.
    #[inline]
    fn expire_head(&mut self, id: QueueId) -> Option<Micros> {
        loop {
            let queue = &mut self.queues[id];
            let expires = queue.ready.front()?.expires;
            if expires > self.clock.now {
                return Some(expires);
            }
            let entry = queue.ready.pop()?;
            queue.counters.expired += 1;
            self.record_in(id, &entry.message, || Step::Expired);
            self.dead_letter(id, &entry.message, DeathReason::Expired);
        }
    }

    pub(in crate::engine) fn on_head_expiry(&mut self, id: QueueId) {
        self.queues[id].head_timer = None;
        self.dispatch(id);
    }

    #[inline]
    pub(in crate::engine) fn is_redelivery(&self, queue: QueueId, entry: &Entry) -> bool {
        entry.returns > 0 || entry.message.quorum_failures() > 0 && self.queues[queue].is_quorum()
    }

    /// The head of a message that a quorum queue redelivers, which says how often it has come back.
    #[inline]
    pub(in crate::engine) fn counted_head(&self, queue: QueueId, entry: &Entry) -> Option<Head> {
        if !self.queues[queue].is_quorum() || !self.is_redelivery(queue, entry) {
            return None;
        }
        let failures = if entry.returns > 0 { entry.failures } else { entry.message.quorum_failures() };
        let acquired = if self.config.rules_4_3 { entry.returns } else { 0 };
        let counts = [("x-acquired-count", acquired), ("x-delivery-count", failures)];
        let counts: Table = counts.into_iter().filter(|(_, n)| *n > 0).map(|(key, n)| (key, i64::from(n))).collect();
        Some(entry.message.head.with_headers(&[], &counts))
    }

    #[inline]
    fn deliver(&mut self, id: ConsumerId, entry: Entry) {
        let Consumer { channel, queue, no_ack, timeout, .. } = self.consumers[id];
        let (counted, redelivered) = (self.counted_head(queue, &entry), self.is_redelivery(queue, &entry));
        let head = counted.as_ref().unwrap_or(&entry.message.head);
        let (consumer, channel_state) = (&mut self.consumers[id], &mut self.channels[channel]);
        let tag = channel_state.next_delivery_tag();
        if !no_ack {
            consumer.unacked += 1;
            channel_state.consumed += 1;
        }
        let connection = &mut self.connections[channel_state.connection];
        connection.outbox.method(channel_state.number, method::BASIC_DELIVER, |out| {
            out.short(&*consumer.tag).u64(tag).u8(redelivered.into()).raw(head.address())
        });
        connection.send_content(channel_state.number, head, &entry.message.body);
        connection.wake(channel_state.connection, &mut self.woken);
        self.count_delivery(queue, Some(id), &entry, no_ack);
        if !no_ack {
            let consumer = (id, self.consumers[id].tag.clone());
            self.await_ack(channel, tag, Unacked::new(queue, Some(consumer), entry), timeout);
        }
    }

    /// Takes the head of the queue, for a get.
    pub(in crate::engine) fn take(&mut self, id: QueueId, no_ack: bool) -> Option<Entry> {
        self.restart_expiry(id);
        self.wake_queue(id);
        self.expire_head(id)?;
        let entry = self.queues[id].ready.pop()?;
        self.expire_head(id);
        self.count_delivery(id, None, &entry, no_ack);
        Some(entry)
    }

    pub(in crate::engine) fn get(&mut self, channel: ChannelId, id: QueueId, no_ack: bool) -> Result {
        if self.queues[id].is_quorum() && self.queues[id].rules.single_active_consumer {
            return Err(Code::RESOURCE_LOCKED.because(format!(
                "cannot obtain access to locked {}. basic.get operations are not supported by <<\"quorum\">> queues \
                 with single active consumer",
                self.queue_resource(id)
            )));
        }
        let Some(entry) = self.take(id, no_ack) else {
            self.send(channel, method::BASIC_GET_EMPTY, |out| out.short(""));
            return Ok(());
        };
        let (counted, redelivered) = (self.counted_head(id, &entry), self.is_redelivery(id, &entry));
        let head = counted.as_ref().unwrap_or(&entry.message.head);
        let (tag, remaining) = (self.channels[channel].next_delivery_tag(), self.queues[id].ready.len());
        self.send(channel, method::BASIC_GET_OK, |out| {
            out.u64(tag).u8(redelivered.into()).raw(head.address()).count(remaining)
        });
        self.send_content(channel, head, &entry.message.body);
        if !no_ack {
            self.await_ack(channel, tag, Unacked::new(id, None, entry), self.queues[id].rules.consumer_timeout);
        }
        Ok(())
    }

    #[inline]
    fn count_delivery(&mut self, id: QueueId, consumer: Option<ConsumerId>, entry: &Entry, no_ack: bool) {
        let (redelivered, queue) = (self.is_redelivery(id, entry), &mut self.queues[id]);
        queue.counters.delivered += 1;
        queue.counters.redelivered += u64::from(redelivered);
        queue.counters.acked += u64::from(no_ack);
        queue.unacked += usize::from(!no_ack);
        if self.journeys.is_on() {
            let consumer = consumer.map(|id| self.consumers[id].tag.to_string());
            self.record_in(id, &entry.message, || Step::Delivered { consumer, redelivered });
            if no_ack {
                self.record_in(id, &entry.message, || Step::Acked);
            }
        }
    }
}
