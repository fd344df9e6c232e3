//! A few channels that short calls share, however many callers there are.

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

const CHANNELS: usize = 2;

/// Lets two callers at a time have a channel each, and keeps the channels between calls.
#[derive(Debug)]
pub struct ChannelPool<C> {
    slots: Semaphore,
    idle: Mutex<Vec<C>>,
}

/// The right to use one channel. A channel that is not put back closes, and the next caller opens another.
#[derive(Debug)]
pub struct Slot<'a, C> {
    pool: &'a ChannelPool<C>,
    _permit: Option<SemaphorePermit<'a>>,
}

impl<C> Default for ChannelPool<C> {
    fn default() -> Self {
        Self { slots: Semaphore::new(CHANNELS), idle: Mutex::default() }
    }
}

impl<C> ChannelPool<C> {
    /// Waits for a slot, and gives an idle channel with it if there is one. That channel may have ended meanwhile.
    pub async fn take(&self) -> (Slot<'_, C>, Option<C>) {
        let slot = Slot { pool: self, _permit: self.slots.acquire().await.ok() };
        let idle = self.idle.lock().pop();
        (slot, idle)
    }
}

impl<C> Slot<'_, C> {
    /// Keeps `channel` for the next caller, and frees the slot.
    pub fn put_back(self, channel: C) {
        self.pool.idle.lock().push(channel);
    }
}
