//! A few channels that short calls share, however many callers there are.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, sleep_until},
};

const CHANNELS: usize = 2;
/// The calls on those channels count as stuck once none has started for this long.
const STUCK_AFTER: Duration = Duration::from_secs(1);
/// How many more channels there may be while they are.
const EXTRA_CHANNELS: usize = 14;

/// Lets two callers at a time have a channel each, and keeps the channels between calls. While both calls are stuck,
/// other callers get extra channels.
#[derive(Debug)]
pub struct ChannelPool<C> {
    slots: Semaphore,
    extra_slots: Semaphore,
    /// When one of `slots` was last taken.
    last_taken: Mutex<Instant>,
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
        Self {
            slots: Semaphore::new(CHANNELS),
            extra_slots: Semaphore::new(EXTRA_CHANNELS),
            last_taken: Mutex::new(Instant::now()),
            idle: Mutex::default(),
        }
    }
}

impl<C> ChannelPool<C> {
    /// Waits for a slot, and gives an idle channel with it if there is one. That channel may have ended meanwhile.
    pub async fn take(&self) -> (Slot<'_, C>, Option<C>) {
        let permit = tokio::select! {
            biased;
            permit = self.slots.acquire() => {
                *self.last_taken.lock() = Instant::now();
                permit.ok()
            }
            permit = self.extra_slot() => permit,
        };
        let idle = self.idle.lock().pop();
        (Slot { pool: self, _permit: permit }, idle)
    }

    async fn extra_slot(&self) -> Option<SemaphorePermit<'_>> {
        loop {
            let stuck_at = *self.last_taken.lock() + STUCK_AFTER;
            if stuck_at <= Instant::now() {
                return self.extra_slots.acquire().await.ok();
            }
            sleep_until(stuck_at).await;
        }
    }
}

impl<C> Slot<'_, C> {
    /// Keeps `channel` for the next caller, unless enough are kept, and frees the slot.
    pub fn put_back(self, channel: C) {
        let mut idle = self.pool.idle.lock();
        if idle.len() < CHANNELS {
            idle.push(channel);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_third_call_waits_for_two_busy_ones_but_not_for_two_stuck_ones() {
        let pool = ChannelPool::<()>::default();
        let _stuck = (pool.take().await, pool.take().await);
        assert!(pool.take().now_or_never().is_none());
        let _third = tokio::time::timeout(STUCK_AFTER * 30, pool.take()).await.expect("it still waits");
        assert!(pool.take().now_or_never().is_some());
    }
}
