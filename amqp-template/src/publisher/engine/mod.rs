//! The publisher's decisions: which send is written where, and what its outcome is. This does no I/O, and is given the
//! time.
//!
//! This file has the state and what comes in. [`writing`] has what goes out, and [`proving`] deals with the sends that
//! the broker might refuse.

mod proving;
mod writing;

use std::{collections::VecDeque, task::Poll, time::Duration};

use amqp_core::{BrokerError, RetryPolicy};
use amqp_transport::Notice;
use tokio::time::Instant;

use super::{
    Entry,
    accepted::Accepted,
    channel_state::{ChannelId, ChannelState},
    dry_run::Verdict,
    entry::due_before,
    link::{Link, Measure},
    samples::Sample,
};
use crate::{Returned, error::Failure};

/// How soon a stalled queue looks for a channel again, and the least time between two searches for overdue sends.
const TICK: Duration = Duration::from_millis(5);

/// The open channels, as the engine sees them.
pub(super) trait Channels {
    /// Unless this is `Ready(Ok)`, nothing was written. After `Pending`, [`Engine::advance`] is to be called again.
    fn write(&mut self, id: ChannelId, entry: &Entry) -> Poll<Result<(), BrokerError>>;

    /// Whether a request's reply has yet to come back on it.
    fn awaits_replies(&self, id: ChannelId) -> bool;

    fn close(&mut self, id: ChannelId);
}

/// A call to the broker. It is to be started before the engine advances again, and is owed an [`Answer`].
#[derive(Debug)]
pub(super) enum Request {
    OpenChannel,
    RoundTrip(Checkpoint),
    DryRun {
        samples: Vec<Sample>,
        max_channels: usize,
    },
    /// Make sure of the delay ladder up to this level.
    RestoreLadder(u32),
}

pub(super) enum Answer {
    Opened(Result<ChannelId, BrokerError>),
    RoundTrip(Checkpoint, Result<(), BrokerError>),
    DryRun(Vec<Verdict>),
    Ladder(u32, Result<(), BrokerError>),
    /// The connection was lost on the way, so the ladder is to be asked for again.
    LadderInterrupted,
}

/// The place of a round trip. Its answer shows that all before it has arrived, and that its channel has refused nothing.
#[derive(Clone, Copy, Debug)]
pub(super) struct Checkpoint {
    pub(super) channel: ChannelId,
    /// The number of the channel's last publish before it.
    published: u64,
    measure: Measure,
}

/// Why the head of the queue is not written.
#[derive(Clone, Copy)]
enum Wait {
    ForChannel,
    /// For a dry run that began in this epoch, when `last` was the highest number of a send.
    ForDryRun {
        epoch: u64,
        last: u64,
    },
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
    /// The delayed sends that wait for the ladder. A delay gives up a send's place, so the others go ahead.
    awaiting_ladder: VecDeque<Box<Entry>>,
    /// The sends that wait for their retry, each with its time.
    retrying: Vec<(Instant, Box<Entry>)>,
    channels: Vec<ChannelState>,
    wait: Option<Wait>,
    link: Link,
    accepted: Accepted,
    /// The broker has refused a real send since the last dry run, so more of its kind may wait.
    has_seen_refusal: bool,
    /// The broker has ended a connection over one channel too many, so none is opened for a dry run.
    is_short_of_channels: bool,
    /// How many levels of the delay ladder are known to exist.
    ladder_levels: u32,
    /// While the ladder is being restored, the epoch in which that began.
    ladder_epoch: Option<u64>,
    /// The epoch of the connections that `link`, `accepted` and `ladder_levels` are true of.
    epoch: u64,
    /// When the last send has to reach the broker, once a shutdown has begun.
    all_due: Option<Instant>,
    /// No deadline or retry is due before this.
    next_due: Option<Instant>,
    finished: Vec<(Box<Entry>, Result<(), Failure>)>,
}

impl Engine {
    pub(super) fn new(retry: Option<RetryPolicy>, max_channels: usize) -> Self {
        Self {
            retry,
            max_channels,
            queue: VecDeque::new(),
            awaiting_ladder: VecDeque::new(),
            retrying: Vec::new(),
            channels: Vec::new(),
            wait: None,
            link: Link::new(),
            accepted: Accepted::default(),
            has_seen_refusal: false,
            is_short_of_channels: false,
            ladder_levels: 0,
            ladder_epoch: None,
            epoch: 0,
            all_due: None,
            next_due: None,
            finished: Vec::new(),
        }
    }

    pub(super) fn submit(&mut self, entry: Box<Entry>) {
        self.due_by(entry.deadline);
        self.queue.push_back(entry);
    }

    /// The connection will be closed at `deadline`, so what cannot be confirmed by then is not to be written.
    pub(super) fn expect_close(&mut self, deadline: Instant, now: Instant) {
        self.all_due = Some(due_before(deadline, now));
    }

    /// After a reconnect or a deletion, what the broker had and accepted has to be seen again.
    pub(super) fn on_epoch(&mut self, epoch: u64) {
        if epoch != self.epoch {
            self.epoch = epoch;
            self.link.forget();
            self.accepted.forget();
            self.ladder_levels = 0;
            self.channels.iter_mut().for_each(|channel| channel.is_proof_stale = true);
        }
    }

