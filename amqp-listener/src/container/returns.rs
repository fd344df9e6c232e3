//! What to do about messages that have come back, or are to go back. It has no I/O, and is given the time.
//!
//! A quorum queue drops a message that is returned more often than its delivery limit, which we take to be 3. No
//! handler runs on a message that has been returned twice, and we give none back a second time: it is renewed. So there
//! is a return to spare if the process dies during a renewal.

use std::{collections::BTreeMap, time::Duration};

use amqp_core::wire::Incoming;
use amqp_template::History;
use amqp_transport::Settlement;
use tokio::time::Instant;

/// A message is parked at this many strikes. Each stands for two crashes.
pub(super) const MOST_STRIKES: u32 = 3;
/// Making way wipes out a return, so the culprit would never be found if it could do that without end.
const MOST_MADE_WAY: u32 = 4;

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// What becomes of a delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Arrival {
    Run,
    /// With no other handler of the listener running, so that a crash can be put down to it.
    RunAlone,
    /// The copy is to have this history.
    Renew(History),
    Park,
}

impl Arrival {
    /// `is_explained`: this listener has lost a channel, so a return need not mean a crash.
    /// `another_is_alone`: a message that is to run alone is held already.
    pub(super) fn judge(history: History, is_explained: bool, another_is_alone: impl FnOnce() -> bool) -> Self {
        let History { returns, strikes, made_way, .. } = history;
        match (returns, strikes) {
            (2.., _) if is_explained => Self::Renew(history),
            (2.., _) => Self::Renew(History { strikes: strikes.saturating_add(1), made_way: 0, ..history }),
            (_, 0) => Self::Run,
            (_, MOST_STRIKES..) => Self::Park,
            // If the other one crashed the process, this one would get a strike for it.
            (1, _) if made_way < MOST_MADE_WAY && another_is_alone() => {
                Self::Renew(History { made_way: made_way + 1, ..history })
            }
            _ => Self::RunAlone,
        }
    }
}

/// What becomes of a delivery that is to go back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Departure {
    AsItIs,
    Renew(History),
    DeadLetter,
}

impl Departure {
    /// `most_requeues` is the delivery limit that the app has declared together with a dead-letter exchange. Renewals
    /// would keep a handler that always requeues from ever reaching it.
    pub(super) fn judge(mut history: History, settlement: Settlement, most_requeues: Option<u32>) -> Self {
        if settlement == Settlement::Requeue {
            history.requeues = history.requeues.saturating_add(history.returns).saturating_add(1);
            if most_requeues.is_some_and(|most| history.requeues > most) {
                return Self::DeadLetter;
            }
            // Its handler has just run to its end.
            if std::mem::take(&mut history.strikes) > 0 {
                return Self::Renew(history);
            }
        }
        if history.returns > 0 { Self::Renew(history) } else { Self::AsItIs }
    }
}

/// A delivery that is to go back to its queue.
pub(super) struct Return {
    pub(super) tag: u64,
    pub(super) settlement: Settlement,
    /// Set if it has been returned or renewed before.
    pub(super) counted: Option<Incoming>,
    due: Instant,
}

/// The returns of one channel.
#[derive(Default)]
pub(super) struct Returns {
    /// The open deliveries that have been returned or renewed before.
    counted: BTreeMap<u64, Incoming>,
    pending: Vec<Return>,
    /// The first and the latest of a run of requeues.
    requeues: Option<(Instant, Instant)>,
}

impl Returns {
    pub(super) fn note_counted(&mut self, incoming: Incoming) {
        self.counted.insert(incoming.info.delivery_tag, incoming);
    }

    /// Takes over a delivery that is to go back, and says whether it has.
    pub(super) fn intercept(&mut self, tag: u64, settlement: Settlement, now: impl Fn() -> Instant) -> bool {
        let counted = self.counted.remove(&tag);
        let due = match settlement {
            Settlement::Ack | Settlement::Reject => return false,
            Settlement::HandBack => now(),
            Settlement::Requeue => now() + self.requeue_pause(now()),
        };
        self.pending.push(Return { tag, settlement, counted, due });
        true
    }

    /// The first requeue goes at once. The longer they keep coming, the longer each waits.
    fn requeue_pause(&mut self, now: Instant) -> Duration {
        let run = self.requeues.filter(|&(_, latest)| now - latest < 2 * LONGEST_PAUSE);
        let first = run.map_or(now, |(first, _)| first);
        self.requeues = Some((first, now));
        if run.is_some() { (2 * (now - first)).clamp(SHORTEST_PAUSE, LONGEST_PAUSE) } else { Duration::ZERO }
    }

    pub(super) fn pending_count(&self) -> usize {
        self.pending.len()
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.pending.iter().map(|pending| pending.due).min()
    }

    /// Those that are due by `time`, or all, in the order of their tags.
    pub(super) fn take_due(&mut self, time: Option<Instant>) -> Vec<Return> {
        let mut due = Vec::from_iter(self.pending.extract_if(.., |it| time.is_none_or(|time| it.due <= time)));
        due.sort_by_key(|it| it.tag);
        due
    }

    /// The channel is about to close under handlers that have not ended. Their deliveries go back too.
    pub(super) fn give_up_on_open(&mut self, now: Instant) {
        for tag in Vec::from_iter(self.counted.keys().copied()) {
            self.intercept(tag, Settlement::HandBack, || now);
        }
    }
}

#[cfg(test)]
mod tests {
    use amqp_template::LOWEST_LIMIT;

    use super::*;

    fn crashes_until_parked(another_is_alone: bool) -> u32 {
        let mut history = History::default();
        let mut crashes = 0;
        loop {
            match Arrival::judge(history, false, || another_is_alone) {
                Arrival::Run | Arrival::RunAlone => {
                    crashes += 1;
                    history.returns += 1;
                }
                Arrival::Renew(copy) => history = History { returns: 0, ..copy },
                Arrival::Park => return crashes,
            }
            assert!(history.returns < LOWEST_LIMIT && crashes < 100);
        }
    }

    #[test]
    fn a_message_that_crashes_every_process_is_parked_before_its_count_can_matter() {
        assert_eq!(crashes_until_parked(false), 6);
        assert_eq!(crashes_until_parked(true), 14);
    }

    #[test]
    fn neither_a_lost_channel_nor_a_neighbour_earns_a_strike() {
        let history = |returns| History { returns, strikes: 1, ..History::default() };
        assert_eq!(Arrival::judge(history(2), true, || false), Arrival::Renew(history(2)));
        let made_way = History { made_way: 1, ..history(1) };
        assert_eq!(Arrival::judge(history(1), false, || true), Arrival::Renew(made_way));
    }

    #[test]
    fn requeues_slow_down_while_they_keep_coming() {
        let mut returns = Returns::default();
        let mut now = Instant::now();
        let mut pauses = Vec::new();
        for _ in 0..7 {
            pauses.push(returns.requeue_pause(now).as_millis());
            now += Duration::from_millis(pauses[pauses.len() - 1] as u64);
        }
        assert_eq!(pauses, [0, 100, 200, 600, 1800, 2000, 2000]);
        assert_eq!(returns.requeue_pause(now + 2 * LONGEST_PAUSE), Duration::ZERO);
    }
}
