//! The messages that wait for a handler, and the rules of who may run: concurrency, keys, batches and the breaker.

use std::{
    collections::{HashMap, HashSet, VecDeque, hash_map::Entry},
    time::Duration,
};

use amqp_core::Clock;

use super::{breaker::Breaker, ledger::Ledger, pause::Pause, retries::Retries};
use crate::{delivery::Job, listener::Plan};

pub(super) struct Backlog {
    ready: VecDeque<Job>,
    /// Each key that is ready or running, with the jobs that wait behind it.
    keys: HashMap<u64, VecDeque<Job>>,
    batch: Option<(u16, Duration)>,
    clock: Clock,
    running: u16,
    /// The size of the waiting bodies.
    pub(super) bytes: usize,
    pub(super) concurrency: u16,
    pub(super) dispatching: bool,
    pub(super) breaker: Breaker,
    pub(super) retries: Retries,
    pub(super) work: Work,
}

/// Totals since the start.
#[derive(Clone, Copy, Default)]
pub(super) struct Work {
    pub(super) messages: u64,
    pub(super) time: Duration,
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
            batch: plan.batch,
            clock: plan.clock.clone(),
            running: 0,
            bytes: 0,
            concurrency: plan.concurrency,
            dispatching: false,
            breaker: Breaker::new(plan.breaker),
            retries: Retries::default(),
            work: Work::default(),
        }
    }

    pub(super) fn push(&mut self, job: Job) {
        self.bytes += job.message.body.len();
        match job.key.map(|key| self.keys.entry(key)) {
            Some(Entry::Occupied(mut behind)) => behind.get_mut().push_back(job),
            Some(Entry::Vacant(key)) => {
                key.insert(VecDeque::new());
                self.ready.push_back(job);
            }
            None => self.ready.push_back(job),
        }
    }

    /// Whether no job waits or runs. A job can outlast the settlement of its delivery.
    pub(super) fn is_idle(&self) -> bool {
        self.running == 0 && self.ready.is_empty()
    }

    /// Whether a handler that becomes free has nothing to take.
    pub(super) fn is_starved(&self) -> bool {
        self.ready.is_empty()
    }

    /// Whether the breaker holds anything back. Once its pause is over, the next message to come is tried at once.
    pub(super) fn is_throttled(&self) -> bool {
        self.breaker.pause().is_some_and(|pause| !self.is_idle() || !pause.is_over(self.clock.now()))
    }

    /// How many more handler calls could start now.
    pub(super) fn openings(&self) -> usize {
        let calls = self.ready.len().div_ceil(self.batch.map_or(1, |(size, _)| size.into()));
        calls.min(self.concurrency.saturating_sub(self.running).into())
    }

    /// Moves the jobs of one handler call into `jobs`. The caller then owes a [`Self::finish`].
    pub(super) fn take(&mut self, jobs: &mut Vec<Job>) -> Result<(), Wait> {
        let count = self.next_call()?;
        jobs.extend(self.ready.drain(..count).inspect(|job| self.bytes -= job.message.body.len()));
        self.running += 1;
        Ok(())
    }

    /// How many jobs a handler call would get now.
    fn next_call(&self) -> Result<usize, Wait> {
        let Some(first) = self.ready.front().filter(|_| self.dispatching && self.running < self.concurrency) else {
            return Err(Wait::ForChange);
        };
        let (count, pause) = match (self.breaker.pause(), self.batch) {
            (Some(_), _) if self.running > 0 => return Err(Wait::ForChange),
            (Some(pause), _) => (1, pause),
            (None, None) => return Ok(1),
            (None, Some((size, _))) if self.ready.len() >= size.into() => return Ok(size.into()),
            (None, Some((_, wait))) => (self.ready.len(), Pause::new(first.received, wait)),
        };
        if pause.is_over(self.clock.now()) { Ok(count) } else { Err(Wait::For(pause)) }
    }

    /// If no handler runs, and none can start before a pause is over: the whole length of the shortest such pause.
    pub(super) fn shortest_pause(&self) -> Option<Duration> {
        if usize::from(self.running) > self.retries.slots_held() {
            return None;
        }
        let mut pauses = Vec::from_iter(self.retries.pauses());
        match self.next_call() {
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
        let jobs = self.ready.iter().chain(self.keys.values().flatten());
        let receipts = jobs.map(|job| &job.receipt).chain(self.retries.receipts());
        // The parts of a batch message share a tag.
        let tags = receipts.filter(|receipt| receipt.belongs_to(ledger)).map(|receipt| receipt.tag());
        tags.collect::<HashSet<_>>().len()
    }

    pub(super) fn finish(&mut self, keys: impl Iterator<Item = u64>) {
        self.running -= 1;
        keys.for_each(|key| self.release(key));
    }

    fn release(&mut self, key: u64) {
        match self.keys.get_mut(&key).and_then(VecDeque::pop_front) {
            Some(next) => self.ready.push_back(next),
            None => drop(self.keys.remove(&key)),
        }
    }

    /// Takes out the waiting jobs of one channel.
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
        sift(&mut self.ready).into_iter().for_each(|key| self.release(key));
        self.bytes -= withdrawn.iter().map(|job| job.message.body.len()).sum::<usize>();
        withdrawn
    }

    pub(super) fn longest_wait(&self) -> Duration {
        let waiting = self.ready.iter().chain(self.keys.values().filter_map(VecDeque::front));
        waiting.map(|job| job.received).min().map_or(Duration::ZERO, |oldest| self.clock.now() - oldest)
    }
}
