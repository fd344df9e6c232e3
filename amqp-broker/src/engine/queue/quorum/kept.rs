//! The at-least-once strategy: a quorum queue keeps each dead letter until a queue has taken it.

use crate::Step;
use crate::engine::clock::{Micros, TimerKey};
use crate::engine::context::Context;
use crate::engine::dead_letter::DeadLetter;
use crate::engine::queue::{Common, QueueTimer};

/// How long it waits before it offers them again.
const RETRY_INTERVAL: Micros = 180_000_000;
/// With this many kept, it forwards no others.
const WINDOW: usize = 32;

#[derive(Default)]
pub(crate) struct KeptDeadLetters {
    letters: Vec<DeadLetter>,
    timer: Option<TimerKey>,
}

impl KeptDeadLetters {
    pub(super) fn len(&self) -> usize {
        self.letters.len()
    }

    pub(crate) fn holds_up_others(&self) -> bool {
        self.letters.len() >= WINDOW
    }

    pub(crate) fn keep(&mut self, queue: &Common, letter: DeadLetter, cx: &mut Context) {
        self.letters.push(letter);
        let at = cx.clock.horizon() + RETRY_INTERVAL;
        cx.clock.timers.hasten(&mut self.timer, at, || queue.timer(QueueTimer::DeadLetterRetry));
    }

    pub(super) fn offer_again(&mut self, queue: &Common, cx: &mut Context) {
        cx.clock.timers.cancel(&mut self.timer);
        for mut letter in self.letters.drain(..) {
            if let Some(route) = &queue.dead_letter_route {
                route.redirect(&mut letter);
            }
            cx.work.dead_letters.push_back(letter);
        }
    }

    pub(super) fn discard(&mut self, queue: &Common, cx: &mut Context) {
        cx.clock.timers.cancel(&mut self.timer);
        for letter in self.letters.drain(..) {
            queue.record(&letter.message, || Step::Purged, cx);
        }
    }
}
