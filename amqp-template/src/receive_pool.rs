//! The channels that receives share, however many callers there are.

use std::sync::Arc;

use amqp_core::BrokerError;
use amqp_transport::{Channel, Connection};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

const CHANNELS: usize = 2;

pub(crate) struct ReceivePool {
    slots: Semaphore,
    idle: Mutex<Vec<Arc<Channel>>>,
}

impl Default for ReceivePool {
    fn default() -> Self {
        Self { slots: Semaphore::new(CHANNELS), idle: Mutex::default() }
    }
}

impl ReceivePool {
    /// Runs `work` on a channel that nothing else uses meanwhile. After an error that channel is closed.
    pub(crate) async fn with_channel<F: Future<Output = Result<(), BrokerError>>>(
        &self,
        connection: &Connection,
        work: impl FnOnce(Arc<Channel>) -> F,
    ) -> Result<(), BrokerError> {
        let _slot = self.slots.acquire().await;
        let idle = self.idle.lock().pop();
        let channel = match idle {
            Some(channel) if channel.is_open() => channel,
            _ => Arc::new(connection.channel().await?),
        };
        work(channel.clone()).await?;
        self.idle.lock().push(channel);
        Ok(())
    }
}
