//! The pipelined publisher: a bounded window of sends, one task that writes them in order, and an outcome for each.

mod accepted;
mod channel_state;
mod channels;
mod dry_run;
mod engine;
mod entry;
mod link;
mod look_ahead;
mod markers;
mod samples;
mod task;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use amqp_core::{BrokerError, RetryPolicy, connection::Connections};
pub(crate) use entry::Entry;
pub(crate) use look_ahead::LookAhead;
use tokio::{
    sync::{RwLock, Semaphore, mpsc, oneshot},
    time::Instant,
};

use crate::{delay::Ladder, error::Failure, rpc::Replies};

/// What the publisher's task is told. It takes these in order.
enum Command {
    Send(Box<Entry>),
    /// Answer once every send so far has its outcome.
    Flush(oneshot::Sender<()>),
    /// Answer with the link's capacity once every send so far is written or has failed.
    UntilWritten(oneshot::Sender<u64>),
    ExpectClose(Instant),
    RefuseNewSends,
}

pub(crate) struct Publisher {
    connections: Connections,
    inbox: mpsc::UnboundedSender<Command>,
    /// One permit is one byte. A small message costs its share of the count limit, so one semaphore bounds both.
    window: Arc<Semaphore>,
    window_size: u32,
    least_cost: u32,
    /// Each send that waits for room holds this for reading, so that a flush can take its place behind them.
    waiting: RwLock<()>,
}

impl Publisher {
    /// With `replies`, each channel also consumes direct replies for the requests that it carries.
    pub(crate) fn spawn(ladder: Arc<Ladder>, replies: Option<Arc<Replies>>) -> Self {
        let retry = ladder.connections.config().template.retry;
        Self::spawn_with(ladder, replies, retry)
    }

    /// For a caller that has its own way to repeat a send.
    pub(crate) fn spawn_without_retry(ladder: Arc<Ladder>) -> Self {
        Self::spawn_with(ladder, None, None)
    }

    fn spawn_with(ladder: Arc<Ladder>, replies: Option<Arc<Replies>>, retry: Option<RetryPolicy>) -> Self {
        let connections = ladder.connections.clone();
        let settings = &connections.config().template;
        let window_size = settings.max_pending_bytes.clamp(1, Semaphore::MAX_PERMITS.min(u32::MAX as usize));
        let least_cost = (window_size / settings.max_pending.max(1)).max(1) as u32;
        let (inbox, entries) = mpsc::unbounded_channel();
        tokio::spawn(task::Task::new(ladder, entries, replies, retry));
        let window = Arc::new(Semaphore::new(window_size));
        Self { connections, inbox, window, window_size: window_size as u32, least_cost, waiting: RwLock::default() }
    }

    /// Returns once the send has its place in the order, or has failed for want of one.
    pub(crate) async fn submit(&self, mut entry: Box<Entry>) {
        let cost = u32::try_from(entry.publication.size()).unwrap_or(u32::MAX).clamp(self.least_cost, self.window_size);
        entry.permit = self.window.clone().try_acquire_many_owned(cost).ok();
        if entry.permit.is_some() {
            return self.hand_over(entry);
        }
        let room = async { (self.waiting.read().await, self.window.clone().acquire_many_owned(cost).await) };
        if let Ok((_waiting, Ok(permit))) = Box::pin(tokio::time::timeout_at(entry.deadline, room)).await {
            entry.permit = Some(permit);
            return self.hand_over(entry);
        }
        let cause = self.connections.publishing().obstacle().unwrap_or_else(|| entry.timed_out());
        entry.finish(Err(Failure::Stopped(cause)), Instant::now());
    }

    fn hand_over(&self, entry: Box<Entry>) {
        if let Err(mpsc::error::SendError(Command::Send(entry))) = self.inbox.send(Command::Send(entry)) {
            entry.finish(Err(Failure::Stopped(BrokerError::Closed)), Instant::now());
        }
    }

    /// Waits until every send that was submitted has its outcome. New ones do not wait for it.
    pub(crate) async fn flush(&self) {
        drop(self.waiting.write().await);
        let (caller, flushed) = oneshot::channel();
        self.tell(Command::Flush(caller));
        let _ = flushed.await;
    }

    /// From now on, writes only what can be confirmed by `deadline`.
    pub(crate) fn expect_close(&self, deadline: Instant) {
        self.tell(Command::ExpectClose(deadline));
    }

    /// Has every later send fail as not sent.
    pub(crate) fn refuse_new_sends(&self) {
        self.tell(Command::RefuseNewSends);
    }

    async fn until_written(&self) -> u64 {
        let (caller, written) = oneshot::channel();
        self.tell(Command::UntilWritten(caller));
        written.await.unwrap_or_default()
    }

    /// If the task has gone with its runtime, the command is dropped, which wakes whoever waits for it.
    fn tell(&self, command: Command) {
        let _ = self.inbox.send(command);
    }
}
