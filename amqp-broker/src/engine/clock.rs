//! Two clocks with their timers: real time for sockets, and the broker's own, which a test can move ahead.

use std::collections::BTreeMap;

use std::time::Duration;

use super::exchange::Held;
use super::queue::Entry;
use super::{ChannelId, ConnectionId, Engine, QueueId};

/// Microseconds since the engine started, or a span of them.
pub(super) type Micros = u64;

pub(super) const NEVER: Micros = Micros::MAX;

pub(super) fn micros(duration: Duration) -> Micros {
    duration.as_micros().try_into().unwrap_or(NEVER)
}

pub(super) fn from_millis(millis: u64) -> Micros {
    millis.saturating_mul(1000)
}

pub(super) enum Timer {
    HeadExpiry(QueueId),
    QueueExpiry(QueueId),
    DeadLetterRetry(QueueId),
    DelayedRetry(QueueId, Entry),
    DelayedMessage(Held),
    ConsumerTimeout(ChannelId),
}

pub(super) enum RealTimer {
    Connection(ConnectionId),
    Confirms,
}

/// Orders timers by time, then by when they were set.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TimerKey(Micros, u64);

pub(super) struct Timers<T> {
    pending: BTreeMap<TimerKey, T>,
    created: u64,
}

impl<T> Timers<T> {
    fn new() -> Self {
        Self { pending: BTreeMap::new(), created: 0 }
    }

    pub(super) fn set(&mut self, at: Micros, timer: T) -> TimerKey {
        self.created += 1;
        let key = TimerKey(at, self.created);
        self.pending.insert(key, timer);
        key
    }

    pub(super) fn cancel(&mut self, slot: &mut Option<TimerKey>) {
        if let Some(key) = slot.take() {
            self.pending.remove(&key);
        }
    }

    pub(super) fn replace(&mut self, slot: &mut Option<TimerKey>, at: Micros, timer: T) {
        self.cancel(slot);
        *slot = Some(self.set(at, timer));
    }

    /// Makes the timer in `slot` fire no later than `at`. One that fires early finds nothing due and sets itself again.
    #[inline]
    pub(super) fn hasten(&mut self, slot: &mut Option<TimerKey>, at: Micros, timer: impl FnOnce() -> T) {
        if at < slot.map_or(NEVER, |key| key.0) {
            self.replace(slot, at, timer());
        }
    }

    pub(super) fn clear(&mut self) {
        self.pending.clear();
    }

    fn next(&self) -> Option<Micros> {
        self.pending.first_key_value().map(|(key, _)| key.0)
    }

    fn pop_due(&mut self, now: Micros) -> Option<(TimerKey, T)> {
        self.pending.first_entry().filter(|entry| entry.key().0 <= now).map(|entry| entry.remove_entry())
    }
}

pub(super) struct Clock {
    epoch: Duration,
    pub(super) real: Micros,
    pub(super) advanced: Micros,
    /// The broker's time. While timers catch up it is that of the one firing, so that chained timers add up exactly.
    pub(super) now: Micros,
    pub(super) timers: Timers<Timer>,
    pub(super) real_timers: Timers<RealTimer>,
}

impl Clock {
    pub(super) fn new(epoch: Duration) -> Self {
        Self { epoch, real: 0, advanced: 0, now: 0, timers: Timers::new(), real_timers: Timers::new() }
    }

    /// The time that `now` will have reached when clients can next act.
    #[inline]
    pub(super) fn horizon(&self) -> Micros {
        self.real + self.advanced
    }

    #[inline]
    pub(super) fn after(&self, span: Micros) -> Micros {
        self.now.saturating_add(span)
    }

    pub(super) fn unix_seconds(&self) -> u64 {
        (self.epoch + Duration::from_micros(self.now)).as_secs()
    }
}

impl Engine {
    /// Tells the engine how long it has been running, and fires the timers that are due.
    pub(crate) fn set_time(&mut self, running: Duration) {
        self.clock.real = self.clock.real.max(micros(running));
        self.catch_up();
        while let Some((_, timer)) = self.clock.real_timers.pop_due(self.clock.real) {
            match timer {
                RealTimer::Connection(id) => self.on_connection_timer(id),
                RealTimer::Confirms => self.send_gathered_confirms(),
            }
        }
    }

    pub(crate) fn advance(&mut self, duration: Duration) {
        // Far short of NEVER, so that no sum of times overflows and what never expires stays.
        self.clock.advanced = self.clock.advanced.saturating_add(micros(duration)).min(NEVER / 4);
        self.catch_up();
    }

    /// The running time at which [`Self::set_time`] next has work to do.
    pub(crate) fn next_deadline(&self) -> Option<Duration> {
        let own = self.clock.timers.next().map(|at| at.saturating_sub(self.clock.advanced));
        own.into_iter().chain(self.clock.real_timers.next()).min().map(Duration::from_micros)
    }

    fn catch_up(&mut self) {
        while let Some((key, timer)) = self.clock.timers.pop_due(self.clock.horizon()) {
            self.clock.now = self.clock.now.max(key.0);
            match timer {
                Timer::HeadExpiry(queue) => self.on_head_expiry(queue),
                Timer::QueueExpiry(queue) => _ = self.remove_queue(queue),
                Timer::DeadLetterRetry(queue) => self.retry_dead_letters(queue),
                Timer::DelayedRetry(queue, entry) => self.on_retry_due(queue, entry),
                Timer::DelayedMessage(held) => self.on_delay_over(held),
                Timer::ConsumerTimeout(channel) => self.on_consumer_timeout(channel),
            }
            self.run_queues();
        }
        self.clock.now = self.clock.horizon();
    }
}
