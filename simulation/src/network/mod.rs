//! How a simulated process reaches the broker, and how it stops doing so when it dies.

mod cable;
mod control;
mod frames;
mod login;
mod topology;

use std::{
    io,
    sync::{Arc, Weak},
};

use amqp_broker::InMemoryBroker;
use amqp_transport::{
    Address, BrokerError, OpenOptions,
    dialer::{Dialer, LoggedIn, Pipe, Stream},
};
use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::{io::DuplexStream, sync::watch};

use self::cable::{Cable, Plug};

/// One run of a program, from its start to its exit or crash.
#[derive(Debug)]
pub(crate) struct Process {
    pub(crate) name: String,
    pub(crate) clock: amqp_rabbit::Clock,
    broker: InMemoryBroker,
    plugs: Mutex<Vec<Weak<Plug>>>,
    /// Connections that stay open at the broker, though nobody is behind them.
    abandoned: Mutex<Vec<DuplexStream>>,
    has_ended: watch::Sender<bool>,
}

impl Process {
    pub(crate) fn new(name: String, broker: &InMemoryBroker) -> Arc<Self> {
        Arc::new(Self {
            name,
            clock: amqp_rabbit::Clock::starting_at(broker.date()),
            broker: broker.clone(),
            plugs: Mutex::default(),
            abandoned: Mutex::default(),
            has_ended: watch::Sender::new(false),
        })
    }

    /// Ends it as an exit or an abort does: what it has written arrives, and then its connections close.
    pub(crate) fn end(&self) {
        drop(self.unplug());
    }

    /// Ends it as the loss of its machine does: the broker finds out only by the missing heartbeats.
    pub(crate) fn vanish(&self) {
        self.abandoned.lock().extend(self.unplug());
    }

    fn unplug(&self) -> Vec<DuplexStream> {
        self.has_ended.send_replace(true);
        let plugs = std::mem::take(&mut *self.plugs.lock());
        plugs.iter().filter_map(|plug| plug.upgrade()?.lock().take()).collect()
    }

    pub(crate) fn has_ended(&self) -> bool {
        *self.has_ended.borrow()
    }

    /// Runs `work` as a part of this process. It is dropped when the process ends.
    pub(crate) async fn run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut has_ended = self.has_ended.subscribe();
        crate::story::speak_as(&self.name);
        tokio::select! {
            biased;
            _ = has_ended.wait_for(|has_ended| *has_ended) => None,
            result = work => Some(result),
        }
    }

    /// Whether the connection with this name, as the broker shows it, is one of this process.
    pub(crate) fn owns(&self, connection_name: Option<&str>) -> bool {
        connection_name.and_then(|name| name.split(' ').next()) == Some(&self.name)
    }
}

impl Dialer for Process {
    fn dial<'a>(&'a self, _: &'a Address) -> BoxFuture<'a, io::Result<Box<dyn Stream>>> {
        if self.has_ended() {
            return std::future::pending().boxed();
        }
        let plug = Arc::new(Mutex::new(Some(self.broker.connect())));
        self.plugs.lock().push(Arc::downgrade(&plug));
        std::future::ready(Ok(Box::new(Cable(plug)) as Box<dyn Stream>)).boxed()
    }

    fn log_in<'a>(&'a self, pipe: Pipe, options: &'a OpenOptions) -> BoxFuture<'a, Result<LoggedIn, BrokerError>> {
        login::log_in(pipe, options).boxed()
    }
}
