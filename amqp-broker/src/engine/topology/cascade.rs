//! Keeps dead letters that cause ever more dead letters from taking the broker over.
//!
//! Twelve full queues that dead-letter to a fanout of all twelve turn one message into hundreds of millions. Once dead
//! letters multiply like that, the rest are worked off in slices between clients' requests. The newest go first, so
//! that few exist at a time.

use super::Topology;
use crate::engine::clock::{Micros, RealTimer, TimerKey};
use crate::engine::context::Context;
use crate::engine::dead_letter::DeadLetter;

/// How many dead letters one step may cause: so many in any case, and so many more for each that it began with.
const ALLOWANCE: usize = 5000;
const ALLOWANCE_EACH: usize = 16;
const SLICE: usize = 500;
const PAUSE: Micros = 1000;

#[derive(Default)]
pub(super) struct Cascade {
    stack: Vec<DeadLetter>,
    timer: Option<TimerKey>,
}

impl Cascade {
    /// Takes over the dead letters that wait to be routed.
    fn postpone(&mut self, cx: &mut Context) {
        self.stack.extend(cx.work.dead_letters.drain(..).rev());
        if !self.stack.is_empty() {
            cx.clock.real_timers.hasten(&mut self.timer, cx.clock.real + PAUSE, || RealTimer::Cascade);
        }
    }
}

impl Topology {
    pub(super) fn route_dead_letters(&mut self, cx: &mut Context) {
        let extra = if self.cascade.stack.is_empty() { ALLOWANCE } else { 0 };
        let allowance = extra + ALLOWANCE_EACH * cx.work.dead_letters.len();
        let mut routed = 0;
        while let Some(letter) = cx.work.dead_letters.pop_front() {
            self.route_dead_letter(letter, cx);
            routed += 1;
            if routed + cx.work.dead_letters.len() > allowance {
                self.cascade.postpone(cx);
            }
        }
    }

    pub(crate) fn continue_cascade(&mut self, cx: &mut Context) {
        self.cascade.timer = None;
        let mut work = 0;
        while work < SLICE
            && let Some(letter) = self.cascade.stack.pop()
        {
            self.route_dead_letter(letter, cx);
            work += 1 + cx.work.dead_letters.len();
            self.cascade.postpone(cx);
        }
    }
}
