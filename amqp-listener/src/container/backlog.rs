//! The messages that wait for a handler, and the rules of who may run: concurrency, keys, batches and the breaker.

use std::{
    collections::{HashMap, HashSet, VecDeque, hash_map::Entry},
    time::Duration,
};

use amqp_core::Clock;

use super::{breaker::Breaker, ledger::Ledger, limiter::Limiter, pause::Pause, retries::Retries, window::Pace};
use crate::{delivery::Job, listener::Plan};

pub(super) struct Backlog {
    ready: VecDeque<Job>,
    /// Each key that is ready or running, with the jobs that wait behind it.
    keys: HashMap<u64, VecDeque<Job>>,
    /// Jobs that have been held in crashes. Each goes first when it is the app's next, with no other job running.
    suspects: VecDeque<Job>,
    is_suspect_running: bool,
    batch: Option<(u16, Duration)>,
    /// Whether a job that ends its batch is among those that are ready.
    is_batch_ended: bool,
    clock: Clock,
    running: u16,
    /// The weight of the jobs that wait, or are set aside.
    pub(super) bytes: usize,
    pub(super) set_aside: usize,
    /// How many sessions keep handlers from starting for a moment.
    pub(super) holds: usize,
    pub(super) concurrency: u16,
    pub(super) dispatching: bool,
    /// No handler runs before the app's start has succeeded.
    pub(super) has_dispatched: bool,
    pub(super) breaker: Breaker,
    pub(super) limiter: Option<Limiter>,
    pub(super) retries: Retries,
    pub(super) pace: Pace,
}

/// Why nothing could be taken.
pub(super) enum Wait {
    ForChange,
    For(Pause),
}

impl Backlog {
    pub(super) fn new(plan: &Plan) -> Self {
        Self {
            ready: VecDeque::new(),
            keys: HashMap::new(),
            suspects: VecDeque::new(),
            is_suspect_running: false,
            batch: plan.batch,
            is_batch_ended: false,
            clock: plan.clock.clone(),
            running: 0,
            bytes: 0,
            set_aside: 0,
            holds: 0,
            concurrency: plan.concurrency,
            dispatching: false,
            has_dispatched: false,
            breaker: Breaker::new(plan.breaker),
            limiter: plan.rate.map(|rate| Limiter::new(rate.limit)),
            retries: Retries::default(),
            pace: Pace::default(),
        }
    }

    pub(super) fn push(&mut self, job: Job) {
        self.bytes += job.weight();
        if job.suspect.is_some() {
            let number = |job: &Job| job.suspect.as_ref().map(|suspect| suspect.number);
            let place = self.suspects.partition_point(|other| number(other) <= number(&job));
            return self.suspects.insert(place, job);
        }
        match job.key.map(|key| self.keys.entry(key)) {
            Some(Entry::Occupied(mut behind)) => behind.get_mut().push_back(job),
            Some(Entry::Vacant(key)) => {
                key.insert(VecDeque::new());
                self.make_ready(job);
            }
            None => self.make_ready(job),
        }
    }

    /// The broker's priorities cannot act on what it has already sent, so they are applied once more.
    fn make_ready(&mut self, job: Job) {
        self.is_batch_ended |= job.ends_batch;
        if job.priority == 0 {
            return self.ready.push_back(job);
        }
        let place = self.ready.partition_point(|other| other.priority >= job.priority);
        self.ready.insert(place, job);
    }

    /// Whether no job waits or runs. A job can outlast the settlement of its delivery.
    pub(super) fn is_idle(&self) -> bool {
        self.running == 0 && self.ready.is_empty() && self.suspects.is_empty()
    }

    /// Whether a handler that becomes free has nothing to take.
    pub(super) fn is_starved(&self) -> bool {
        self.ready.is_empty() && self.next_suspect().is_none()
    }

    /// The place of the suspect whose turn it is. One that cannot go back gets its turn even in a pause or a stop.
    pub(super) fn next_suspect(&self) -> Option<usize> {
        let mut suspects = self.suspects.iter().flat_map(|job| &job.suspect);
        if self.dispatching {
            return suspects.next()?.is_next().then_some(0);
        }
        suspects.position(|suspect| suspect.cannot_go_back && self.has_dispatched)
    }

    /// Whether a handler is free, and has nothing to take.
    pub(super) fn has_free_handler(&self) -> bool {
        let slots = if self.is_suspect_running || self.breaker.pause().is_some() { 1 } else { self.concurrency };
        self.dispatching && self.is_starved() && self.running < slots
    }

    /// Whether the breaker holds anything back. Once its pause is over, the next message to come is tried at once.
    pub(super) fn is_throttled(&self) -> bool {
        self.breaker.pause().is_some_and(|pause| !self.is_idle() || !pause.is_over(self.clock.now()))
    }

    /// How many more handler calls could start now.
    pub(super) fn openings(&self) -> usize {
        let calls = self.suspects.len() + self.ready.len().div_ceil(self.batch.map_or(1, |(size, _)| size.into()));
        calls.min(self.concurrency.saturating_sub(self.running).into())
    }

