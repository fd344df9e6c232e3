//! The waiting messages of a classic or a quorum queue, with their expiry and length limits.

use std::rc::Rc;

use super::ready::{Priorities, Ready};
use super::settings::Settings;
use super::{Common, Entry, QueueTimer};
use crate::engine::ConsumerId;
use crate::engine::clock::{Micros, NEVER, TimerKey};
use crate::engine::context::Context;
use crate::engine::message::Message;
use crate::{DeathReason, Step};

pub(super) struct Backlog {
    pub(super) ready: Ready,
    ttl: Micros,
    pub(super) max_length: usize,
    pub(super) max_bytes: usize,
    /// Whether the oldest messages make room when it is over a limit.
    pub(super) drops_head: bool,
    head_timer: Option<TimerKey>,
}

impl Backlog {
    pub(super) fn new(priorities: Priorities) -> Self {
        Self {
            ready: Ready::new(priorities),
            ttl: NEVER,
            max_length: usize::MAX,
            max_bytes: usize::MAX,
            drops_head: true,
            head_timer: None,
        }
    }

    /// A new TTL holds only for messages that come after it.
    pub(super) fn configure(&mut self, settings: &Settings) {
        self.ttl = settings.span("message-ttl").unwrap_or(NEVER);
        self.max_length = settings.limit("max-length");
        self.max_bytes = settings.limit("max-length-bytes");
    }

    /// Takes a new message, or gives it back with a consumer that can have it at once.
    ///
    /// Going straight to a consumer is also what lets a message pass a TTL or length limit of zero.
    #[inline]
    pub(super) fn add(
        &mut self,
        queue: &mut Common,
        message: &Rc<Message>,
        cx: &mut Context,
    ) -> Option<(ConsumerId, Entry)> {
        queue.count_arrival(message, cx);
        let mut entry = Entry::new(message.clone(), self.ready.next_position());
        entry.expires = cx.clock.after(self.ttl.min(message.traits.ttl));
        if self.ready.len() == 0
            && let Some(consumer) = queue.consumers.next(queue.id, &mut cx.clients)
        {
            self.ready.take_turn();
            return Some((consumer, entry));
        }
        self.ready.push(entry);
        None
    }

    /// The next message that a consumer can have. When there is none, the limits hold and the head has its timer.
    #[inline]
    pub(super) fn next_delivery(&mut self, queue: &mut Common, cx: &mut Context) -> Option<(ConsumerId, Entry)> {
        loop {
            let expires = self.expire_head(queue, cx)?;
            if let Some(consumer) = queue.consumers.next(queue.id, &mut cx.clients) {
                return Some((consumer, self.ready.pop()?));
            }
            if !self.drop_excess(queue, cx) {
                cx.clock.timers.hasten(&mut self.head_timer, expires, || queue.timer(QueueTimer::HeadExpiry));
                return None;
            }
        }
    }

    /// Takes the head, for a get.
    pub(super) fn take(&mut self, queue: &mut Common, cx: &mut Context) -> Option<Entry> {
        self.expire_head(queue, cx)?;
        let entry = self.ready.pop()?;
        self.expire_head(queue, cx);
        Some(entry)
    }

    /// True if it dropped anything.
    #[inline]
    pub(super) fn drop_excess(&mut self, queue: &mut Common, cx: &mut Context) -> bool {
        let mut has_dropped = false;
        while self.drops_head
            && (self.ready.len() > self.max_length || self.ready.bytes() > self.max_bytes)
            && let Some(entry) = self.ready.pop()
        {
            queue.dead_letter(&entry.message, DeathReason::MaxLength, cx);
            has_dropped = true;
        }
        has_dropped
    }

    /// Expires messages at the head, and gives the expiry of the one that is then there.
    #[inline]
    fn expire_head(&mut self, queue: &mut Common, cx: &mut Context) -> Option<Micros> {
        loop {
            let expires = self.ready.front()?.expires;
            if expires > cx.clock.now {
                return Some(expires);
            }
            let entry = self.ready.pop()?;
            queue.counters.expired += 1;
            queue.record(&entry.message, || Step::Expired, cx);
            queue.dead_letter(&entry.message, DeathReason::Expired, cx);
        }
    }

    pub(super) fn stop_head_timer(&mut self, cx: &mut Context) {
        cx.clock.timers.cancel(&mut self.head_timer);
    }

    /// Gives the number of messages that were ready.
    pub(super) fn purge(&mut self, queue: &Common, cx: &mut Context) -> usize {
        let count = self.ready.len();
        while let Some(entry) = self.ready.pop() {
            queue.record(&entry.message, || Step::Purged, cx);
        }
        self.ready.reset_turns();
        self.stop_head_timer(cx);
        count
    }
}
