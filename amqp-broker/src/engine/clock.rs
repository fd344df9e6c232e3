//! Two clocks with their timers: real time for sockets, and the broker's own, which a test can move ahead.

use std::collections::BTreeMap;
use std::time::Duration;

use super::exchange::Held;
use super::queue::QueueTimer;
use super::{ChannelId, ConnectionId, QueueId};

/// Microseconds since the engine started, or a span of them.
pub(crate) type Micros = u64;

pub(crate) const NEVER: Micros = Micros::MAX;

pub(crate) fn micros(duration: Duration) -> Micros {
    duration.as_micros().try_into().unwrap_or(NEVER)
}

pub(crate) fn from_millis(millis: u64) -> Micros {
    millis.saturating_mul(1000)
}

pub(crate) enum Timer {
    Queue(QueueId, QueueTimer),
    QueueExpiry(QueueId),
    DelayedMessage(Held),
    ConsumerTimeout(ChannelId),
}

pub(crate) enum RealTimer {
    Connection(ConnectionId),
    Confirms,
    Queue(QueueId, QueueTimer),
    /// Quorum queues have written what this channel sent them.
    Written(ChannelId),
    Cascade,
}

/// Orders timers by time, then by when they were set.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TimerKey(Micros, u64);

pub(crate) struct Timers<T> {
    pending: BTreeMap<TimerKey, T>,
    created: u64,
}

impl<T> Timers<T> {
    fn new() -> Self {
        Self { pending: BTreeMap::new(), created: 0 }
    }

    pub(crate) fn set(&mut self, at: Micros, timer: T) -> TimerKey {
        self.created += 1;
        let key = TimerKey(at, self.created);
        self.pending.insert(key, timer);
        key
    }

    pub(crate) fn cancel(&mut self, slot: &mut Option<TimerKey>) {
        if let Some(key) = slot.take() {
            self.pending.remove(&key);
        }
    }

    pub(crate) fn replace(&mut self, slot: &mut Option<TimerKey>, at: Micros, timer: T) {
        self.cancel(slot);
        *slot = Some(self.set(at, timer));
    }

    /// Makes the timer in `slot` fire no later than `at`. One that fires early finds nothing due and sets itself again.
    #[inline]
    pub(crate) fn hasten(&mut self, slot: &mut Option<TimerKey>, at: Micros, timer: impl FnOnce() -> T) {
        if at < slot.map_or(NEVER, |key| key.0) {
            self.replace(slot, at, timer());
        }
    }

    pub(crate) fn clear(&mut self) {
        self.pending.clear();
    }

    /// All of them with their times, earliest first.
    #[cfg(feature = "console")]
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Micros, &T)> {
        self.pending.iter().map(|(key, timer)| (key.0, timer))
    }

    pub(crate) fn next(&self) -> Option<Micros> {
        self.pending.first_key_value().map(|(key, _)| key.0)
    }

    /// The earliest timer that is due, with its time.
    pub(crate) fn pop_due(&mut self, now: Micros) -> Option<(Micros, T)> {
        let (key, timer) = self.pending.first_entry().filter(|entry| entry.key().0 <= now)?.remove_entry();
        Some((key.0, timer))
    }
}

pub(crate) struct Clock {
    epoch: Duration,
    pub(crate) real: Micros,
    pub(crate) advanced: Micros,
    /// The broker's time. While timers catch up it is that of the one firing, so that chained timers add up exactly.
    pub(crate) now: Micros,
    pub(crate) timers: Timers<Timer>,
    pub(crate) real_timers: Timers<RealTimer>,
}

impl Clock {
    pub(crate) fn new(epoch: Duration) -> Self {
        Self { epoch, real: 0, advanced: 0, now: 0, timers: Timers::new(), real_timers: Timers::new() }
    }

    /// The time that `now` will have reached when clients can next act.
    #[inline]
    pub(crate) fn horizon(&self) -> Micros {
        self.real + self.advanced
    }

    #[inline]
    pub(crate) fn after(&self, span: Micros) -> Micros {
        self.now.saturating_add(span)
    }

    pub(crate) fn unix_seconds(&self) -> u64 {
        self.unix_seconds_at(self.now)
    }

    pub(crate) fn unix_seconds_at(&self, time: Micros) -> u64 {
        self.wall_time_at(time).as_secs()
    }

    /// Since 1970.
    pub(crate) fn wall_time_at(&self, time: Micros) -> Duration {
        self.epoch + Duration::from_micros(time)
    }

    /// The broker's time at a Unix time; zero for one before its start.
    pub(crate) fn at_unix_seconds(&self, seconds: u64) -> Micros {
        micros(Duration::from_secs(seconds).saturating_sub(self.epoch))
    }
}
