//! The pipelined publisher: a bounded window of sends, one task that writes them in order, and an outcome for each.

mod accepted;
mod channel_state;
mod channels;
mod engine;
mod entry;
mod task;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use amqp_core::{BrokerError, connection::Connections};
pub(crate) use entry::Entry;
use tokio::{
    sync::{Semaphore, mpsc},
    time::Instant,
};

use crate::{delay::Ladder, error::Failure, rpc::Replies};

pub(crate) struct Publisher {
    connections: Connections,
    inbox: mpsc::UnboundedSender<Box<Entry>>,
    /// One permit is one byte. A small message costs its share of the count limit, so one semaphore bounds both.
    window: Arc<Semaphore>,
    window_size: u32,
    least_cost: u32,
}

impl Publisher {
    /// With `replies`, each channel also consumes direct replies for the requests that it carries.
    pub(crate) fn spawn(connections: Connections, ladder: Arc<Ladder>, replies: Option<Arc<Replies>>) -> Self {
        let settings = &connections.config().template;
        let window_size = settings.max_pending_bytes.clamp(1, Semaphore::MAX_PERMITS.min(u32::MAX as usize));
        let least_cost = (window_size / settings.max_pending.max(1)).max(1) as u32;
        let (inbox, entries) = mpsc::unbounded_channel();
        tokio::spawn(task::Task::new(connections.clone(), ladder, entries, replies));
        let window = Arc::new(Semaphore::new(window_size));
        Self { connections, inbox, window, window_size: window_size as u32, least_cost }
    }

    /// Returns once the send has its place in the order, or has failed for want of one.
    pub(crate) async fn submit(&self, mut entry: Box<Entry>) {
        let cost = u32::try_from(entry.publication.size()).unwrap_or(u32::MAX).clamp(self.least_cost, self.window_size);
        entry.permit = self.window.clone().try_acquire_many_owned(cost).ok();
        if entry.permit.is_none() {
            let wait = Box::pin(tokio::time::timeout_at(entry.deadline, self.window.clone().acquire_many_owned(cost)));
            entry.permit = wait.await.ok().and_then(Result::ok);
        }
        if entry.permit.is_none() {
            let cause = self.connections.publishing().obstacle().unwrap_or_else(|| entry.timed_out());
            entry.finish(Err(Failure::Stopped(cause)), Instant::now());
        } else if let Err(refused) = self.inbox.send(entry) {
            refused.0.finish(Err(Failure::Stopped(BrokerError::Closed)), Instant::now());
        }
    }

    /// Waits until every send that was submitted has its outcome. New ones wait behind it.
    pub(crate) async fn flush(&self) {
        drop(self.window.acquire_many(self.window_size).await);
    }
}
