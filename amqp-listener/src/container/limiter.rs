//! Spaces handler calls out to a rate limit. It has no I/O, and is given the time, so a test's clock moves it too.

use std::time::Duration;

use amqp_core::RateLimit;
use tokio::time::Instant;

use super::pause::Pause;

/// A call that is no later than this does not put the next one off. Timers are coarse, and would lower a high rate.
const TIMER_SLACK: Duration = Duration::from_millis(10);

pub(super) struct Limiter {
    limit: RateLimit,
    /// How far ahead of an even spacing a burst may run.
    head_start: Duration,
    /// The time that the latest call takes at the limit's rate. It ends where an even spacing would put the next.
    latest: Option<Pause>,
}

impl Limiter {
    pub(super) fn new(limit: RateLimit) -> Self {
        Self { limit, head_start: limit.time_for(limit.burst - 1), latest: None }
    }

    /// The pause before the next call, unless one may start now.
    pub(super) fn pause(&self, now: Instant) -> Option<Pause> {
        let latest = self.latest?;
        let left = latest.end.saturating_duration_since(now).saturating_sub(self.head_start);
        (!left.is_zero()).then(|| Pause { end: now + left, ..latest })
    }

    /// Counts a call that starts now, or else at the end of the pause.
    pub(super) fn count(&mut self, messages: usize, now: Instant) {
        let due = self.latest.map(|latest| latest.end).filter(|due| now <= *due + TIMER_SLACK);
        self.latest = Some(Pause::new(due.unwrap_or(now), self.time_for(messages)));
    }

    pub(super) fn time_for(&self, messages: usize) -> Duration {
        self.limit.time_for(u32::try_from(messages).unwrap_or(u32::MAX))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    /// Starts all that may start now, and says how many.
    fn start_all(limiter: &mut Limiter, now: Instant) -> u32 {
        let mut started = 0;
        while limiter.pause(now).is_none() {
            limiter.count(1, now);
            started += 1;
        }
        started
    }

    #[test]
    fn a_quiet_spell_saves_up_one_burst_at_most() {
        let mut limiter = Limiter::new(RateLimit::per_second(10).burst(3));
        let start = Instant::now();
        let started = [0, 99, 100, 350, 60_000].map(|time| start_all(&mut limiter, start + time * MS));
        assert_eq!(started, [3, 0, 1, 2, 3]);
    }

    #[test]
    fn coarse_timers_do_not_lower_a_high_rate() {
        let mut limiter = Limiter::new(RateLimit::per_second(50_000));
        let start = Instant::now();
        let started: u32 = (0..=500).map(|tick| start_all(&mut limiter, start + 2 * tick * MS)).sum();
        assert_eq!(started, 50_001);
    }
}
