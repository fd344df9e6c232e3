//! The engine on the caller's runtime, with pipes in place of sockets.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Deref;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{DuplexStream, duplex};
use tokio::sync::mpsc;
use tokio::task::{JoinSet, spawn_local};

use super::{Server, pass_on_panic, socket};
use crate::{BrokerBuilder, BrokerHandle};

/// What a pipe holds in each direction before its writer has to wait, as a socket's buffers would.
const PIPE_SIZE: usize = 256 << 10;
/// The broker's calendar starts on 1 January 2026.
const EPOCH: Duration = Duration::from_secs(1_767_225_600);
/// Where every client seems to come from, so that `guest` may log in.
const PEER: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 0);

/// A broker with no socket, thread or wall clock, from [`BrokerBuilder::start_in_memory`]. It has every method of
/// [`BrokerHandle`], though nothing listens at its address.
///
/// Clones are the same broker. It stops when they and their handles are all dropped.
#[derive(Clone, Debug)]
pub struct InMemoryBroker {
    handle: BrokerHandle,
    arrivals: mpsc::UnboundedSender<DuplexStream>,
    started: tokio::time::Instant,
}

impl InMemoryBroker {
    /// Opens a connection, and gives the client's end of it. The [`Link`](crate::Link) and all faults apply to it.
    pub fn connect(&self) -> DuplexStream {
        let (client_end, broker_end) = duplex(PIPE_SIZE);
        _ = self.arrivals.send(broker_end);
        client_end
    }

    /// The date on its calendar, apart from any `advance`.
    pub fn date(&self) -> std::time::SystemTime {
        std::time::UNIX_EPOCH + EPOCH + self.started.elapsed()
    }

    pub(crate) fn launch(mut options: BrokerBuilder, seed: u64) -> io::Result<Self> {
        options.config.shares_clock_with_clients = true;
        let (handle, commands) = BrokerHandle::new(options.listen);
        let (arrivals, arrived) = mpsc::unbounded_channel();
        let (server, warnings) = Server::new(options, EPOCH, seed, handle.changes.clone())?;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));

        let server = Rc::new(server);
        let mut tasks = JoinSet::new();
        tasks.spawn_local(server.clone().keep_time());
        tasks.spawn_local(accept(server.clone(), arrived));
        tasks.spawn_local(server.obey(commands));
        spawn_local(async move { tasks.join_next().await.into_iter().for_each(pass_on_panic) });
        Ok(Self { handle, arrivals, started: tokio::time::Instant::now() })
    }
}

impl Deref for InMemoryBroker {
    type Target = BrokerHandle;

    fn deref(&self) -> &BrokerHandle {
        &self.handle
    }
}

async fn accept(server: Rc<Server>, mut arrived: mpsc::UnboundedReceiver<DuplexStream>) {
    let mut sockets = JoinSet::new();
    loop {
        tokio::select! {
            Some(stream) = arrived.recv() => {
                if let Some(id) = server.change(|engine| engine.accept(SocketAddr::from(PEER))) {
                    sockets.spawn_local(socket::serve(server.clone(), id, stream));
                }
            }
            Some(ended) = sockets.join_next() => pass_on_panic(ended),
            // Nobody can connect any more, but a handle may still use the controls.
            else => std::future::pending().await,
        }
    }
}
