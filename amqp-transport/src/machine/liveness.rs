//! Whether the peer is alive. Only bytes count: a call may be slow for many reasons while the link is fine.

use std::time::{Duration, Instant};

/// The connection is looked after at least this often. RabbitMQ drops a client that has not read for 30 s.
const LONGEST_TICK: Duration = Duration::from_secs(5);

pub(super) struct Liveness {
    last_heard: Instant,
    last_write: Instant,
    /// Whether the last bytes that came left something incomplete.
    awaits_rest: bool,
    /// All the time that was spent waiting for such a rest. On a fast link it hardly grows, however busy that is.
    pub(super) transfer_time: Duration,
    /// The agreed heartbeat. Zero before the handshake has ended, and if neither side wants one.
    pub(super) heartbeat: Duration,
}

impl Liveness {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            last_heard: now,
            last_write: now,
            awaits_rest: false,
            transfer_time: Duration::ZERO,
            heartbeat: Duration::ZERO,
        }
    }

    pub(super) fn heard(&mut self, now: Instant, awaits_rest: bool) {
        if self.awaits_rest {
            self.transfer_time += self.silence(now);
        }
        self.awaits_rest = awaits_rest;
        self.last_heard = now;
    }

    pub(super) fn wrote(&mut self, now: Instant) {
        self.last_write = now;
    }

    pub(super) fn since_write(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.last_write)
    }

    pub(super) fn silence(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.last_heard)
    }

    pub(super) fn is_dead(&self, now: Instant) -> bool {
        !self.heartbeat.is_zero() && self.silence(now) >= self.heartbeat * 2
    }

    pub(super) fn next_tick(&self, now: Instant) -> Instant {
        if self.heartbeat.is_zero() {
            return now + LONGEST_TICK;
        }
        let regular = now + LONGEST_TICK.min(self.heartbeat / 2);
        regular.min(self.last_heard + self.heartbeat * 2)
    }
}
