//! The circuit breaker: when everything fails, the fault is hardly the messages'.

use std::time::Duration;

use amqp_core::{CircuitBreaker, time::deadline};
use tokio::time::Instant;

pub(super) struct Breaker {
    policy: CircuitBreaker,
    failures_in_a_row: u32,
    /// While it is open: the current pause, and when that ends.
    open: Option<(Duration, Instant)>,
}

impl Breaker {
    pub(super) fn new(policy: CircuitBreaker) -> Self {
        Self { policy, failures_in_a_row: 0, open: None }
    }

    /// While it is open, when the next trial may start.
    pub(super) fn next_trial(&self) -> Option<Instant> {
        self.open.map(|(_, until)| until)
    }

    /// Returns whether this closed it.
    pub(super) fn succeeded(&mut self) -> bool {
        self.failures_in_a_row = 0;
        self.open.take().is_some()
    }

    /// Returns whether this opened it.
    pub(super) fn failed(&mut self) -> bool {
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        let pause = match self.open {
            // This call began before the pause did, so it was no trial.
            Some((_, until)) if Instant::now() < until => return false,
            Some((pause, _)) => pause.saturating_mul(2).min(self.policy.max_pause),
            None if self.policy.failures > 0 && self.failures_in_a_row >= self.policy.failures => {
                self.policy.first_pause
            }
            None => return false,
        };
        self.open.replace((pause, deadline(pause))).is_none()
    }
}
