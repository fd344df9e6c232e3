//! Copies and replies that cannot be sent for now. Each keeps its delivery, and holds up no other.

use std::time::Duration;

use amqp_core::time::Backoff;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Container, Receipt};

#[derive(Default)]
pub(super) struct Obstacles {
    /// How many deliveries are held up, and the latest reason.
    current: Mutex<(u32, String)>,
    /// Told when one has got through, since the others then may too.
    cleared: Notify,
}

impl Obstacles {
    pub(super) fn reason(&self) -> Option<String> {
        let (count, reason) = &*self.current.lock();
        (*count > 0).then(|| reason.clone())
    }

    /// The pause before another try. It grows with the number that wait, so that thousands do not flood the broker.
    pub(super) async fn pause(&self, backoff: &mut Backoff) {
        const TRIES_PER_PAUSE: u32 = 50;
        let pause: Duration = backoff.next_pause() * (1 + self.current.lock().0 / TRIES_PER_PAUSE);
        let _ = tokio::time::timeout(pause, self.cleared.notified()).await;
    }

    pub(super) fn note_cleared(&self) {
        self.cleared.notify_one();
    }
}

/// Keeps the listener from being ready until it is dropped.
pub(super) struct Obstacle<'a>(&'a Obstacles);

impl Drop for Obstacle<'_> {
    fn drop(&mut self) {
        self.0.current.lock().0 -= 1;
    }
}

/// Until it is dropped, a delivery does not count against the prefetch. It still counts against the byte budget.
pub(super) struct SetAside<'a> {
    container: &'a Container,
    receipt: &'a Receipt,
    bytes: usize,
}

impl Drop for SetAside<'_> {
    fn drop(&mut self) {
        self.receipt.inbox().count_set_aside(-1);
        let mut backlog = self.container.backlog.lock();
        backlog.bytes -= self.bytes;
        backlog.set_aside -= 1;
    }
}

impl Container {
    pub(super) fn note_obstacle(&self, reason: String) -> Obstacle<'_> {
        let mut current = self.obstacles.current.lock();
        if current.0 == 0 {
            tracing::error!(listener = self.plan.id, "{reason}; holding the delivery, and trying again with back-off");
        }
        *current = (current.0 + 1, reason);
        Obstacle(&self.obstacles)
    }

    pub(super) fn set_aside<'a>(&'a self, receipt: &'a Receipt, bytes: usize) -> SetAside<'a> {
        let mut backlog = self.backlog.lock();
        backlog.bytes += bytes;
        backlog.set_aside += 1;
        receipt.inbox().count_set_aside(1);
        SetAside { container: self, receipt, bytes }
    }
}