    /// Moves the jobs of one handler call into `jobs`. The caller then owes a [`Self::finish`].
    pub(super) fn take(&mut self, jobs: &mut Vec<Job>) -> Result<(), Wait> {
        let suspect = self.next_suspect();
        let count = self.next_call(suspect.is_some())?;
        if let Some(limiter) = &mut self.limiter {
            limiter.count(count, self.clock.now());
        }
        self.is_suspect_running = suspect.is_some();
        let taken = match suspect {
            Some(place) => self.suspects.drain(place..=place),
            None => self.ready.drain(..count),
        };
        jobs.extend(taken.inspect(|job| self.bytes -= job.weight()));
        self.is_batch_ended &= !self.ready.is_empty();
        self.running += 1;
        Ok(())
    }

    /// How many jobs a handler call would get now.
    fn next_call(&self, is_suspect_next: bool) -> Result<usize, Wait> {
        let count = self.next_call_at_any_rate(is_suspect_next)?;
        let pause = self.limiter.as_ref().and_then(|limiter| limiter.pause(self.clock.now()));
        pause.map_or(Ok(count), |pause| Err(Wait::For(pause)))
    }

    fn next_call_at_any_rate(&self, is_suspect_next: bool) -> Result<usize, Wait> {
        if self.holds > 0 || self.is_suspect_running || self.running >= self.concurrency {
            return Err(Wait::ForChange);
        }
        if is_suspect_next {
            return if self.running == 0 { Ok(1) } else { Err(Wait::ForChange) };
        }
        let first = self.ready.front().filter(|_| self.dispatching).ok_or(Wait::ForChange)?;
        let (count, pause) = match (self.breaker.pause(), self.batch) {
            (Some(_), _) if self.running > 0 => return Err(Wait::ForChange),
            (Some(pause), _) => (1, pause),
            (None, None) => return Ok(1),
            (None, Some((size, _))) if self.ready.len() >= size.into() => return Ok(size.into()),
            (None, Some(_)) if self.is_batch_ended => return Ok(self.ready.len()),
            (None, Some((_, wait))) => (self.ready.len(), Pause::new(first.ready_since, wait)),
        };
        if pause.is_over(self.clock.now()) { Ok(count) } else { Err(Wait::For(pause)) }
    }

    /// If no handler runs, and none can start before a pause is over: the whole length of the shortest such pause.
    pub(super) fn shortest_pause(&self) -> Option<Duration> {
        if usize::from(self.running) > self.retries.slots_held() {
            return None;
        }
        let mut pauses = Vec::from_iter(self.retries.pauses());
        match self.next_call(self.next_suspect().is_some()) {
            Ok(_) => return None,
            Err(Wait::For(pause)) => pauses.push(pause),
            Err(Wait::ForChange) => {}
        }
        let now = self.clock.now();
        if pauses.iter().any(|pause| pause.is_over(now)) {
            return None;
        }
        pauses.iter().map(|pause| pause.length).min()
    }

    /// How many deliveries of one channel wait for a handler or for a retry.
    pub(super) fn waiting_deliveries(&self, ledger: &Ledger) -> usize {
        let jobs = self.ready.iter().chain(&self.suspects).chain(self.keys.values().flatten());
        let receipts = jobs.map(|job| &job.receipt).chain(self.retries.receipts());
        // In ack mode none, a busy handler's message waits after its ack.
        let receipts = receipts.filter(|receipt| !receipt.is_settled());
        // The parts of a batch message share a tag.
        let tags = receipts.filter(|receipt| receipt.belongs_to(ledger)).map(|receipt| receipt.tag());
        tags.collect::<HashSet<_>>().len()
    }

    /// Returns whether that lets more than one call start.
    pub(super) fn finish(&mut self, keys: &[u64]) -> bool {
        self.running -= 1;
        keys.iter().for_each(|key| self.release(*key));
        std::mem::take(&mut self.is_suspect_running) || keys.len() > 1
    }

    fn release(&mut self, key: u64) {
        match self.keys.get_mut(&key).and_then(VecDeque::pop_front) {
            Some(mut next) => {
                // Waiting behind a key says nothing of how fast the handlers are.
                if self.batch.is_none() {
                    next.ready_since = self.clock.now();
                }
                self.make_ready(next);
            }
            None => drop(self.keys.remove(&key)),
        }
    }

    /// Takes out the waiting jobs of one channel, in the order of their deliveries.
    pub(super) fn withdraw(&mut self, ledger: &Ledger) -> Vec<Job> {
        let mut withdrawn = Vec::new();
        let mut sift = |jobs: &mut VecDeque<Job>| {
            let (gone, kept) = jobs.drain(..).partition::<VecDeque<_>, _>(|job| job.receipt.belongs_to(ledger));
            *jobs = kept;
            let keys: Vec<_> = gone.iter().filter_map(|job| job.key).collect();
            withdrawn.extend(gone);
            keys
        };
        self.keys.values_mut().for_each(|behind| drop(sift(behind)));
        sift(&mut self.suspects);
        sift(&mut self.ready).into_iter().for_each(|key| self.release(key));
        self.is_batch_ended = self.ready.iter().any(|job| job.ends_batch);
        self.bytes -= withdrawn.iter().map(Job::weight).sum::<usize>();
        withdrawn.sort_by_key(|job| job.receipt.tag());
        withdrawn
    }

    /// How long a job of one channel has waited for a free handler.
    pub(super) fn longest_wait(&self, ledger: &Ledger) -> Duration {
        // Those that wait for the rest of the app to start say nothing of the handlers.
        let waiting = self.ready.iter().filter(|job| self.dispatching && job.receipt.belongs_to(ledger));
        waiting.map(|job| job.ready_since).min().map_or(Duration::ZERO, |since| self.clock.now() - since)
    }
}
