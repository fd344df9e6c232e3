//! lapin takes its stream type from its reactor, so a stream of our own needs a reactor of our own.

use std::{
    io::{self, Read, Write},
    net::SocketAddr,
    time::{Duration, Instant},
};

use async_rs::{Runtime, Tokio, traits::Reactor, util::RuntimeParts};
use futures::{AsyncRead, AsyncWrite, Stream};
use tokio::runtime::Handle;

use super::pipe::Pipe;

#[cfg(unix)]
use std::os::fd::{AsFd as AsOsSocket, AsRawFd as AsRawOsSocket};
#[cfg(windows)]
use std::os::windows::io::{AsRawSocket as AsRawOsSocket, AsSocket as AsOsSocket};

#[derive(Clone, Debug)]
pub(super) struct PipeReactor(Tokio);

/// Runs lapin's tasks and timers on `executor`.
pub(super) fn runtime(executor: Handle) -> Runtime<RuntimeParts<Tokio, PipeReactor>> {
    let tokio = Tokio::default().with_handle(executor);
    Runtime::new(RuntimeParts::new(tokio.clone(), PipeReactor(tokio)))
}

impl Reactor for PipeReactor {
    type TcpStream = Pipe;
    type Sleep = <Tokio as Reactor>::Sleep;

    fn register<H: Read + Write + AsOsSocket + AsRawOsSocket + Send + 'static>(
        &self,
        socket: H,
    ) -> io::Result<impl AsyncRead + AsyncWrite + Send + Unpin + 'static> {
        self.0.register(socket)
    }

    fn sleep(&self, duration: Duration) -> Self::Sleep {
        self.0.sleep(duration)
    }

    fn interval(&self, period: Duration) -> impl Stream<Item = Instant> + Send + 'static {
        self.0.interval(period)
    }

    /// The socket is dialled before lapin starts.
    fn tcp_connect_addr(&self, _: SocketAddr) -> impl Future<Output = io::Result<Pipe>> + Send + 'static {
        std::future::ready(Err(io::ErrorKind::Unsupported.into()))
    }
}
