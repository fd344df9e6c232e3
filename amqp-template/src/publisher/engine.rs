//! The publisher's decisions: which send is written where, and what its outcome is. This does no I/O, and is given the
//! time.
//!
//! Sends are written in the order they came, always on the last channel. They move to another channel only when an
//! [unproven](super::accepted) send needs one to itself, or the last one is retired.

use std::{collections::VecDeque, task::Poll, time::Duration};

use amqp_core::{BrokerError, RetryPolicy};
use amqp_transport::Notice;
use tokio::time::Instant;

use super::{
    Entry,
    accepted::Accepted,
    channel_state::{ChannelId, ChannelState},
};
use crate::{Returned, error::Failure};

/// How soon a stalled queue looks for a channel again, and the least time between two searches for overdue sends.
const TICK: Duration = Duration::from_millis(5);
/// How long a channel may go without a confirm before sends stop waiting for it to empty.
const CONFIRM_WAIT: Duration = Duration::from_secs(1);

/// The open channels, as the engine sees them.
pub(super) trait Channels {
    /// Unless this is `Ready(Ok)`, nothing was written. After `Pending`, [`Engine::advance`] is to be called again.
    fn write(&mut self, id: ChannelId, entry: &Entry) -> Poll<Result<(), BrokerError>>;

    /// Whether a request's reply has yet to come back on it.
    fn awaits_replies(&self, id: ChannelId) -> bool;

    fn close(&mut self, id: ChannelId);
}

/// What the engine needs before it can write more. There is one at a time, and it is owed an [`Answer`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Request {
    OpenChannel,
    RoundTrip(ChannelId),
    /// Make sure of the delay ladder up to this level.
    RestoreLadder(u32),
}

pub(super) enum Answer {
    Opened(Result<ChannelId, BrokerError>),
    RoundTrip(ChannelId, Result<(), BrokerError>),
    Ladder(u32, Result<(), BrokerError>),
    /// The connection was lost on the way, so the request is to be made again.
    Interrupted,
}

/// Why the head of the queue is not written.
#[derive(Clone, Copy)]
enum Wait {
    ForAnswer,
    /// For a channel to have no unconfirmed sends left. It had this many at the start.
    ForConfirms {
        channel: ChannelId,
        unconfirmed: usize,
        until: Instant,
    },
    Until(Instant),
}

pub(super) struct Engine {
    retry: Option<RetryPolicy>,
    max_channels: usize,
    /// The sends that are not written yet, in order.
    queue: VecDeque<Box<Entry>>,
    /// The sends that wait for their retry, each with its time.
    retrying: Vec<(Instant, Box<Entry>)>,
    channels: Vec<ChannelState>,
    wait: Option<Wait>,
    accepted: Accepted,
    /// How many levels of the delay ladder are known to exist.
    ladder_levels: u32,
    /// The epoch of the connections that `accepted` and `ladder_levels` are true of.
    epoch: u64,
    /// The epoch in which the latest request was made.
    request_epoch: u64,
    /// No deadline or retry is due before this.
    next_due: Option<Instant>,
    finished: Vec<(Box<Entry>, Result<(), Failure>)>,
}

/// What comes in.
impl Engine {
    pub(super) fn new(retry: Option<RetryPolicy>, max_channels: usize) -> Self {
        Self {
            retry,
            max_channels,
            queue: VecDeque::new(),
            retrying: Vec::new(),
            channels: Vec::new(),
            wait: None,
            accepted: Accepted::default(),
            ladder_levels: 0,
            epoch: 0,
            request_epoch: 0,
            next_due: None,
            finished: Vec::new(),
        }
    }

    pub(super) fn submit(&mut self, entry: Box<Entry>) {
        self.due_by(entry.deadline);
        self.queue.push_back(entry);
    }

    /// After a reconnect or a deletion, what the broker had and accepted has to be seen again.
    pub(super) fn on_epoch(&mut self, epoch: u64) {
        if epoch != self.epoch {
            self.epoch = epoch;
            self.accepted = Accepted::default();
            self.ladder_levels = 0;
            self.channels.iter_mut().for_each(|channel| channel.is_proof_stale = true);
        }
    }

    pub(super) fn on_notice(&mut self, id: ChannelId, notice: Notice, now: Instant) {
        let Some(channel) = find(&mut self.channels, id) else { return };
        match notice {
            Notice::Returned(returned) => channel.on_return(Returned::decode(*returned)),
            Notice::Confirmed { numbers, ack: true } => {
                let acked = channel.on_confirm(numbers, &mut self.accepted);
                self.finished.extend(acked.map(|entry| (entry, Ok(()))));
            }
            Notice::Confirmed { numbers, ack: false } => {
                let nacked: Vec<_> = channel.on_confirm(numbers, &mut self.accepted).collect();
                for entry in nacked {
                    self.retry_or_fail(entry, Failure::Nacked, now);
                }
            }
        }
    }

