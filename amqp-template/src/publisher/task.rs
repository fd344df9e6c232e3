//! The task that owns the publishing channels. It writes sends in the order they came, on the last of its lanes.

use std::{
    collections::VecDeque,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use amqp_core::{BrokerError, internal::Connections};
use futures::{FutureExt, future::BoxFuture};
use tokio::{
    sync::mpsc,
    time::{Instant, Sleep},
};

use super::{
    entry::Entry,
    gathering::Gathering,
    lane::{Fallout, Lane},
    trust::Trust,
};
use crate::{
    delay::{Ladder, level_of},
    error::Failure,
    rpc::Replies,
};

/// Each trial needs a lane with nothing pending, and slow confirms or replies keep lanes busy.
const MAX_LANES: usize = 64;
/// How soon a stalled queue looks for a lane again, and the least time between two searches for overdue sends.
const TICK: Duration = Duration::from_millis(5);
/// How long a lane may go without a confirm before sends stop waiting for it to empty.
const CONFIRM_PATIENCE: Duration = Duration::from_secs(1);

/// What the queue was waiting for.
enum Step {
    Opened(Box<Result<Lane, BrokerError>>),
    /// A barrier on the last lane passed, or not.
    Barrier(bool),
    /// The patience for this many pending sends of the last lane ran out.
    Confirms(usize),
    /// The delay ladder was made sure of up to this level, or not.
    Ladder(u32, Result<(), BrokerError>),
    Waited,
}

pub(super) struct Task {
    connections: Connections,
    replies: Option<Arc<Replies>>,
    inbox: mpsc::UnboundedReceiver<Box<Entry>>,
    inbox_closed: bool,
    queue: VecDeque<Box<Entry>>,
    /// Sends that wait for their retry, with its time.
    resting: Vec<(Instant, Box<Entry>)>,
    lanes: Vec<Lane>,
    step: Option<BoxFuture<'static, Step>>,
    /// Whether the step ends early once the last lane is empty.
    awaits_confirms: bool,
    gathering: Gathering,
    trust: Trust,
    trust_epoch: u64,
    ladder: Arc<Ladder>,
    /// How many of its levels were made sure of in this epoch.
    ladder_levels: u32,
    alarm: Pin<Box<Sleep>>,
    alarm_set: bool,
}

impl Task {
    pub(super) fn new(
        connections: Connections,
        ladder: Arc<Ladder>,
        inbox: mpsc::UnboundedReceiver<Box<Entry>>,
        replies: Option<Arc<Replies>>,
    ) -> Self {
        Self {
            connections,
            replies,
            inbox,
            inbox_closed: false,
            queue: VecDeque::new(),
            resting: Vec::new(),
            lanes: Vec::new(),
            step: None,
            awaits_confirms: false,
            gathering: Gathering::default(),
            trust: Trust::default(),
            trust_epoch: 0,
            ladder,
            ladder_levels: 0,
            alarm: Box::pin(tokio::time::sleep(Duration::ZERO)),
            alarm_set: false,
        }
    }

    /// Returns how many sends had arrived.
    fn take_inbox(&mut self, cx: &mut Context<'_>) -> usize {
        let mut entries = Vec::new();
        while !self.inbox_closed
            && let Poll::Ready(count) = self.inbox.poll_recv_many(cx, &mut entries, usize::MAX)
        {
            self.inbox_closed = count == 0;
        }
        if let Some(deadline) = entries.iter().map(|entry| entry.deadline).min() {
            self.wake_by(deadline);
        }
        let arrived = entries.len();
        self.queue.extend(entries);
        arrived
    }

    fn wake_by(&mut self, time: Instant) {
        if !self.alarm_set || time < self.alarm.deadline() {
            self.alarm.as_mut().reset(time);
            self.alarm_set = true;
        }
    }

    fn poll_lanes(&mut self, cx: &mut Context<'_>) {
        let mut fallout = Fallout::default();
        for lane in &mut self.lanes {
            lane.poll(cx, &mut self.trust, &mut fallout);
        }
        fallout.discarded.into_iter().rev().for_each(|entry| self.queue.push_front(entry));
        fallout.failed.into_iter().for_each(|(entry, failure)| self.retry_or_fail(entry, failure));
    }

    /// Keeps the last lane, and one spare for the next trial.
    fn close_idle_lanes(&mut self) {
        self.lanes.retain(|lane| lane.is_usable() || !lane.is_idle());
        let older = ..self.lanes.len().saturating_sub(2);
        self.lanes.extract_if(older, |lane| lane.is_idle()).for_each(drop);
    }

    fn retry_or_fail(&mut self, mut entry: Box<Entry>, failure: Failure) {
        let policy = self.connections.config().template.retry;
        let worth_it = entry.returned.is_none()
            && match &failure {
                Failure::Nacked => true,
                Failure::Unknown(cause) => *cause != BrokerError::Closed,
                _ => false,
            };
        let pause =
            policy.filter(|_| worth_it && entry.request.is_none()).and_then(|it| it.pauses().nth(entry.retries));
        match pause.map(amqp_core::internal::deadline).filter(|due| *due < entry.deadline) {
            Some(due) => {
                entry.retries += 1;
                entry.in_doubt |= matches!(failure, Failure::Unknown(_));
                self.resting.push((due, entry));
                self.wake_by(due);
            }
            None => entry.fail(failure),
        }
    }

    /// Returns whether the alarm rang.
    fn poll_alarm(&mut self, cx: &mut Context<'_>) -> bool {
        if !self.alarm_set || self.alarm.poll_unpin(cx).is_pending() {
            return false;
        }
        self.alarm_set = false;
        let (now, obstacle) = (Instant::now(), self.connections.publishing().obstacle());
        let rested: Vec<_> = self.resting.extract_if(.., |(due, _)| *due <= now).collect();
        rested.into_iter().rev().for_each(|(_, entry)| self.queue.push_front(entry));

        let (overdue, waiting) = self.queue.drain(..).partition::<VecDeque<_>, _>(|entry| entry.deadline <= now);
        self.queue = waiting;
        for entry in overdue {
            let cause = obstacle.clone().unwrap_or_else(|| entry.timed_out());
            entry.fail(Failure::Stopped(cause));
        }
        let in_lanes = self.lanes.iter_mut().filter_map(|lane| lane.expire(now, obstacle.as_ref()));
        let queued = self.queue.iter().map(|entry| entry.deadline);
        if let Some(next) = in_lanes.chain(queued).chain(self.resting.iter().map(|(due, _)| *due)).min() {
            self.wake_by(next.max(now + TICK));
        }
        true
    }

    /// Returns whether the step ended.
    fn poll_step(&mut self, cx: &mut Context<'_>) -> bool {
        let step = match self.step.as_mut().map(|step| step.poll_unpin(cx)) {
            Some(Poll::Ready(step)) => step,
            _ if self.awaits_confirms && self.lanes.last().is_none_or(Lane::is_empty) => Step::Waited,
            _ => return false,
        };
        (self.step, self.awaits_confirms) = (None, false);
        match step {
            Step::Opened(opened) => match *opened {
                Ok(lane) => self.lanes.push(lane),
                Err(cause) if cause.is_transient() => self.step = Some(tick()),
                Err(cause) => self.queue.drain(..).for_each(|entry| entry.fail(Failure::Stopped(cause.clone()))),
            },
            Step::Barrier(passed) => {
                if let Some(lane) = self.lanes.last_mut() {
                    lane.barrier_ended(passed, &mut self.trust);
                }
            }
            Step::Ladder(level, Ok(())) => self.ladder_levels = level + 1,
            Step::Ladder(_, Err(cause))
                if cause.is_transient() && self.connections.publishing().obstacle().is_some() => {}
            Step::Ladder(level, Err(cause)) => self.fail_delayed(level, &cause),
            Step::Confirms(pending) => {
                if let Some(lane) = self.lanes.last_mut() {
                    lane.is_slow = lane.pending() == pending;
                }
            }
            Step::Waited => {}
        }
        true
    }

    /// Publishes until the queue is empty, or returns what it has to wait for.
    fn publish_queue(&mut self) -> Option<BoxFuture<'static, Step>> {
        if std::mem::replace(&mut self.trust_epoch, self.connections.epoch()) != self.trust_epoch {
            (self.trust, self.ladder_levels) = (Trust::default(), 0);
        }
        // What waits here, rather than in the socket, can still be reported as not sent.
        if let Some(lane) = self.lanes.last().filter(|lane| lane.link.is_blocked()) {
            let link = lane.link.clone();
            return Some(async move { link.unblocked().await }.map(|()| Step::Waited).boxed());
        }
        while let Some(entry) = self.queue.pop_front() {
            if let Some(level) = level_of(entry.publication.exchange()).filter(|level| *level >= self.ladder_levels) {
                self.queue.push_front(entry);
                return Some(self.restore_ladder(level));
            }
            let trusted = self.trust.covers(&entry.publication);
            let entry = match self.lanes.last_mut().filter(|lane| lane.is_usable()) {
                Some(lane) if !lane.has_trial() && (trusted || lane.is_idle()) => match lane.publish(entry, !trusted) {
                    Ok(()) => continue,
                    Err((entry, cause)) if cause.is_transient() => entry,
                    Err((entry, cause)) => {
                        entry.fail(Failure::Stopped(cause));
                        continue;
                    }
                },
                _ => entry,
            };
            self.queue.push_front(entry);
            return Some(self.make_way());
        }
        None
    }

    /// A delayed send may have waited here while the broker lost its ladder.
    fn restore_ladder(&self, level: u32) -> BoxFuture<'static, Step> {
        let (ladder, connections) = (self.ladder.clone(), self.connections.clone());
        async move { Step::Ladder(level, ladder.restore(&connections, level).await) }.boxed()
    }

    /// In a ladder with a level missing they would come early.
    fn fail_delayed(&mut self, from_level: u32, cause: &BrokerError) {
        let needs_level = |entry: &Entry| level_of(entry.publication.exchange()) >= Some(from_level);
        let (delayed, others) = self.queue.drain(..).partition::<VecDeque<_>, _>(|entry| needs_level(entry));
        self.queue = others;
        delayed.into_iter().for_each(|entry| entry.fail(Failure::Stopped(cause.clone())));
    }

    /// Leaves some of a low `channel_max` to requests and transactions.
    fn max_lanes(&self) -> usize {
        let channel_max = self.connections.config().connection.channel_max;
        channel_max.map_or(MAX_LANES, |channels| (usize::from(channels) * 3).div_ceil(4).min(MAX_LANES))
    }

    /// Works toward a last lane that can take the head of the queue.
    fn make_way(&mut self) -> BoxFuture<'static, Step> {
        if let Some(lane) = self.lanes.last() {
            if lane.is_usable() && (lane.has_trial() || lane.has_unaccepted()) {
                return lane.barrier().map(Step::Barrier).boxed();
            }
            // What the broker discarded there goes first.
            if lane.is_dying() {
                return tick();
            }
            // A quorum queue orders each channel's publishes by themselves, so only a confirm keeps the next channel's
            // behind them. One slow queue holds up the others once, not at each change of lane.
            if !lane.is_empty() && !self.lanes.iter().any(|lane| lane.is_slow && !lane.is_empty()) {
                let pending = lane.pending();
                self.awaits_confirms = true;
                return tokio::time::sleep(CONFIRM_PATIENCE).map(move |()| Step::Confirms(pending)).boxed();
            }
        }
        if let Some(idle) = self.lanes.iter().position(|lane| lane.is_usable() && lane.is_idle()) {
            self.lanes[idle..].rotate_left(1);
            std::future::ready(Step::Waited).boxed()
        } else if self.lanes.len() < self.max_lanes() {
            Lane::open(self.connections.clone(), self.replies.clone()).map(|lane| Step::Opened(lane.into())).boxed()
        } else {
            tick()
        }
    }
}

fn tick() -> BoxFuture<'static, Step> {
    tokio::time::sleep(TICK).map(|()| Step::Waited).boxed()
}

impl Future for Task {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let arrived = self.take_inbox(cx);
        loop {
            if self.step.is_none() && !self.queue.is_empty() {
                self.step = self.publish_queue();
            }
            self.poll_lanes(cx);
            let moved = self.poll_alarm(cx) | self.poll_step(cx);
            // A barrier's result is for the last lane, so the lanes stay as they are until it is in.
            if self.step.is_none() {
                self.close_idle_lanes();
            }
            if !moved && (self.step.is_some() || self.queue.is_empty()) {
                break;
            }
        }
        if !self.gathering.goes_on(arrived, cx) {
            self.lanes.iter_mut().for_each(Lane::flush);
        }
        let drained = self.queue.is_empty() && self.resting.is_empty() && self.lanes.iter().all(Lane::is_empty);
        if self.inbox_closed && drained { Poll::Ready(()) } else { Poll::Pending }
    }
}
