//! Publisher confirms, and the faults that can be put into them.

use crate::ConfirmMode;
use crate::engine::clock::{Micros, RealTimer};
use crate::engine::{ChannelId, Engine};
use crate::wire::{Failure, Reader, Result, Writer, bits, method};

/// How long [`ConfirmMode::Reorder`] and [`ConfirmMode::Coalesce`] gather confirms.
const GATHER: Micros = 10_000;

#[derive(Default)]
pub(in crate::engine) struct Confirms {
    /// Every publish up to this one has had its confirm.
    sent: u64,
    /// The publishes after it, as runs: the last tag of each, and whether it is acked.
    owed: Vec<(u64, bool)>,
}

impl Confirms {
    fn last(&self) -> u64 {
        self.owed.last().map_or(self.sent, |(last, _)| *last)
    }

    pub(in crate::engine) fn unsent(&self) -> usize {
        (self.last() - self.sent) as usize
    }
}

impl Engine {
    pub(super) fn on_confirm_select(&mut self, id: ChannelId, mut fields: Reader<'_>) -> Result {
        let ([no_wait], channel) = (bits(fields.u8()?), &mut self.channels[id]);
        if channel.transaction.is_some() {
            return Err(Failure::precondition("cannot switch from tx to confirm mode"));
        }
        channel.confirms.get_or_insert_default();
        self.reply(id, method::CONFIRM_SELECT_OK, no_wait)
    }

    /// Notes the outcome of the channel's next publish. It is sent with those that arrive beside it.
    #[inline]
    pub(super) fn confirm(&mut self, id: ChannelId, acked: bool) {
        let Some(confirms) = &mut self.channels[id].confirms else { return };
        let tag = confirms.last() + 1;
        match confirms.owed.last_mut() {
            Some(run) if run.1 == acked => run.0 = tag,
            Some(_) => confirms.owed.push((tag, acked)),
            None => {
                confirms.owed.push((tag, acked));
                self.confirming.push(id);
            }
        }
    }

    pub(in crate::engine) fn send_confirms(&mut self) {
        match self.faults.confirm_mode {
            _ if self.confirming.is_empty() => {}
            ConfirmMode::Withhold => {}
            ConfirmMode::Reorder | ConfirmMode::Coalesce => {
                let at = self.clock.real + GATHER;
                self.clock.real_timers.hasten(&mut self.faults.gather_timer, at, || RealTimer::Confirms);
            }
            _ => self.send_gathered_confirms(),
        }
    }

    pub(in crate::engine) fn send_gathered_confirms(&mut self) {
        self.clock.real_timers.cancel(&mut self.faults.gather_timer);
        let mode = self.faults.confirm_mode;
        while mode != ConfirmMode::Withhold
            && let Some(id) = self.confirming.pop()
        {
            let Some(confirms) = self.channels.get_mut(id).and_then(|channel| channel.confirms.as_mut()) else {
                continue;
            };
            let mut frames = Vec::new();
            for (last, acked) in confirms.owed.drain(..) {
                let first = std::mem::replace(&mut confirms.sent, last) + 1;
                if matches!(mode, ConfirmMode::Single | ConfirmMode::Reorder) {
                    frames.extend((first..=last).map(|tag| (tag, false, acked)));
                } else {
                    frames.push((last, last > first, acked && mode != ConfirmMode::Nack));
                }
            }
            if mode == ConfirmMode::Reorder {
                frames.reverse();
            }
            for (tag, multiple, acked) in frames {
                let method = if acked { method::BASIC_ACK } else { method::BASIC_NACK };
                self.send(id, method, |out| out.u64(tag).u8(multiple.into()));
            }
        }
    }
}
