//! Publisher confirms, and the faults that can be put into them.

use crate::ConfirmMode;
use crate::engine::ChannelId;
use crate::engine::clock::{Clock, Micros, RealTimer, TimerKey};

/// How long [`ConfirmMode::Reorder`] and [`ConfirmMode::Coalesce`] gather confirms.
const GATHER: Micros = 10_000;

/// Publishes in a row that have the same outcome.
struct Run {
    first: u64,
    last: u64,
    acked: bool,
}

/// One `basic.ack` or `basic.nack`.
pub(super) struct Confirm {
    pub(super) tag: u64,
    pub(super) multiple: bool,
    pub(super) acked: bool,
}

/// The confirms that one channel owes.
#[derive(Default)]
pub(crate) struct Confirms {
    last_tag: u64,
    due: Vec<Run>,
    /// Publishes that wait for a slow quorum queue, oldest first.
    unwritten: Vec<u64>,
}

impl Confirms {
    /// Notes the outcome of the next publish. True if nothing was due before.
    #[inline]
    pub(super) fn note(&mut self, acked: bool) -> bool {
        self.last_tag += 1;
        let tag = self.last_tag;
        let was_empty = self.due.is_empty();
        match self.due.last_mut() {
            Some(run) if run.acked == acked && run.last + 1 == tag => run.last = tag,
            _ => self.due.push(Run { first: tag, last: tag, acked }),
        }
        was_empty
    }

    pub(crate) fn note_unwritten(&mut self) {
        self.last_tag += 1;
        self.unwritten.push(self.last_tag);
    }

    pub(super) fn on_written(&mut self) {
        self.due.extend(self.unwritten.drain(..).map(|tag| Run { first: tag, last: tag, acked: true }));
        self.due.sort_by_key(|run| run.first);
    }

    pub(crate) fn unsent(&self) -> usize {
        self.unwritten.len() + self.due.iter().map(|run| (run.last - run.first + 1) as usize).sum::<usize>()
    }

    pub(super) fn take_due(&mut self, mode: ConfirmMode) -> Vec<Confirm> {
        let mut confirms = Vec::new();
        for Run { first, last, acked } in self.due.drain(..) {
            let acked = acked && mode != ConfirmMode::Nack;
            let would_cover_unwritten = self.unwritten.first().is_some_and(|&tag| tag < last);
            if would_cover_unwritten || matches!(mode, ConfirmMode::Single | ConfirmMode::Reorder) {
                confirms.extend((first..=last).map(|tag| Confirm { tag, multiple: false, acked }));
            } else {
                confirms.push(Confirm { tag: last, multiple: last > first, acked });
            }
        }
        if mode == ConfirmMode::Reorder {
            confirms.reverse();
        }
        confirms
    }
}

/// When, and in what manner, all channels send their confirms.
#[derive(Default)]
pub(crate) struct Confirming {
    pub(crate) mode: ConfirmMode,
    /// How many of the next publishes are to be nacked.
    pub(crate) nacks: usize,
    /// Channels that owe confirms.
    pub(super) owing: Vec<ChannelId>,
    pub(super) gather_timer: Option<TimerKey>,
}

impl Confirming {
    /// Whether the publish at hand is to be discarded and nacked.
    #[inline]
    pub(crate) fn takes_nack(&mut self) -> bool {
        let is_counted = self.nacks > 0;
        self.nacks -= usize::from(is_counted);
        is_counted || self.mode == ConfirmMode::Nack
    }

    /// Whether confirms go out now. In a mode that gathers them, it sets the timer instead.
    pub(super) fn is_time(&mut self, clock: &mut Clock) -> bool {
        if self.owing.is_empty() {
            return false;
        }
        let gathers = matches!(self.mode, ConfirmMode::Reorder | ConfirmMode::Coalesce);
        if gathers {
            clock.real_timers.hasten(&mut self.gather_timer, clock.real + GATHER, || RealTimer::Confirms);
        }
        !gathers
    }
}