    pub(super) fn on_notice(&mut self, id: ChannelId, notice: Notice, now: Instant) {
        let Some(channel) = find(&mut self.channels, id) else { return };
        channel.active_at = now;
        match notice {
            Notice::Returned(returned) => channel.on_return(Returned::decode(*returned)),
            Notice::Confirmed { numbers, ack: true } => {
                for entry in channel.on_confirm(numbers, &mut self.accepted) {
                    self.link.on_confirm(entry.position);
                    self.finished.push((entry, Ok(())));
                }
            }
            Notice::Confirmed { numbers, ack: false } => {
                let nacked: Vec<_> = channel.on_confirm(numbers, &mut self.accepted).collect();
                for entry in nacked {
                    self.link.on_confirm(entry.position);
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
            self.has_seen_refusal = true;
            self.fail(entry, Failure::Stopped(cause.clone()));
        }
        for entry in aftermath.discarded.into_iter().rev() {
            self.queue.push_front(entry);
        }
        self.refuse_oversized(cause);
    }

    /// Has a channel take no more sends.
    pub(super) fn retire(&mut self, id: ChannelId) {
        if let Some(channel) = find(&mut self.channels, id) {
            channel.is_retired = true;
        }
    }

    pub(super) fn on_answer(&mut self, answer: Answer, now: Instant) {
        match answer {
            Answer::Opened(opened) => self.on_opened(opened, now),
            Answer::RoundTrip(checkpoint, Ok(())) => {
                self.link.finish_measure(checkpoint.measure, now);
                if let Some(channel) = find(&mut self.channels, checkpoint.channel) {
                    channel.active_at = now;
                    channel.on_accepted(checkpoint.published, &mut self.accepted);
                }
            }
            Answer::RoundTrip(checkpoint, Err(_)) => {
                self.link.abandon_measure(checkpoint.measure);
                self.retire(checkpoint.channel);
            }
            Answer::DryRun(verdicts) => self.on_dry_run(verdicts),
            Answer::Ladder(level, restored) => self.on_ladder(level, restored),
            Answer::LadderInterrupted => self.end_ladder_wait(),
        }
    }

    fn on_opened(&mut self, opened: Result<ChannelId, BrokerError>, now: Instant) {
        self.wait = None;
        match opened {
            Ok(id) => self.channels.push(ChannelState::new(id, now)),
            Err(cause) if cause.is_transient() => self.wait = Some(Wait::Until(now + TICK)),
            Err(cause) => self.fail_queued(|_| true, |_| cause.clone()),
        }
    }

    fn on_ladder(&mut self, level: u32, restored: Result<(), BrokerError>) {
        let is_current = self.ladder_epoch == Some(self.epoch);
        self.end_ladder_wait();
        match restored {
            Ok(()) if is_current => self.ladder_levels = level + 1,
            Ok(()) => {}
            // In a ladder with a level missing they would come early.
            Err(cause) => self.fail_queued(|entry| entry.ladder_level >= Some(level), |_| cause.clone()),
        }
    }

    fn end_ladder_wait(&mut self) {
        self.ladder_epoch = None;
        while let Some(entry) = self.awaiting_ladder.pop_back() {
            self.queue.push_front(entry);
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
        let queued = self.queue.iter().chain(&self.awaiting_ladder).map(|entry| entry.deadline);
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

    /// Fails those of the unwritten sends that are lost.
    fn fail_queued(&mut self, is_lost: impl Fn(&Entry) -> bool, cause: impl Fn(&Entry) -> BrokerError) {
        for queue in [&mut self.awaiting_ladder, &mut self.queue] {
            for entry in std::mem::take(queue) {
                if is_lost(&entry) {
                    let failure = Failure::Stopped(cause(&entry));
                    self.finished.push((entry, Err(failure)));
                } else {
                    queue.push_back(entry);
                }
            }
        }
    }

    fn fail(&mut self, entry: Box<Entry>, failure: Failure) {
        self.finished.push((entry, Err(failure)));
    }
}

/// What the task asks.
impl Engine {
    /// The sends that have their outcome. `Ok` is an ack, which a return may have preceded.
    pub(super) fn take_finished(&mut self) -> impl Iterator<Item = (Box<Entry>, Result<(), Failure>)> {
        self.finished.drain(..)
    }

    /// When to call [`Self::on_time`], and then [`Self::advance`].
    pub(super) fn next_time(&self) -> Option<Instant> {
        let end_of_wait = match self.wait {
            Some(Wait::ForConfirms { until, .. } | Wait::Until(until)) => Some(until),
            Some(Wait::ForChannel | Wait::ForDryRun { .. }) | None => None,
        };
        self.next_due.into_iter().chain(end_of_wait).min()
    }

    /// The number of the next send to write.
    pub(super) fn next_number(&self) -> Option<u64> {
        self.queue.front().map(|entry| entry.number)
    }

    /// How many bytes may be on their way to the broker.
    pub(super) fn capacity(&self) -> u64 {
        self.link.capacity()
    }

    pub(super) fn has_unconfirmed(&self) -> bool {
        !self.channels.iter().all(ChannelState::is_empty)
    }

    /// Whether every send has its outcome.
    pub(super) fn is_done(&self) -> bool {
        self.queue.is_empty() && self.awaiting_ladder.is_empty() && self.retrying.is_empty() && !self.has_unconfirmed()
    }
}

fn find(channels: &mut [ChannelState], id: ChannelId) -> Option<&mut ChannelState> {
    channels.iter_mut().find(|channel| channel.id == id)
}

/// Whether losing the channel would harm nobody.
fn is_idle(channel: &ChannelState, channels: &impl Channels) -> bool {
    channel.is_empty() && !channels.awaits_replies(channel.id)
}
