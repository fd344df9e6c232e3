//! The waits of retries through the broker. Each follows from its number alone, so any instance can work it out.

use std::{ops::RangeInclusive, time::Duration};

use super::RetryPolicy;

/// The broker holds a delayed message for no longer.
pub(super) const LONGEST_LATER_WAIT: Duration = Duration::from_hours(30 * 24);

const DEFAULT_MULTIPLIER: f32 = 2.0;
const DEFAULT_MAX_INTERVAL: Duration = Duration::from_mins(15);
const DEFAULT_JITTER: f32 = 0.2;

/// A policy's waits, with the defaults filled in. The `f64` times are in milliseconds.
pub(super) struct LaterWaits {
    most_retries: u32,
    total: f64,
    /// No wait is shorter.
    first: Duration,
    /// The first wait with all its jitter.
    longest_first: f64,
    multiplier: f64,
    cap: f64,
    /// The ratio of a wait with all its jitter to one with none.
    stretch: f64,
}

impl LaterWaits {
    pub(super) fn of(policy: &RetryPolicy) -> Self {
        let has_total = !policy.later_for.is_zero();
        let grows = has_total || policy.later_multiplier.is_some() || policy.later_max_interval.is_some();
        let (multiplier, jitter) = if grows { (DEFAULT_MULTIPLIER, DEFAULT_JITTER) } else { (1.0, 0.0) };
        let stretch = 1.0 + f64::from(policy.later_jitter.unwrap_or(jitter));
        let longest_first = (millis(policy.later_interval) * stretch).round();
        let default_cap = longest_first.clamp(millis(DEFAULT_MAX_INTERVAL), millis(LONGEST_LATER_WAIT));
        let cap = policy.later_max_interval.map_or(default_cap, millis);
        Self {
            most_retries: if has_total && policy.later_attempts == 0 { u32::MAX } else { policy.later_attempts },
            total: if has_total { millis(policy.later_for) } else { f64::INFINITY },
            first: policy.later_interval,
            longest_first: longest_first.max(1.0).min(cap),
            multiplier: policy.later_multiplier.unwrap_or(multiplier).into(),
            cap,
            stretch,
        }
    }

    /// The wait that follows `earlier` others, if one does.
    pub(super) fn after(&self, earlier: u32) -> Option<RangeInclusive<Duration>> {
        let left = self.total - self.longest_sum(earlier.into()).round();
        if earlier >= self.most_retries || left < millis(self.first) {
            return None;
        }
        let grown = self.longest_first * self.multiplier.powf(earlier.into());
        let longest = grown.min(self.cap).min(left);
        let duration = |millis: f64| Duration::from_millis(millis.round() as u64).max(self.first);
        Some(duration(longest / self.stretch)..=duration(longest))
    }

    /// The most that the first `count` waits add up to. It has no loop, since the count comes from a message's header.
    fn longest_sum(&self, count: f64) -> f64 {
        if self.multiplier <= 1.0 {
            return self.longest_first * count;
        }
        let under_cap = (self.cap / self.longest_first).log(self.multiplier).ceil().min(count);
        let geometric = self.longest_first * (self.multiplier.powf(under_cap) - 1.0) / (self.multiplier - 1.0);
        geometric + self.cap * (count - under_cap)
    }
}

fn millis(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e6
}
