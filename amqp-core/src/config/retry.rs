use std::{ops::RangeInclusive, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};

use super::later_waits::LaterWaits;

const DEFAULT_LATER_INTERVAL: Duration = Duration::from_mins(1);
/// Waits that grow can afford to start lower.
const DEFAULT_FIRST_WAIT: Duration = Duration::from_secs(10);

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
    /// The wait before the first of the later attempts, and before each if they do not grow.
    pub later_interval: Duration,
    /// The most that the waits in the broker add up to. With zero, only `later_attempts` counts.
    pub later_for: Duration,
    /// The factor by which each wait in the broker grows. Default: 2 with `later_for` or `later_max_interval`, else 1.
    pub later_multiplier: Option<f32>,
    /// The longest wait in the broker. Default: 15 minutes, unless the first is longer.
    pub later_max_interval: Option<Duration>,
    /// The share of a wait in the broker that may be added to it at random. Default: 0.2 if the waits grow, else 0.
    pub later_jitter: Option<f32>,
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
            later_interval: DEFAULT_LATER_INTERVAL,
            later_for: Duration::ZERO,
            later_multiplier: None,
            later_max_interval: None,
            later_jitter: None,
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

    /// Goes on trying through the broker for up to `total`. The waits start at 10 s and double up to 15 minutes, with
    /// jitter; [`later_backoff`](Self::later_backoff) changes that. Together with [`then_later`](Self::then_later),
    /// the retries end at whichever limit comes first.
    ///
    /// No clock is read: `total` stands for as many attempts as fit into it if each has its longest wait.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use amqp_core::RetryPolicy;
    /// let policy = RetryPolicy::attempts(3).then_later_for(Duration::from_hours(6));
    /// assert_eq!(policy.later_wait(1), Some(Duration::from_secs(10)..=Duration::from_secs(12)));
    /// assert_eq!(policy.later_wait(2), Some(Duration::from_secs(20)..=Duration::from_secs(24)));
    /// assert_eq!(policy.later_wait(31), None);
    /// ```
    #[must_use]
    pub const fn then_later_for(mut self, total: Duration) -> Self {
        let has_first_wait = self.later_attempts > 0
            || self.later_multiplier.is_some()
            || self.later_interval.as_nanos() != DEFAULT_LATER_INTERVAL.as_nanos();
        if !has_first_wait && !total.is_zero() {
            let is_short = total.as_nanos() < DEFAULT_FIRST_WAIT.as_nanos();
            self.later_interval = if is_short { total } else { DEFAULT_FIRST_WAIT };
        }
        Self { later_for: total, ..self }
    }

    /// Sets the first wait in the broker, the factor by which those waits grow, and the longest. With jitter too, no
    /// wait is under `first` or over `max`.
    #[must_use]
    pub const fn later_backoff(self, first: Duration, multiplier: f32, max: Duration) -> Self {
        Self { later_interval: first, later_multiplier: Some(multiplier), later_max_interval: Some(max), ..self }
    }

    /// Adds up to this share, from 0 to 1, to each wait in the broker, at random. Messages that failed together then
    /// do not come back together.
    #[must_use]
    pub const fn later_jitter(self, share: f32) -> Self {
        Self { later_jitter: Some(share), ..self }
    }

    /// The shortest and the longest wait before a retry through the broker, or `None` if the policy has no such retry.
    /// The first is `number` 1.
    pub fn later_wait(&self, number: u32) -> Option<RangeInclusive<Duration>> {
        LaterWaits::of(self).after(number.checked_sub(1)?)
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
