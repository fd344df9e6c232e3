//! The channels that the admin's calls share, however many callers there are.

use amqp_transport::{Connection, TopologyChannel};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

const CHANNELS: usize = 2;

pub(crate) struct ChannelPool {
    slots: Semaphore,
    idle: Mutex<Vec<TopologyChannel>>,
}

/// A channel out of the pool. Unless it is put back, it closes, and the next caller opens another.
pub(super) struct Borrowed<'a> {
    pub(super) channel: TopologyChannel,
    _slot: Option<SemaphorePermit<'a>>,
}

impl Default for ChannelPool {
    fn default() -> Self {
        Self { slots: Semaphore::new(CHANNELS), idle: Mutex::default() }
    }
}

impl ChannelPool {
    /// Waits until a channel is free.
    pub(super) async fn borrow(&self, connection: &Connection) -> Borrowed<'_> {
        let slot = self.slots.acquire().await.ok();
        let idle = self.idle.lock().pop();
        let channel = match idle {
            Some(channel) if channel.connection().is_open() => channel,
            _ => connection.topology_channel(),
        };
        Borrowed { channel, _slot: slot }
    }

    pub(super) fn put_back(&self, borrowed: Borrowed<'_>) {
        self.idle.lock().push(borrowed.channel);
    }
}