    pub(super) fn on_closed(&mut self, id: ChannelId, cause: &BrokerError, now: Instant) {
        let Some(channel) = find(&mut self.channels, id) else { return };
        let aftermath = channel.on_closed(cause, &mut self.accepted);
        for entry in aftermath.unknown {
            self.retry_or_fail(entry, Failure::Unknown(cause.clone()), now);
        }
        for entry in aftermath.refused {
            self.fail(entry, Failure::Stopped(cause.clone()));
        }
        for entry in aftermath.discarded.into_iter().rev() {
            self.queue.push_front(entry);
        }
    }

    /// Has a channel take no more sends.
    pub(super) fn retire(&mut self, id: ChannelId) {
        if let Some(channel) = find(&mut self.channels, id) {
            channel.is_retired = true;
        }
    }

    pub(super) fn on_answer(&mut self, answer: Answer, now: Instant) {
        self.wait = None;
        match answer {
            Answer::Opened(Ok(id)) => self.channels.push(ChannelState::new(id)),
            Answer::Opened(Err(cause)) if cause.is_transient() => self.wait = Some(Wait::Until(now + TICK)),
            Answer::Opened(Err(cause)) => self.fail_queued(|_| true, |_| cause.clone()),
            Answer::RoundTrip(id, Ok(())) => {
                if let Some(channel) = find(&mut self.channels, id) {
                    channel.on_round_trip(&mut self.accepted);
                }
            }
            Answer::RoundTrip(id, Err(_)) => self.retire(id),
            Answer::Ladder(_, Ok(())) if self.request_epoch != self.epoch => {}
            Answer::Ladder(level, Ok(())) => self.ladder_levels = level + 1,
            // In a ladder with a level missing they would come early.
            Answer::Ladder(level, Err(cause)) => {
                self.fail_queued(|entry| entry.ladder_level >= Some(level), |_| cause.clone());
            }
            Answer::Interrupted => {}
        }
    }

    /// Call this at [`Self::next_time`]. `obstacle` is why nothing can be written now, if so.
    pub(super) fn on_time(&mut self, now: Instant, obstacle: Option<&BrokerError>) {
        if self.next_due.is_none_or(|due| now < due) {
            return;
        }
        let rested: Vec<_> = self.retrying.extract_if(.., |(due, _)| *due <= now).collect();
        for (_, entry) in rested.into_iter().rev() {
            self.queue.push_front(entry);
        }

        let cause = |entry: &Entry| obstacle.cloned().unwrap_or_else(|| entry.timed_out());
        self.fail_queued(|entry| entry.deadline <= now, cause);
        let unconfirmed: Vec<_> = self.channels.iter_mut().flat_map(|channel| channel.take_overdue(now)).collect();
        for entry in unconfirmed {
            let failure = Failure::Unknown(cause(&entry));
            self.fail(entry, failure);
        }

        let written = self.channels.iter().filter_map(ChannelState::next_deadline);
        let queued = self.queue.iter().map(|entry| entry.deadline);
        let retries = self.retrying.iter().map(|(due, _)| *due);
        self.next_due = written.chain(queued).chain(retries).min().map(|due| due.max(now + TICK));
    }

    fn due_by(&mut self, time: Instant) {
        self.next_due = Some(self.next_due.map_or(time, |due| due.min(time)));
    }

    fn retry_or_fail(&mut self, mut entry: Box<Entry>, failure: Failure, now: Instant) {
        let is_shut_down = matches!(failure, Failure::Unknown(BrokerError::Closed));
        let may_retry = entry.returned.is_none() && entry.request.is_none() && !is_shut_down;
        let pause = self.retry.filter(|_| may_retry).and_then(|policy| policy.pauses().nth(entry.retries));
        match pause.map(|pause| now + pause) {
            Some(due) if due < entry.deadline => {
                entry.retries += 1;
                entry.may_have_arrived = true;
                self.retrying.push((due, entry));
                self.due_by(due);
            }
            _ => self.fail(entry, failure),
        }
    }

