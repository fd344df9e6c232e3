//! The value that keeps a broker running.

use std::io;
use std::net::SocketAddr;
use std::ops::Deref;
use std::thread::{self, JoinHandle};

use tokio::sync::{mpsc, oneshot, watch};

use crate::config::{Config, DEFAULT_VHOST};
use crate::server::{self, Command, Launch};
use crate::{BrokerBuilder, BrokerHandle};

/// A running broker. It has every method of [`BrokerHandle`].
///
/// It runs on a thread of its own. Dropping it closes its connections, ends that thread and frees the port.
#[derive(Debug)]
#[must_use = "the broker stops when this is dropped"]
pub struct Broker {
    handle: BrokerHandle,
    thread: Option<JoinHandle<()>>,
}

impl Broker {
    /// Starts an empty broker on a free loopback port.
    pub async fn start() -> io::Result<Self> {
        Self::builder().start().await
    }

    /// Options for a broker: address, users, profile and limits.
    pub fn builder() -> BrokerBuilder {
        BrokerBuilder::default()
    }

    /// The broker's controls, as a value that can be cloned and does not keep it running.
    pub fn handle(&self) -> BrokerHandle {
        self.handle.clone()
    }

    pub(crate) async fn launch(listen: SocketAddr, config: Config) -> io::Result<Self> {
        let (sender, commands) = mpsc::unbounded_channel();
        let (bound, address) = oneshot::channel();
        let changes = watch::Sender::new(());
        let launch = Launch { listen, config, commands, changes: changes.clone(), bound };
        let thread = thread::Builder::new().name("amqp-broker".into()).spawn(move || server::run(launch))?;
        let handle = BrokerHandle { address: listen, vhost: DEFAULT_VHOST.into(), commands: sender, changes };
        let mut broker = Self { handle, thread: Some(thread) };
        broker.handle.address = address
            .await
            .map_err(io::Error::other)?
            .map_err(|error| io::Error::new(error.kind(), format!("cannot listen on {listen}: {error}")))?;
        Ok(broker)
    }
}

impl Deref for Broker {
    type Target = BrokerHandle;

    fn deref(&self) -> &BrokerHandle {
        &self.handle
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        _ = self.handle.commands.send(Command::Stop);
        if let Some(thread) = self.thread.take() {
            _ = thread.join();
        }
    }
}
