//! lapin's thread sleeps in our socket, not in lapin, so whatever gives it work has to ring for it. A burst of frames
//! then costs one wake-up.

use std::{future::poll_fn, pin::pin};

use tokio::sync::Notify;

#[derive(Debug, Default)]
pub(super) struct Bell(Notify);

impl Bell {
    pub(super) fn ring(&self) {
        self.0.notify_one();
    }

    /// Returns at once if it has rung since the last call.
    pub(super) async fn rung(&self) {
        self.0.notified().await;
    }

    /// Runs a future of lapin's. One that queues a frame waits for its write, so this rings whenever it waits.
    pub(super) async fn attend<T>(&self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        poll_fn(|cx| {
            let poll = future.as_mut().poll(cx);
            if poll.is_pending() {
                self.ring();
            }
            poll
        })
        .await
    }
}
