//! A wait on the listener's clock.

use std::time::Duration;

use amqp_core::time::LONGEST_WAIT;
use tokio::time::Instant;

/// The wait before a retry, before the breaker's next call, or for a batch to fill.
#[derive(Clone, Copy)]
pub(super) struct Pause {
    pub(super) length: Duration,
    pub(super) end: Instant,
}

impl Pause {
    pub(super) fn new(start: Instant, length: Duration) -> Self {
        Self { length, end: start + length.min(LONGEST_WAIT) }
    }

    pub(super) fn is_over(&self, now: Instant) -> bool {
        self.end <= now
    }
}
