//! [`Control`], by lapin's public API.
//!
//! lapin does not say what a dropped future leaves behind. So each request that changes a channel's or the
//! connection's state runs to its end in a task, and the caller waits for that task.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use futures::{FutureExt, future::BoxFuture};
use lapin::ErrorKind;
use tokio::runtime::Handle;

use super::{Answer, Control, ControlChannel, topology};
use crate::{BrokerError, QueueCounts, TopologyCall, driver::Driver};

const REPLY_SUCCESS: u16 = 200;

#[derive(Clone)]
pub(super) struct Tasks {
    pub(super) executor: Handle,
    pub(super) driver: Arc<Driver>,
}

impl Tasks {
    pub(super) fn run<T: Send + 'static>(
        &self,
        request: impl Future<Output = lapin::Result<T>> + Send + 'static,
    ) -> Answer<T> {
        let driver = self.driver.clone();
        let task = self.executor.spawn(async move {
            tokio::select! {
                biased;
                result = request => result.map_err(broker_error),
                reason = driver.ended() => Err(reason),
            }
        });
        async { task.await.unwrap_or_else(|panic| Err(BrokerError::Disconnected(panic.to_string()))) }.boxed()
    }
}

pub(crate) struct LapinControl {
    pub(super) connection: Arc<lapin::Connection>,
    pub(super) tasks: Tasks,
}

impl LapinControl {
    pub(crate) fn frame_max(&self) -> usize {
        self.connection.configuration().frame_max() as usize
    }

    /// A channel that is the caller's to use and to close.
    pub(crate) fn raw_channel(&self) -> Answer<lapin::Channel> {
        let connection = self.connection.clone();
        self.tasks.run(async move { connection.create_channel().await })
    }
}

impl Control for LapinControl {
    fn open_channel(&self) -> Answer<Box<dyn ControlChannel>> {
        let connection = self.connection.clone();
        let tasks = self.tasks.clone();
        let frame_max = self.frame_max();
        self.tasks.run(async move {
            let channel = connection.create_channel().await?;
            let channel = LapinChannel { channel, tasks, frame_max, is_closing: AtomicBool::new(false) };
            Ok(Box::new(channel) as Box<dyn ControlChannel>)
        })
    }

    fn update_secret(&self, secret: &str) -> Result<(), BrokerError> {
        const REST_OF_FRAME: usize = 64;
        if secret.len() + REST_OF_FRAME > self.frame_max() {
            return Err(BrokerError::Invalid(format!("the token is {} bytes, too many for a frame", secret.len())));
        }
        let connection = self.connection.clone();
        let secret = secret.into();
        drop(self.tasks.run(async move { connection.update_secret(secret, "the old one expires".into()).await }));
        Ok(())
    }

    fn close(&self) -> Answer<()> {
        let connection = self.connection.clone();
        self.tasks.run(async move { connection.close(REPLY_SUCCESS, "OK".into()).await })
    }
}

struct LapinChannel {
    channel: lapin::Channel,
    tasks: Tasks,
    frame_max: usize,
    is_closing: AtomicBool,
}

impl ControlChannel for LapinChannel {
    fn number(&self) -> u16 {
        self.channel.id()
    }

    fn is_open(&self) -> bool {
        self.channel.status().connected()
    }

    fn call<'a>(&'a self, call: TopologyCall<'a>) -> BoxFuture<'a, Result<QueueCounts, BrokerError>> {
        topology::call(&self.channel, call, self.frame_max).boxed()
    }

    fn close(&self) -> Answer<()> {
        self.is_closing.store(true, Ordering::Relaxed);
        let channel = self.channel.clone();
        self.tasks.run(async move { channel.close(REPLY_SUCCESS, "OK".into()).await })
    }
}

impl Drop for LapinChannel {
    fn drop(&mut self) {
        if self.is_open() && !self.is_closing.load(Ordering::Relaxed) {
            drop(self.close());
        }
    }
}

pub(super) fn broker_error(error: lapin::Error) -> BrokerError {
    match error.kind() {
        ErrorKind::ProtocolError(refusal) => {
            BrokerError::Refused { code: refusal.get_id(), text: refusal.get_message().to_string() }
        }
        ErrorKind::SerialisationError(_) => BrokerError::Invalid(error.to_string()),
        ErrorKind::ChannelsLimitReached => BrokerError::NoFreeChannel,
        ErrorKind::InvalidChannelState(..) => BrokerError::channel_closed(),
        ErrorKind::InvalidConnectionState(_) => BrokerError::Disconnected("the connection is closed".into()),
        _ => BrokerError::Disconnected(error.to_string()),
    }
}
