//! The circuit breaker: when everything fails, the fault is hardly the messages'.

use amqp_core::CircuitBreaker;
use tokio::time::Instant;

use super::pause::Pause;

pub(super) struct Breaker {
    policy: CircuitBreaker,
    failures_in_a_row: u32,
    /// While it is open: the current pause.
    open: Option<Pause>,
}

impl Breaker {
    pub(super) fn new(policy: CircuitBreaker) -> Self {
        Self { policy, failures_in_a_row: 0, open: None }
    }

    /// While it is open, the pause before the next trial.
    pub(super) fn pause(&self) -> Option<Pause> {
        self.open
    }

    /// Returns whether this closed it.
    pub(super) fn succeeded(&mut self) -> bool {
        self.failures_in_a_row = 0;
        self.open.take().is_some()
    }

    /// Returns whether this opened it.
    pub(super) fn failed(&mut self, now: Instant) -> bool {
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        let length = match self.open {
            // This call began before the pause did, so it was no trial.
            Some(pause) if !pause.is_over(now) => return false,
            Some(pause) => pause.length.saturating_mul(2).min(self.policy.max_pause),
            None if self.policy.failures > 0 && self.failures_in_a_row >= self.policy.failures => {
                self.policy.first_pause
            }
            None => return false,
        };
        self.open.replace(Pause::new(now, length)).is_none()
    }
}
