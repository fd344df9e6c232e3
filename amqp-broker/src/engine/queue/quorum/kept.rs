//! The at-least-once strategy: a quorum queue keeps each dead letter until a queue has taken it.

use std::rc::Rc;

use crate::Step;
use crate::engine::clock::{Micros, TimerKey};
use crate::engine::context::Context;
use crate::engine::dead_letter::DeadLetter;
use crate::engine::message::Message;
use crate::engine::queue::{Common, QueueTimer};

/// How long it waits before it offers them again.
const RETRY_INTERVAL: Micros = 180_000_000;
/// With this many kept, it forwards no others.
const WINDOW: usize = 32;

#[derive(Default)]
pub(crate) struct KeptDeadLetters {
    messages: Vec<Rc<Message>>,
    timer: Option<TimerKey>,
}

impl KeptDeadLetters {
    pub(super) fn len(&self) -> usize {
        self.messages.len()
    }

    pub(crate) fn holds_up_others(&self) -> bool {
        self.messages.len() >= WINDOW
    }

    pub(crate) fn keep(&mut self, queue: &Common, message: Rc<Message>, cx: &mut Context) {
        self.messages.push(message);
        let at = cx.clock.horizon() + RETRY_INTERVAL;
        cx.clock.timers.hasten(&mut self.timer, at, || queue.timer(QueueTimer::DeadLetterRetry));
    }

    pub(super) fn offer_again(&mut self, queue: &Common, cx: &mut Context) {
        cx.clock.timers.cancel(&mut self.timer);
        let letters = self.messages.drain(..);
        cx.work.dead_letters.extend(letters.map(|message| DeadLetter {
            vhost: queue.vhost,
            source: queue.id,
            message,
        }));
    }

    pub(super) fn discard(&mut self, queue: &Common, cx: &mut Context) {
        cx.clock.timers.cancel(&mut self.timer);
        for message in self.messages.drain(..) {
            queue.record(&message, || Step::Purged, cx);
        }
    }
}
