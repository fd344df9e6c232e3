//! Deadlines, and the pauses of everything that is retried without limit.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// The longest that any setting may wait. It keeps a deadline from overflowing the clock.
pub const LONGEST_WAIT: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

/// Jittered pauses that double up to 5 s.
#[derive(Debug)]
pub struct Backoff(ExponentialBackoff);

impl Default for Backoff {
    fn default() -> Self {
        // Jitter adds up to as much again.
        let pauses = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE / 2);
        Self(pauses.with_jitter().without_max_times().build())
    }
}

impl Backoff {
    /// The length of the next pause.
    pub fn next_pause(&mut self) -> Duration {
        self.0.next().unwrap_or(LONGEST_PAUSE)
    }

    /// Sleeps for the next pause.
    pub async fn pause(&mut self) {
        tokio::time::sleep(self.next_pause()).await;
    }
}

/// `timeout` from now. `Duration::MAX`, which people use for "never", would overflow an `Instant`.
pub fn deadline(timeout: Duration) -> tokio::time::Instant {
    tokio::time::Instant::now() + timeout.min(LONGEST_WAIT)
}

/// Waits a moment if what has just ended was opened less than a second ago, so that a broker which drops every
/// client is not hammered. Anything older is reopened at once.
pub async fn pause_after_short_life(opened: tokio::time::Instant) {
    if opened.elapsed() < Duration::from_secs(1) {
        tokio::time::sleep(FIRST_PAUSE).await;
    }
}
