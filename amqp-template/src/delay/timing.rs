//! Decides whether a message that has left the ladder is due, and how long a refused one waits. This does no I/O, and
//! is given the time.

use std::time::{Duration, SystemTime};

use amqp_core::Death;

use super::layout::{level_wait, top_level};

const SHORTEST_BACKOFF: Duration = Duration::from_millis(320);
pub(super) const LONGEST_BACKOFF: Duration = Duration::from_millis(40_960);

/// What `x-death` tells of a message's way down the ladder.
pub(super) struct Descent {
    /// When it left its last level, in the broker's whole seconds.
    left_at: Option<SystemTime>,
    /// A length limit has pushed it out of a level, or its levels are missing. Sent round at once, it would be back at once.
    pub(super) has_fallen_through: bool,
}

impl Descent {
    pub(super) fn new(deaths: &[Death]) -> Self {
        Self {
            left_at: deaths.iter().filter_map(|death| death.time).max(),
            has_fallen_through: deaths.is_empty() || deaths.iter().any(|death| death.reason != "expired"),
        }
    }

    /// The time by our clock, unless the broker's is plainly ahead, as after a test's `advance`.
    pub(super) fn now(&self, ours: SystemTime) -> SystemTime {
        match self.left_at {
            // The broker has cut off up to a second.
            Some(left_at) if left_at > ours => left_at.checked_add(Duration::from_secs(1)).unwrap_or(left_at),
            _ => ours,
        }
    }
}

/// How long a message that was due at `due` waits before its next try. It is the wait of a single level.
pub(super) fn backoff(due: SystemTime, now: SystemTime) -> Duration {
    let overdue = now.duration_since(due).unwrap_or_default();
    level_wait(top_level(overdue.clamp(SHORTEST_BACKOFF, LONGEST_BACKOFF)))
}

#[cfg(test)]
mod tests {
    use amqp_core::{Message, Table, Value};

    use super::*;

    fn at(milliseconds: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(milliseconds)
    }

    fn descent(deaths: &[(&str, u64)]) -> Descent {
        let death = |&(reason, second): &(&str, u64)| {
            let fields = [("queue", "level".into()), ("reason", reason.into()), ("time", Value::Timestamp(second))];
            Value::Table(Table::from(fields))
        };
        let deaths: Vec<_> = deaths.iter().map(death).collect();
        Descent::new(&Message::default().with_header("x-death", deaths).deaths())
    }

    #[test]
    fn the_brokers_clock_counts_only_where_it_is_plainly_ahead() {
        let descent = descent(&[("expired", 100), ("expired", 90)]);
        assert_eq!(descent.now(at(100_001)), at(100_001));
        assert_eq!(descent.now(at(500_000)), at(500_000));
        assert_eq!(descent.now(at(7_000)), at(101_000));
    }

    #[test]
    fn a_message_has_fallen_through_unless_it_expired_in_each_level() {
        assert!(!descent(&[("expired", 1), ("expired", 1)]).has_fallen_through);
        assert!(descent(&[("expired", 1), ("maxlen", 1)]).has_fallen_through);
        assert!(descent(&[]).has_fallen_through);
    }

    #[test]
    fn the_backoff_grows_with_the_lateness_up_to_a_cap() {
        let after = |overdue: u64| backoff(at(1000), at(1000 + overdue)).as_millis();
        assert_eq!([0, 1_000, 10_000, 60_000, 86_400_000].map(after), [320, 640, 5_120, 40_960, 40_960]);
    }
}