    fn fail_queued(&mut self, is_lost: impl Fn(&Entry) -> bool, cause: impl Fn(&Entry) -> BrokerError) {
        for entry in std::mem::take(&mut self.queue) {
            if is_lost(&entry) {
                let failure = Failure::Stopped(cause(&entry));
                self.fail(entry, failure);
            } else {
                self.queue.push_back(entry);
            }
        }
    }

    fn fail(&mut self, entry: Box<Entry>, failure: Failure) {
        self.finished.push((entry, Err(failure)));
    }
}

/// What goes out.
impl Engine {
    /// Writes as many sends as it may, and closes the channels that it no longer needs.
    pub(super) fn advance(&mut self, channels: &mut impl Channels, now: Instant) -> Option<Request> {
        self.close_idle_channels(channels);
        self.end_wait_if_over(now);
        while self.wait.is_none() {
            let entry = self.queue.front()?;
            if let Some(level) = entry.ladder_level.filter(|level| *level >= self.ladder_levels) {
                return self.ask(Request::RestoreLadder(level));
            }

            let is_proven = self.accepted.covers(entry);
            let channel = match self.channels.last_mut() {
                Some(last) if takes(last, is_proven, channels) => last,
                _ => match self.change_channel(channels, now) {
                    Some(request) => return self.ask(request),
                    None => continue,
                },
            };
            match channels.write(channel.id, entry) {
                Poll::Ready(Ok(())) => channel.on_written(self.queue.pop_front()?, is_proven),
                Poll::Ready(Err(cause)) if !cause.is_transient() => {
                    let entry = self.queue.pop_front()?;
                    self.fail(entry, Failure::Stopped(cause));
                }
                // The socket is full, or the channel has closed. What the broker discarded there has to go first.
                Poll::Ready(Err(_)) | Poll::Pending => return None,
            }
        }
        None
    }

    /// The sends that have their outcome. `Ok` is an ack, which a return may have preceded.
    pub(super) fn take_finished(&mut self) -> impl Iterator<Item = (Box<Entry>, Result<(), Failure>)> {
        self.finished.drain(..)
    }

    /// When to call [`Self::on_time`], and then [`Self::advance`].
    pub(super) fn next_time(&self) -> Option<Instant> {
        let end_of_wait = match self.wait {
            Some(Wait::ForConfirms { until, .. } | Wait::Until(until)) => Some(until),
            Some(Wait::ForAnswer) | None => None,
        };
        self.next_due.into_iter().chain(end_of_wait).min()
    }

    pub(super) fn has_unconfirmed(&self) -> bool {
        !self.channels.iter().all(ChannelState::is_empty)
    }

    /// Whether every send has its outcome.
    pub(super) fn is_done(&self) -> bool {
        self.queue.is_empty() && self.retrying.is_empty() && !self.has_unconfirmed()
    }

    fn ask(&mut self, request: Request) -> Option<Request> {
        self.wait = Some(Wait::ForAnswer);
        self.request_epoch = self.epoch;
        Some(request)
    }

    /// Takes one step toward a last channel that can take the head of the queue.
    fn change_channel(&mut self, channels: &impl Channels, now: Instant) -> Option<Request> {
        if let Some(last) = self.channels.last() {
            if !last.is_retired && last.has_unaccepted() {
                return Some(Request::RoundTrip(last.id));
            }
            // A quorum queue orders each channel's publishes by themselves, so only a confirm keeps the next channel's
            // behind them. One slow queue holds up the others once, and not at each change of channel.
            let has_slow_channel = self.channels.iter().any(|channel| channel.is_slow && !channel.is_empty());
            if !last.is_empty() && !has_slow_channel {
                let until = now + CONFIRM_WAIT;
                self.wait = Some(Wait::ForConfirms { channel: last.id, unconfirmed: last.unconfirmed(), until });
                return None;
            }
        }
        if let Some(spare) = self.channels.iter().position(|channel| takes(channel, false, channels)) {
            self.channels[spare..].rotate_left(1);
        } else if self.channels.len() < self.max_channels {
            return Some(Request::OpenChannel);
        } else {
            self.wait = Some(Wait::Until(now + TICK));
        }
        None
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

fn find(channels: &mut [ChannelState], id: ChannelId) -> Option<&mut ChannelState> {
    channels.iter_mut().find(|channel| channel.id == id)
}

/// Whether losing the channel would harm nobody.
fn is_idle(channel: &ChannelState, channels: &impl Channels) -> bool {
    channel.is_empty() && !channels.awaits_replies(channel.id)
}

fn takes(channel: &ChannelState, is_proven: bool, channels: &impl Channels) -> bool {
    !channel.is_retired && !channel.has_unproven() && (is_proven || is_idle(channel, channels))
}
