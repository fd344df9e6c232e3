//! The pause before an in-process retry, and the record by which a probe tells that pause from work.

use std::{collections::HashMap, sync::Arc, time::Duration};

use super::{Container, Phase, Receipt, busy, pause::Pause};
use crate::delivery::Job;

/// Whether a retry keeps one of the listener's concurrency slots while it waits.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Slot {
    Held,
    Released,
}

/// The retries that wait.
#[derive(Default)]
pub(super) struct Retries {
    waiting: HashMap<u64, Retry>,
    /// How many have begun to wait since the start. Each is filed under its number.
    pub(super) begun: u64,
}

struct Retry {
    pause: Pause,
    slot: Slot,
    receipts: Vec<Arc<Receipt>>,
}

impl Retries {
    pub(super) fn slots_held(&self) -> usize {
        self.waiting.values().filter(|retry| retry.slot == Slot::Held).count()
    }

    pub(super) fn pauses(&self) -> impl Iterator<Item = Pause> {
        self.waiting.values().map(|retry| retry.pause)
    }

    pub(super) fn receipts(&self) -> impl Iterator<Item = &Arc<Receipt>> {
        self.waiting.values().flat_map(|retry| &retry.receipts)
    }
}

/// Keeps a retry on record until it is dropped.
struct Recorded<'a> {
    container: &'a Container,
    number: u64,
}

impl<'a> Recorded<'a> {
    fn new(container: &'a Container, receipts: Vec<Arc<Receipt>>, pause: Pause, slot: Slot) -> Self {
        let retries = &mut container.backlog.lock().retries;
        retries.begun += 1;
        retries.waiting.insert(retries.begun, Retry { pause, slot, receipts });
        Self { container, number: retries.begun }
    }
}

impl Drop for Recorded<'_> {
    fn drop(&mut self) {
        self.container.backlog.lock().retries.waiting.remove(&self.number);
    }
}

impl Container {
    /// Pauses between two attempts. `false` if the listener is to stop, and the messages to go back instead.
    pub(super) async fn wait_to_retry(&self, jobs: &[Job], length: Duration, slot: Slot) -> bool {
        self.hold(&Vec::from_iter(jobs.iter().map(|job| job.receipt.clone())), length, slot).await
    }

    /// Keeps deliveries waiting. `false` if a pause or a stop of the listener has cut that short.
    pub(super) async fn hold(&self, receipts: &[Arc<Receipt>], length: Duration, slot: Slot) -> bool {
        // Even a timer of no length waits for the next millisecond.
        if length.is_zero() {
            tokio::task::coop::consume_budget().await;
            return *self.phase.borrow() == Phase::Running;
        }
        let clock = &self.plan.clock;
        let pause = Pause::new(clock.now(), length);
        // A probe reports no pause of a clock that cannot be advanced.
        let _recorded = clock.can_advance().then(|| Recorded::new(self, receipts.to_vec(), pause, slot));
        clock.timeout_at(pause.end, self.phase_when(|phase| phase != Phase::Running)).await.is_none()
    }

    /// Waits in the jobs' slot for their pause, and then for the rate limit. Those that have been held for too long
    /// are taken out. `false` if the listener is to stop.
    pub(super) async fn wait_to_run_again(&self, jobs: &mut Vec<Job>, pause: Duration) -> bool {
        if !self.wait_to_retry(jobs, pause, Slot::Held).await {
            return false;
        }
        busy::hand_back_long_held(jobs);
        jobs.is_empty() || self.wait_for_rate_limit(jobs).await
    }

    /// Books the jobs' turn, so that new messages cannot keep a retry waiting.
    async fn wait_for_rate_limit(&self, jobs: &[Job]) -> bool {
        let now = self.plan.clock.now();
        let pause = self.backlog.lock().limiter.as_mut().and_then(|limiter| {
            let pause = limiter.pause(now);
            limiter.count(jobs.len(), now);
            pause
        });
        match pause {
            Some(pause) => self.wait_to_retry(jobs, pause.end - now, Slot::Held).await,
            None => true,
        }
    }
}
