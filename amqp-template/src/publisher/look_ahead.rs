//! Keeps a long run of sends only a little ahead of the link, so that none spends its time-out behind the others.

use tokio::time::Instant;

use super::Publisher;

/// The bytes to take up before the link's capacity is known, and on the slowest links.
const LEAST_PORTION: u64 = 32 * 1024;
/// About what a send takes on the wire besides its body.
const OVERHEAD: u64 = 128;

pub(crate) struct LookAhead<'a> {
    publisher: &'a Publisher,
    /// How many more bytes may be taken up before those so far have to be written.
    left: u64,
    /// When the wait began, if it has ended in an outage or an alarm.
    stalled_since: Option<Instant>,
}

impl<'a> LookAhead<'a> {
    pub(crate) fn new(publisher: &'a Publisher) -> Self {
        Self { publisher, left: LEAST_PORTION, stalled_since: None }
    }

    /// Waits until a send with a body of this size may be taken up. Returns when its time-out starts, if not now.
    ///
    /// Waiting for a link that moves is free. An outage counts, or each portion would wait it out anew.
    pub(crate) async fn take_up(&mut self, body_size: usize) -> Option<Instant> {
        if self.left == 0 {
            let since = self.stalled_since.unwrap_or_else(Instant::now);
            let capacity = self.publisher.until_written().await;
            self.left = LEAST_PORTION.max(capacity / 2);
            let is_stalled = self.publisher.connections.publishing().obstacle().is_some();
            self.stalled_since = is_stalled.then_some(since);
        }
        self.left = self.left.saturating_sub(body_size as u64 + OVERHEAD);
        self.stalled_since
    }
}
