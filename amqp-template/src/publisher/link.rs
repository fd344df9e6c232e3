//! How much may be on its way to the broker. This does no I/O, and is given the time.
//!
//! Sockets and proxies take megabytes at once, however slow the link behind them is. What they hold can no longer be
//! called back, so its outcome is unknown if its deadline passes. The publisher therefore writes only about a second
//! ahead, and measures the link by round trips behind its publishes. Confirms would not do for that: they also wait
//! for disks and replicas.

use std::time::Duration;

use tokio::time::Instant;

/// How much of the link's time may be written ahead, on top of a round trip.
const AHEAD: Duration = Duration::from_secs(1);
/// In bytes a second. On a fast link the first round trip multiplies it by up to 40.
const FIRST_RATE: f64 = 128.0 * 1024.0;
const LEAST_RATE: f64 = 4096.0;
/// A round trip counts as at least this long, since a slow link can pass one short burst at full speed.
const SHORTEST_MEASURE: Duration = Duration::from_millis(25);
/// A quicker round trip may have found the link half empty, so it can only raise the rate.
const SLOW_ROUND_TRIP: Duration = Duration::from_millis(400);
const LONGEST_ROUND_TRIP: Duration = Duration::from_secs(3);
/// Fewer bytes than this say nothing against the link, however long they take.
const LEAST_EVIDENCE: u64 = 8 * 1024;
/// A measure predicts the time of at most this many times its bytes.
const MOST_EXTRAPOLATION: u64 = 16;
/// A near deadline does not shrink what may be on its way below this.
const LEAST_ALLOWANCE: u64 = 64 * 1024;
/// A link that has not been measured for this long may have slowed down.
const RATE_LIFETIME: Duration = Duration::from_secs(10);
const MOST_UNMEASURED: u64 = 1024 * 1024;

/// Whether a send may be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Room {
    Free,
    /// Not before more has arrived.
    Full,
    /// It has waited for the link so long that its confirm would be late.
    TooLate,
}

/// The start of a round trip.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Measure {
    started: Instant,
    /// The bytes between these two positions were on their way.
    from: u64,
    to: u64,
}

/// One slow round trip may be a stall, such as an alarm. Only a second one, over other bytes, shows a slow link.
#[derive(Clone, Copy)]
enum Pace {
    Quick,
    SlowOnce { up_to: u64 },
    Slow { over_bytes: u64 },
}

/// A *position* is a count of the bytes that the publisher has written since its start.
pub(super) struct Link {
    written: u64,
    arrived: u64,
    /// The position of the latest round trip.
    measured: u64,
    /// In bytes a second.
    rate: f64,
    rate_expires: Option<Instant>,
    quickest_round_trip: Option<Duration>,
    pace: Pace,
    /// When a send last had to wait.
    full_at: Option<Instant>,
}

impl Link {
    pub(super) fn new() -> Self {
        Self {
            written: 0,
            arrived: 0,
            measured: 0,
            rate: FIRST_RATE,
            rate_expires: None,
            quickest_round_trip: None,
            pace: Pace::Quick,
            full_at: None,
        }
    }

    /// The next connection may take another way.
    pub(super) fn forget(&mut self) {
        *self = Self { written: self.written, arrived: self.written, measured: self.written, ..Self::new() };
    }

    /// How many bytes may be on their way when no deadline is near. One message may go beyond it.
    pub(super) fn capacity(&self) -> u64 {
        self.bytes_in(AHEAD + self.quickest_round_trip.unwrap_or_default())
    }

    /// Judges a send of `size` bytes that has waited since `started`, and should arrive by `due`.
    pub(super) fn room(&mut self, size: usize, started: Instant, due: Instant, now: Instant) -> Room {
        let on_the_way = self.written - self.arrived;
        if on_the_way == 0 && self.rate_expires.is_some_and(|expiry| expiry <= now) {
            self.rate = self.rate.min(FIRST_RATE);
            self.pace = Pace::Quick;
        }
        let time_left = due.saturating_duration_since(now);
        let allowance = self.bytes_in(time_left / 2).max(LEAST_ALLOWANCE).min(self.capacity());
        if on_the_way >= allowance {
            self.full_at = Some(now);
            return Room::Full;
        }
        let has_waited = self.full_at.is_some_and(|full_at| full_at >= started);
        if has_waited && self.time_needed(on_the_way + size as u64) >= time_left {
            return Room::TooLate;
        }
        Room::Free
    }

    /// Returns the position of the send's end.
    pub(super) fn on_written(&mut self, size: usize) -> u64 {
        self.written += size as u64;
        self.written
    }

    /// A confirm shows that all before its send has arrived too, which saves light traffic the round trips.
    pub(super) fn on_confirm(&mut self, position: u64) {
        // A round trip that is under way tells more, so the next send waits for that.
        if self.arrived >= self.measured {
            self.arrived = self.arrived.max(position);
        }
    }

    /// The bytes on their way that no round trip follows.
    pub(super) fn unmeasured(&self) -> u64 {
        self.written - self.arrived.max(self.measured)
    }

    /// Several round trips are under way at once, so that a full link never runs empty.
    pub(super) fn is_measure_due(&self) -> bool {
        self.unmeasured() >= MOST_UNMEASURED.min(self.capacity() / 4)
    }

    pub(super) fn start_measure(&mut self, now: Instant) -> Measure {
        self.measured = self.written;
        Measure { started: now, from: self.arrived, to: self.written }
    }

    /// No answer will come, so nothing is to wait for it.
    pub(super) fn abandon_measure(&mut self, measure: Measure) {
        self.arrived = self.arrived.max(measure.to);
    }

    pub(super) fn finish_measure(&mut self, measure: Measure, now: Instant) {
        self.arrived = self.arrived.max(measure.to);
        let took = now.saturating_duration_since(measure.started);
        self.quickest_round_trip = Some(self.quickest_round_trip.unwrap_or(LONGEST_ROUND_TRIP).min(took));

        self.rate_expires = Some(now + RATE_LIFETIME);

        let bytes = measure.to - measure.from;
        let rate = bytes as f64 / took.max(SHORTEST_MEASURE).as_secs_f64();
        if took < SLOW_ROUND_TRIP {
            self.rate = self.rate.max(rate);
            self.pace = Pace::Quick;
        } else if bytes >= LEAST_EVIDENCE {
            self.rate = rate.max(LEAST_RATE);
            self.pace = match self.pace {
                Pace::Quick => Pace::SlowOnce { up_to: measure.to },
                Pace::SlowOnce { up_to } if measure.from < up_to => self.pace,
                Pace::SlowOnce { .. } | Pace::Slow { .. } => Pace::Slow { over_bytes: bytes },
            };
        }
    }

    fn bytes_in(&self, time: Duration) -> u64 {
        (self.rate * time.as_secs_f64()) as u64
    }

    /// Zero unless the link is known to be slow.
    fn time_needed(&self, bytes: u64) -> Duration {
        let Pace::Slow { over_bytes } = self.pace else { return Duration::ZERO };
        Duration::from_secs_f64(bytes.min(over_bytes * MOST_EXTRAPOLATION) as f64 / self.rate)
    }
}
