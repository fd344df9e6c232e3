//! The time as a value that a listener is given.

use std::{
    pin::pin,
    time::{Duration, SystemTime},
};

use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};

use crate::time::LONGEST_WAIT;

/// A clock goes no further ahead than this, so that no sum of times overflows an `Instant`.
const FURTHEST_AHEAD: Duration = LONGEST_WAIT.saturating_mul(1000);

/// The clock of a listener's retry pauses, circuit breaker, batch wait and handler time-out, and of the due time of a
/// delayed message.
///
/// The default is tokio's time. A test can give [one that it moves ahead](Self::ahead_by), as `#[rabbit_test]` does.
/// The time-outs of connections, sends, requests and a shutdown never use this clock.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// use std::{future::pending, time::Duration};
///
/// let (advance, advanced) = tokio::sync::watch::channel(Duration::ZERO);
/// let clock = amqp_core::Clock::ahead_by(advanced);
/// let deadline = clock.deadline(Duration::from_secs(3600));
///
/// advance.send_replace(Duration::from_secs(3600));
/// assert_eq!(clock.timeout_at(deadline, pending::<()>()).await, None);
/// # }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Clock {
    advanced: Option<watch::Receiver<Duration>>,
    /// A moment of tokio's time with its date, if the system's date is not to be read.
    start: Option<(Instant, SystemTime)>,
}

impl Clock {
    /// A clock that runs with tokio's time, and is ahead of it by the latest value of `advanced`. That value should
    /// only grow.
    pub fn ahead_by(advanced: watch::Receiver<Duration>) -> Self {
        Self { advanced: Some(advanced), start: None }
    }

    /// A clock whose date is `date` now, and then follows tokio's time, even a paused one.
    pub fn starting_at(date: SystemTime) -> Self {
        Self { advanced: None, start: Some((Instant::now(), date)) }
    }

    /// Whether it was made by [`ahead_by`](Self::ahead_by).
    #[inline]
    pub fn can_advance(&self) -> bool {
        self.advanced.is_some()
    }

    /// How far it is ahead of tokio's time.
    #[inline]
    pub fn advanced(&self) -> Duration {
        self.advanced.as_ref().map_or(Duration::ZERO, |advanced| FURTHEST_AHEAD.min(*advanced.borrow()))
    }

    /// Its time. Compare that only with other times of this clock: `Instant::elapsed` knows of no advance.
    #[inline]
    pub fn now(&self) -> Instant {
        Instant::now() + self.advanced()
    }

    /// Its date and time of day, which other processes can compare with theirs.
    pub fn wall_time(&self) -> SystemTime {
        let date = self.start.map_or_else(SystemTime::now, |(moment, date)| date + moment.elapsed());
        date + self.advanced()
    }

    /// Its time after `wait`, or after ten years if that is sooner.
    pub fn deadline(&self, wait: Duration) -> Instant {
        self.now() + wait.min(LONGEST_WAIT)
    }

    /// Runs `work` until this clock reaches `deadline`, and gives `None` if it has not ended by then. Cancelling this
    /// cancels `work`.
    pub async fn timeout_at<T>(&self, deadline: Instant, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        let Some(mut advanced) = self.advanced.clone() else {
            return timeout_at(deadline, work).await.ok();
        };
        loop {
            let real_deadline = deadline.checked_sub(self.advanced()).unwrap_or_else(Instant::now);
            tokio::select! {
                // `work` may use up the task's budget, so the advance is looked at first.
                biased;
                Ok(()) = advanced.changed() => {}
                ended = timeout_at(real_deadline, &mut work) => return ended.ok(),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures::FutureExt;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);
    const PATIENCE: Duration = Duration::from_secs(20);

    #[tokio::test]
    async fn real_time_ends_what_an_advance_left_even_if_nobody_can_advance_any_more() {
        let (advance, advanced) = watch::channel(Duration::ZERO);
        let clock = Clock::ahead_by(advanced);
        let deadline = clock.deadline(HOUR);
        let mut wait = pin!(clock.timeout_at(deadline, pending::<()>()));
        assert_eq!(wait.as_mut().now_or_never(), None);

        advance.send_replace(HOUR - Duration::from_millis(20));
        drop(advance);
        assert_eq!(tokio::time::timeout(PATIENCE, wait).await, Ok(None));
        assert!(clock.now() >= deadline);
    }

    #[tokio::test]
    async fn an_advance_ends_work_that_is_always_busy() {
        let (advance, advanced) = watch::channel(Duration::ZERO);
        let clock = Clock::ahead_by(advanced);
        let busy = async {
            advance.send_replace(HOUR);
            loop {
                tokio::task::coop::consume_budget().await;
            }
        };
        let wait = clock.timeout_at::<()>(clock.deadline(HOUR), busy);
        assert_eq!(tokio::time::timeout(PATIENCE, wait).await, Ok(None));
    }

    #[tokio::test]
    async fn the_longest_times_do_not_overflow() {
        let clock = Clock::ahead_by(watch::channel(Duration::MAX).1);
        assert_eq!(clock.timeout_at(clock.deadline(Duration::MAX), pending::<()>()).now_or_never(), None);
        assert_eq!(clock.timeout_at(Instant::now(), pending::<()>()).await, None);
    }
}
