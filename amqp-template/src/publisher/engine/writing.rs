//! What the engine writes, and on which channel.
//!
//! Sends are written in the order they came, always on the last channel. They move to another channel only when the
//! last one is retired, or an unproven send needs one to itself.

use std::{task::Poll, time::Duration};

use amqp_core::BrokerError;
use tokio::time::Instant;

use super::{Channels, Checkpoint, Engine, Request, TICK, Wait, find, is_idle};
use crate::{
    error::Failure,
    publisher::{channel_state::ChannelState, link::Room},
};

/// How long a channel may go without a confirm before sends stop waiting for it to empty.
const CONFIRM_WAIT: Duration = Duration::from_secs(1);

/// What came of one look at the head of the queue.
pub(super) enum Step {
    /// Something has changed, so look again.
    Again,
    /// Nothing can be done before the broker or the clock says more.
    Stop,
    Ask(Request),
}

impl Engine {
    /// Writes as many sends as it may, and closes the channels that it no longer needs. After a request, call it again.
    pub(in crate::publisher) fn advance(&mut self, channels: &mut impl Channels, now: Instant) -> Option<Request> {
        self.close_idle_channels(channels);
        self.end_wait_if_over(now);
        while self.wait.is_none() {
            match self.step(channels, now) {
                Step::Again => {}
                Step::Stop => break,
                Step::Ask(request) => return Some(request),
            }
        }
        None
    }

    fn step(&mut self, channels: &mut impl Channels, now: Instant) -> Step {
        let Some(entry) = self.queue.front() else { return Step::Stop };
        if entry.deadline <= now {
            // The timer is about to fail it.
            return Step::Stop;
        }
        if let Some(level) = entry.ladder_level
            && (level >= self.ladder_levels || self.ladder_epoch.is_some())
        {
            return self.set_aside_for_ladder(level);
        }
        let Some(last) = self.channels.last().filter(|last| !last.is_retired && !last.has_unproven()) else {
            return self.change_channel(channels, now);
        };

        let is_proven = self.accepted.covers(&entry.publication, entry.user_id.as_deref());
        if !is_proven {
            let is_channel_idle = is_idle(last, channels);
            if !entry.goes_alone {
                return self.plan_proof(is_channel_idle);
            }
            if !is_channel_idle {
                return self.change_channel(channels, now);
            }
        }
        self.write_head(channels, is_proven, now)
    }

    fn set_aside_for_ladder(&mut self, level: u32) -> Step {
        self.awaiting_ladder.extend(self.queue.pop_front());
        if self.ladder_epoch.is_some() {
            return Step::Again;
        }
        self.ladder_epoch = Some(self.epoch);
        Step::Ask(Request::RestoreLadder(level))
    }

    /// Writes the head of the queue on the last channel, if the link has room for it.
    fn write_head(&mut self, channels: &mut impl Channels, is_proven: bool, now: Instant) -> Step {
        let (Some(entry), Some(channel)) = (self.queue.front(), self.channels.last_mut()) else { return Step::Stop };
        if channel.is_checkpoint_due(now) {
            return self.checkpoint(now);
        }
        let size = entry.publication.size();
        let due = self.all_due.map_or(entry.due, |all_due| all_due.min(entry.due));
        let written = match self.link.room(size, entry.started, due, now) {
            Room::Full if self.link.unmeasured() > 0 => return self.checkpoint(now),
            Room::Full => return Step::Stop,
            Room::TooLate => Err(BrokerError::TooSlow),
            Room::Free => match channels.write(channel.id, entry) {
                // The socket is full, or the channel has closed. What the broker discarded there has to go first.
                Poll::Pending => return Step::Stop,
                Poll::Ready(Err(cause)) if cause.is_transient() => return Step::Stop,
                Poll::Ready(written) => written,
            },
        };

        let Some(mut entry) = self.queue.pop_front() else { return Step::Stop };
        match written {
            Ok(()) => {
                entry.position = self.link.on_written(size);
                entry.goes_alone = false;
                channel.on_written(entry, is_proven, now);
            }
            Err(cause) => self.fail(entry, Failure::Stopped(cause)),
        }
        if self.link.is_measure_due() { self.checkpoint(now) } else { Step::Again }
    }

    /// Asks for a round trip behind all that is written.
    fn checkpoint(&mut self, now: Instant) -> Step {
        let Some(last) = self.channels.last_mut() else { return Step::Stop };
        let published = last.on_checkpoint();
        Step::Ask(Request::RoundTrip(Checkpoint { channel: last.id, published, measure: self.link.start_measure(now) }))
    }

    /// Takes one step toward a last channel that can take the head of the queue.
    fn change_channel(&mut self, channels: &impl Channels, now: Instant) -> Step {
        if let Some(last) = self.channels.last() {
            if !last.is_retired && last.has_unaccepted() {
                return if last.ends_in_checkpoint() { Step::Stop } else { self.checkpoint(now) };
            }
            // A quorum queue orders each channel's publishes by themselves, so only a confirm keeps the next channel's
            // behind them. One slow queue holds up the others once, and not at each change of channel.
            let has_slow_channel = self.channels.iter().any(|channel| channel.is_slow && !channel.is_empty());
            if !last.is_empty() && !has_slow_channel {
                let until = last.active_at + CONFIRM_WAIT;
                self.wait = Some(Wait::ForConfirms { channel: last.id, unconfirmed: last.unconfirmed(), until });
                return Step::Stop;
            }
        }
        let is_spare =
            |channel: &ChannelState| !channel.is_retired && !channel.has_unproven() && is_idle(channel, channels);
        if let Some(spare) = self.channels.iter().position(is_spare) {
            self.channels[spare..].rotate_left(1);
            Step::Again
        } else if self.channels.len() < self.max_channels {
            self.wait = Some(Wait::ForChannel);
            Step::Ask(Request::OpenChannel)
        } else {
            self.wait = Some(Wait::Until(now + TICK));
            Step::Stop
        }
    }

    fn end_wait_if_over(&mut self, now: Instant) {
        match self.wait {
            Some(Wait::Until(until)) if until <= now => self.wait = None,
            Some(Wait::ForConfirms { channel, unconfirmed, until }) => match find(&mut self.channels, channel) {
                Some(channel) if !channel.is_empty() => {
                    if until <= now {
                        channel.is_slow = channel.unconfirmed() == unconfirmed;
                        self.wait = None;
                    }
                }
                _ => self.wait = None,
            },
            _ => {}
        }
    }

    /// Keeps the last channel, and one spare for the next unproven send.
    fn close_idle_channels(&mut self, channels: &mut impl Channels) {
        let mut left = self.channels.len();
        self.channels.retain(|channel| {
            left -= 1;
            let is_needless = (channel.is_retired || left >= 2) && is_idle(channel, channels);
            if is_needless {
                channels.close(channel.id);
            }
            !is_needless
        });
    }
}
