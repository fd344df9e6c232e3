//! One open connection, from its handshake to its end.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

use super::{
    Channel,
    dial::{CutOnDrop, Dialled, Purpose, dial},
    error::broker_error,
    socket::SocketState,
};
use crate::{Address, BrokerError, ConnectError, ConnectionSettings};

/// The calls of each [`Errand`] share this many channels.
const POOLED_CHANNELS: usize = 2;

/// What a pooled channel is wanted for. Each has slots of its own, since a receive may need a declaration to end.
#[derive(Clone, Copy)]
#[doc(hidden)]
pub enum Errand {
    Admin,
    Receive,
}

/// One generation of a supervised connection. Once it has ended it never comes back.
#[derive(Clone)]
#[doc(hidden)]
pub struct Link(Arc<Shared>);

struct Shared {
    dialled: Dialled,
    address: Address,
    watchdog: Watchdog,
    idle_channels: Mutex<Vec<Channel>>,
    pool_slots: [Semaphore; 2],
}

/// Puts the deadline on calls to the broker.
#[derive(Clone)]
pub(super) struct Watchdog {
    pub(super) socket: Arc<SocketState>,
    blocked: watch::Receiver<Option<String>>,
    timeout: Duration,
}

impl Watchdog {
    /// A broker that does not answer has lost the connection, unless it has said that it is blocking.
    pub(super) async fn call<T>(&self, call: impl Future<Output = lapin::Result<T>>) -> Result<T, BrokerError> {
        tokio::select! {
            biased;
            result = self.socket.bell.attend(call) => result.map_err(broker_error),
            reason = self.socket.ended() => Err(reason),
            () = tokio::time::sleep(self.timeout) => {
                if self.blocked.borrow().is_none() {
                    self.socket.cut(BrokerError::TimedOut(self.timeout));
                }
                Err(BrokerError::TimedOut(self.timeout))
            }
        }
    }
}

impl Link {
    pub(crate) async fn open(
        settings: &ConnectionSettings,
        address: &Address,
        purpose: Purpose,
    ) -> Result<Self, ConnectError> {
        let dialled = dial(settings, address, purpose).await?;
        let (report_blocked, blocked) = watch::channel(None);
        let watchdog = Watchdog { socket: dialled.socket.0.clone(), blocked, timeout: settings.rpc_timeout };
        let events = dialled.connection.events_listener();
        if !dialled.connection.status().connected() {
            watchdog.socket.cut(BrokerError::Disconnected("closed right after the handshake".into()));
        }
        // The socket may have a runtime of its own, and must not hold deliveries once this one has shut down.
        let socket = CutOnDrop(watchdog.socket.clone());
        tokio::spawn(follow_events(events, dialled.connection.status().clone(), socket, report_blocked));
        Ok(Self(Arc::new(Shared {
            dialled,
            address: address.clone(),
            watchdog,
            idle_channels: Mutex::default(),
            pool_slots: [(); 2].map(|()| Semaphore::new(POOLED_CHANNELS)),
        })))
    }

    pub fn address(&self) -> &Address {
        &self.0.address
    }

    pub fn is_open(&self) -> bool {
        self.0.watchdog.socket.ended.borrow().is_none() && self.0.dialled.connection.status().connected()
    }

    /// Waits for the end, and gives its reason.
    pub async fn ended(&self) -> BrokerError {
        self.0.watchdog.socket.ended().await
    }

    /// The broker's reason for blocking publishers, while it does.
    pub(crate) fn blocked(&self) -> watch::Receiver<Option<String>> {
        self.0.watchdog.blocked.clone()
    }

    pub fn is_blocked(&self) -> bool {
        self.0.watchdog.blocked.borrow().is_some() && self.is_open()
    }

    /// Waits until the broker takes publishes again, or the link ends.
    pub async fn unblocked(&self) {
        drop(self.blocked().wait_for(Option::is_none).await);
    }

    pub async fn channel(&self) -> Result<Channel, BrokerError> {
        let Shared { dialled: Dialled { connection, .. }, watchdog, .. } = &*self.0;
        let channel = watchdog.call(connection.create_channel()).await?;
        Ok(Channel::new(channel, watchdog.clone(), connection.configuration().frame_max()))
    }

    /// Runs `work` on a pooled channel, in a task of its own: a caller that gives up cancels only its wait.
    pub async fn with_channel<T, F>(
        &self,
        errand: Errand,
        work: impl FnOnce(Channel) -> F + Send + 'static,
    ) -> Result<T, BrokerError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, BrokerError>> + Send,
    {
        let link = self.clone();
        let task = tokio::spawn(async move {
            let _slot = link.0.pool_slots[errand as usize].acquire().await;
            let idle = link.0.idle_channels.lock().pop().filter(Channel::is_open);
            let channel = match idle {
                Some(channel) => channel,
                None => link.channel().await?,
            };
            let result = work(channel.clone()).await;
            if result.is_ok() && channel.is_open() {
                link.0.idle_channels.lock().push(channel);
            }
            result
        });
        task.await.unwrap_or(Err(BrokerError::Closed))
    }

    /// Says goodbye if the broker answers within `patience`, and ends the connection either way.
    pub(crate) async fn close(&self, patience: Duration) {
        if self.is_open() && !self.is_blocked() {
            let close = self.0.watchdog.socket.bell.attend(self.0.dialled.connection.close(200, "OK".into()));
            let _ = tokio::time::timeout(patience, close).await;
        }
        self.0.watchdog.socket.cut(BrokerError::Closed);
    }
}

async fn follow_events(
    events: impl futures::Stream<Item = lapin::Event>,
    status: lapin::ConnectionStatus,
    socket: CutOnDrop,
    blocked: watch::Sender<Option<String>>,
) {
    let mut events = std::pin::pin!(events.take_until(socket.0.ended()));
    while let Some(event) = events.next().await {
        match event {
            lapin::Event::ConnectionBlocked(reason) => drop(blocked.send_replace(Some(reason))),
            lapin::Event::ConnectionUnblocked => drop(blocked.send_replace(None)),
            lapin::Event::Error(error) if !status.connected() => socket.0.cut(broker_error(error)),
            _ => {}
        }
    }
    socket.0.cut(BrokerError::Disconnected("the connection is closed".into()));
}
