//! The way from a channel and its consumers to their state in the machine.

use std::{
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll},
};

use crate::{
    BrokerError,
    driver::{Driver, State},
    machine::{CallId, ChannelKey, MessageChannel, Reply},
};

/// Keeps a channel's state in the machine, open or not, for as long as anything refers to it.
pub(crate) struct Lease {
    pub(crate) driver: Arc<Driver>,
    pub(crate) key: ChannelKey,
}

impl Lease {
    pub(crate) fn channel<'a>(&self, state: &'a mut State) -> MessageChannel<'a> {
        state.machine.channel(self.key).expect("a channel is released only by dropping its lease")
    }

    /// Runs `step`, and writes the frames that it has queued.
    pub(crate) fn write<T>(&self, step: impl FnOnce(&mut MessageChannel<'_>) -> T) -> T {
        self.driver.with(|state| {
            let result = step(&mut self.channel(state));
            state.write_now();
            result
        })
    }

    /// Runs `step`. If that is pending, the task is woken at the channel's next news.
    pub(crate) fn poll<T>(&self, cx: &Context<'_>, step: impl FnOnce(&mut MessageChannel<'_>) -> Poll<T>) -> Poll<T> {
        self.driver.with(|state| {
            let result = step(&mut self.channel(state));
            if result.is_pending() {
                state.waiters.wait_for_channel(self.key, cx.waker());
            }
            result
        })
    }

    /// Waits for the reply to a call that has been written. If this is dropped, the machine discards the reply.
    pub(crate) async fn reply(&self, call: CallId) -> Result<Reply, BrokerError> {
        let _abandon = Abandon { lease: self, call };
        self.driver.answer(poll_fn(|cx| self.poll(cx, |channel| channel.poll_reply(call)))).await
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.driver.with(|state| {
            state.machine.release(self.key);
            state.waiters.remove_channel(self.key);
        });
    }
}

/// Tells the machine that nobody waits for a call any more. That does nothing if the reply was taken.
struct Abandon<'a> {
    lease: &'a Lease,
    call: CallId,
}

impl Drop for Abandon<'_> {
    fn drop(&mut self) {
        self.lease.write(|channel| channel.abandon_call(self.call));
    }
}
