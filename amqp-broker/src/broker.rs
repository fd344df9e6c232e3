//! The value that keeps a broker running.

use std::io;
use std::ops::Deref;
use std::thread::{self, JoinHandle};

use tokio::sync::oneshot;

use crate::server::{self, Command, Launch, Started};
use crate::{BrokerBuilder, BrokerHandle};

/// A running broker. It has every method of [`BrokerHandle`].
///
/// It runs on a thread of its own. Dropping it closes its connections, ends that thread and frees the port.
///
/// # Panics
/// When it is dropped, if the broker itself has panicked. A test cannot pass on a broker that died.
#[derive(Debug)]
#[must_use = "the broker stops when this is dropped"]
pub struct Broker {
    handle: BrokerHandle,
    thread: Option<JoinHandle<()>>,
    warnings: Vec<String>,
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

    /// What it left out of the definitions that it started with, such as shovels. Each is also logged.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    pub(crate) async fn launch(options: BrokerBuilder) -> io::Result<Self> {
        let (handle, commands) = BrokerHandle::new(options.listen);
        let (started, report) = oneshot::channel();
        let launch = Launch { options, commands, changes: handle.changes.clone(), started };
        let thread = thread::Builder::new().name("amqp-broker".into()).spawn(move || server::run(launch))?;
        let mut broker = Self { handle, thread: Some(thread), warnings: Vec::new() };
        let Started { address, warnings } = report.await.map_err(io::Error::other)??;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        broker.handle.address = address;
        broker.warnings = warnings;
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
        if let Some(Err(panic)) = self.thread.take().map(JoinHandle::join)
            && !thread::panicking()
        {
            std::panic::resume_unwind(panic);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ControlError;
    use crate::handle::Effect;

    #[tokio::test]
    #[should_panic(expected = "a fault in the engine")]
    async fn a_panic_in_the_broker_fails_whoever_owns_it() {
        let broker = Broker::start().await.unwrap();
        let answer = broker.try_call::<()>(Effect::Read, |_| panic!("a fault in the engine")).await;
        assert_eq!(answer, Err(ControlError::Stopped));
    }
}
