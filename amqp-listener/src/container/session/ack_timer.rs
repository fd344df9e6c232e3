//! When acks that do not fill a batch are written.

use std::{pin::Pin, time::Duration};

use tokio::time::{Instant, Sleep};

/// The least time between two writes of acks, where something may soon depend on them.
pub(super) const TIGHT: Duration = Duration::from_millis(2);
/// The same while the broker has credit to spare.
pub(super) const RELAXED: Duration = Duration::from_millis(10);
/// The same where they may leave the queue empty. RabbitMQ then delivers the next message some 200 µs later, so in a
/// steady flow they wait for that message.
pub(super) const BEFORE_EMPTYING: Duration = Duration::from_millis(25);

pub(super) struct AckTimer {
    last_write: Option<Instant>,
    alarm: Pin<Box<Sleep>>,
    is_set: bool,
}

impl AckTimer {
    pub(super) fn new() -> Self {
        Self { last_write: None, alarm: Box::pin(tokio::time::sleep(Duration::ZERO)), is_set: false }
    }

    /// Whether to write now. If not, it rings in time.
    pub(super) fn allows_write(&mut self, spacing: Duration) -> bool {
        let now = Instant::now();
        let Some(due) = self.last_write.map(|last| last + spacing).filter(|due| *due > now) else {
            self.last_write = Some(now);
            return true;
        };
        if !std::mem::replace(&mut self.is_set, true) || due < self.alarm.deadline() {
            self.alarm.as_mut().reset(due);
        }
        false
    }

    pub(super) async fn rung(&mut self) {
        if !self.is_set {
            return std::future::pending().await;
        }
        self.alarm.as_mut().await;
        self.is_set = false;
    }
}
