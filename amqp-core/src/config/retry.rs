use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// How often, and how far apart, something that failed is tried again.
///
/// The default is 3 attempts, 100 ms and 400 ms apart.
///
/// ```
/// # use std::time::Duration;
/// # use amqp_core::RetryPolicy;
/// let patient = RetryPolicy::attempts(2).then_later(3, Duration::from_secs(30 * 60));
/// assert_eq!(patient.pauses().collect::<Vec<_>>(), [Duration::from_millis(100)]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct RetryPolicy {
    /// Attempts in this process, the first included.
    pub attempts: u32,
    /// The pause after the first attempt.
    pub initial_interval: Duration,
    /// The factor by which each further pause grows.
    pub multiplier: f32,
    /// The longest pause.
    pub max_interval: Duration,
    /// Further attempts, for which the message waits in the broker. For listeners only.
    pub later_attempts: u32,
    /// The wait before each of the later attempts.
    pub later_interval: Duration,
}

impl RetryPolicy {
    /// One attempt and no retry.
    pub const fn none() -> Self {
        Self::attempts(1)
    }

    /// `attempts` in all, with pauses that start at 100 ms and grow fourfold up to 10 s.
    pub const fn attempts(attempts: u32) -> Self {
        Self {
            attempts,
            initial_interval: Duration::from_millis(100),
            multiplier: 4.0,
            max_interval: Duration::from_secs(10),
            later_attempts: 0,
            later_interval: Duration::from_secs(60),
        }
    }

    /// Sets the first pause, the factor by which pauses grow, and the longest pause.
    #[must_use]
    pub const fn backoff(self, initial: Duration, multiplier: f32, max: Duration) -> Self {
        Self { initial_interval: initial, multiplier, max_interval: max, ..self }
    }

    /// Adds `times` attempts, `apart` from each other. The message waits in the broker and holds no prefetch slot.
    #[must_use]
    pub const fn then_later(self, times: u32, apart: Duration) -> Self {
        Self { later_attempts: times, later_interval: apart, ..self }
    }

    /// The pauses between the attempts in this process, in whole milliseconds: one fewer than `attempts`.
    pub fn pauses(&self) -> impl Iterator<Item = Duration> + Send + use<> {
        ExponentialBuilder::new()
            .with_min_delay(self.initial_interval)
            .with_factor(self.multiplier)
            .with_max_delay(self.max_interval)
            .with_max_times(self.attempts.saturating_sub(1) as usize)
            .build()
            // backon multiplies in `f32`, which makes 400 ms into 400.000006 ms.
            .map(|pause| Duration::from_millis((pause.as_secs_f64() * 1000.0).round() as u64))
    }
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self::attempts(3)
    }
}
