//! What the receives and scans of one template share: the messages that they hold, and the word to stop.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use amqp_core::BrokerError;
use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard, watch};

use super::Taken;

#[derive(Default)]
pub(crate) struct Unsettled {
    /// True once the template is closing. Each [`Task`] has a receiver.
    closing: watch::Sender<bool>,
    /// Messages that could be neither returned nor copied, oldest first.
    kept: Mutex<Vec<Arc<Taken>>>,
    scan_locks: Mutex<BTreeMap<String, Weak<AsyncMutex<()>>>>,
}

/// Held by a task that takes messages. A close waits for it, since the broker counts what a close returns.
pub(crate) struct Task(watch::Receiver<bool>);

impl Task {
    pub(crate) fn should_stop(&self) -> bool {
        *self.0.borrow()
    }
}

impl Unsettled {
    pub(crate) fn start_task(&self) -> Result<Task, BrokerError> {
        let task = Task(self.closing.subscribe());
        if task.should_stop() { Err(BrokerError::Closed) } else { Ok(task) }
    }

    /// Lets no more tasks start, and waits until those that run have settled their messages.
    pub(crate) async fn finish(&self) {
        self.closing.send_replace(true);
        self.closing.closed().await;
    }

    /// Two scans of one queue would each see only a part of it.
    pub(super) async fn lock_for_scan(&self, queue: &str) -> OwnedMutexGuard<()> {
        let lock = {
            let mut locks = self.scan_locks.lock();
            locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = locks.get(queue).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(queue.to_owned(), Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }

    pub(super) fn keep(&self, taken: Arc<Taken>) {
        self.kept.lock().push(taken);
    }

    /// Removes the oldest kept message that is `wanted`, and is still ours to settle.
    pub(crate) fn take_kept(&self, wanted: impl Fn(&Arc<Taken>) -> bool) -> Option<Taken> {
        let mut kept = self.kept.lock();
        kept.retain(|taken| taken.channel.is_open());
        let index = kept.iter().position(wanted)?;
        Some(Arc::unwrap_or_clone(kept.remove(index)))
    }
}
