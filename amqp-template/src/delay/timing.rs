//! Decides how much of a delay is spent in the ladder, whether a message that has left it is due, and how long a
//! refused one waits. This does no I/O, and is given the time.

use std::time::{Duration, SystemTime};

use amqp_core::Death;

use super::layout::{self, level_wait, top_level};

const SHORTEST_BACKOFF: Duration = Duration::from_millis(320);
const LONGEST_BACKOFF_FOR_ONE_QUEUE: Duration = Duration::from_millis(40_960);
/// Where a message may have several queues, each try repeats it in those that are not full.
pub(super) const LONGEST_BACKOFF: Duration = Duration::from_millis(655_360);

/// A message that leaves the ladder no earlier than this is held, unacked, until it is due.
pub(super) const LONGEST_HOLD: Duration = Duration::from_secs(2);
/// How long before its time a message is to reach the exit, so that a slow step does not make it late.
const HEAD_START: Duration = Duration::from_millis(250);
/// The levels below this are left out, which is up to 1.27 s.
const LOWEST_USED_LEVEL: u32 = 7;

/// Whether the sender's service holds a message for the end of its delay. That is more exact than the lowest levels,
/// each of which also costs the broker a write.
#[derive(Clone, Copy)]
pub(super) enum Hold {
    No,
    /// It holds many already, so each has to pass one level, which paces them.
    AfterOneLevel,
    Yes,
}

/// How many ticks of `delay` are spent in the ladder. With none, the message goes straight to the exit.
pub(super) fn ticks_in_ladder(delay: Duration, hold: Hold) -> u32 {
    let whole = layout::ticks(delay);
    let without_lowest = |ticks: u32| ticks >> LOWEST_USED_LEVEL << LOWEST_USED_LEVEL;
    let ahead = without_lowest(layout::ticks(delay.saturating_sub(HEAD_START)));
    // The head start is not worth more levels, as with 0b0111 in place of 0b1000.
    let coarse = std::cmp::min_by_key(ahead, without_lowest(whole), |ticks| ticks.count_ones());
    match hold {
        Hold::No => whole,
        Hold::AfterOneLevel if coarse == 0 => 1 << whole.ilog2(),
        Hold::AfterOneLevel | Hold::Yes => coarse,
    }
}

/// What `x-death` tells of a message's way down the ladder.
pub(super) struct Descent {
    /// When it left its last level, in the broker's whole seconds.
    left_at: Option<SystemTime>,
    /// A length limit has pushed it out of a level, or its levels are missing. Sent round at once, it would be back at once.
    pub(super) has_fallen_through: bool,
}

impl Descent {
    pub(super) fn new(deaths: &[Death], had_levels: bool) -> Self {
        Self {
            left_at: deaths.iter().filter_map(|death| death.time).max(),
            has_fallen_through: (had_levels && deaths.is_empty())
                || deaths.iter().any(|death| death.reason != "expired"),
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
pub(super) fn backoff(due: SystemTime, now: SystemTime, has_one_queue: bool) -> Duration {
    let longest = if has_one_queue { LONGEST_BACKOFF_FOR_ONE_QUEUE } else { LONGEST_BACKOFF };
    let overdue = now.duration_since(due).unwrap_or_default();
    level_wait(top_level(overdue.clamp(SHORTEST_BACKOFF, longest)))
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
        Descent::new(&Message::default().with_header("x-death", deaths).deaths(), true)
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
        assert!(!Descent::new(&[], false).has_fallen_through);
    }

    #[test]
    fn what_the_ladder_leaves_of_a_delay_can_be_held() {
        for delay in (1..20_000).chain([super::super::MAX_DELAY.as_millis() as u64]).map(Duration::from_millis) {
            let in_ladder = |hold| level_wait(0) * ticks_in_ladder(delay, hold);
            assert!((delay..delay + level_wait(0)).contains(&in_ladder(Hold::No)));
            assert!(delay.saturating_sub(in_ladder(Hold::Yes)) < LONGEST_HOLD, "{delay:?}");
            assert!(delay.saturating_sub(in_ladder(Hold::AfterOneLevel)) < LONGEST_HOLD, "{delay:?}");
            assert!(!in_ladder(Hold::AfterOneLevel).is_zero());
        }
        assert_eq!(ticks_in_ladder(Duration::from_secs(1), Hold::Yes), 0);
        assert_eq!(ticks_in_ladder(Duration::from_secs(5), Hold::Yes), 0b1_1000_0000);
        assert_eq!(ticks_in_ladder(Duration::from_millis(10_240), Hold::Yes), 1 << 10);
    }

    #[test]
    fn the_backoff_grows_with_the_lateness_up_to_a_cap() {
        let after = |overdue: u64| backoff(at(1000), at(1000 + overdue), true).as_millis();
        assert_eq!([0, 1_000, 10_000, 60_000, 86_400_000].map(after), [320, 640, 5_120, 40_960, 40_960]);
        assert_eq!(backoff(at(0), at(86_400_000), false), LONGEST_BACKOFF);
    }
}
