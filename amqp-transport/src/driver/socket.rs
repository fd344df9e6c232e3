//! The TCP stream, which can be used with or without the runtime that it belongs to.

use std::{
    io::{self, IoSlice, Read, Write},
    pin::Pin,
    task::{Context, Poll, ready},
};

use socket2::SockRef;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};

use super::keeper;
#[cfg(feature = "tls")]
use super::tls::secure;
use crate::{Address, TlsSettings, dialer::Stream};

/// A [`Tcp`], TLS over one, or a dialer's [`Stream`].
pub(crate) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {
    fn tcp(&mut self) -> Option<&mut Tcp>;
}

impl Socket for Box<dyn Stream> {
    fn tcp(&mut self) -> Option<&mut Tcp> {
        None
    }
}

pub(crate) struct Tcp {
    stream: TcpStream,
    /// tokio makes a system call only once its runtime has seen that the socket is ready, and a stalled runtime sees
    /// nothing. While this is set, each call goes straight to the system, and `Pending` arranges no wake-up.
    pub(super) direct: bool,
    /// Set by each read that gets bytes.
    pub(super) has_heard: bool,
}

/// Opens the bare stream to a broker, inside TLS if there are settings for it. This is for a relay or a probe.
pub async fn connect_socket(
    address: &Address,
    tls: Option<&TlsSettings>,
) -> io::Result<impl AsyncRead + AsyncWrite + Send + Unpin + use<>> {
    dial(address, tls).await
}

/// A failure of TLS has the kind `InvalidData`.
pub(crate) async fn dial(address: &Address, tls: Option<&TlsSettings>) -> io::Result<Box<dyn Socket>> {
    // Not on the application's blocking pool, which blocking handlers may have filled.
    let name = (address.host.clone(), address.port);
    let lookup = keeper::runtime()?.spawn(async { tokio::net::lookup_host(name).await.map(Vec::from_iter) });
    let candidates = lookup.await??;

    let stream = TcpStream::connect(&candidates[..]).await?;
    stream.set_nodelay(true)?;
    let tcp = Tcp { stream, direct: false, has_heard: false };
    match tls {
        Some(settings) => secure(tcp, &address.host, settings).await,
        None => Ok(Box::new(tcp)),
    }
}

#[cfg(not(feature = "tls"))]
async fn secure(_: Tcp, _: &str, _: &TlsSettings) -> io::Result<Box<dyn Socket>> {
    Err(io::Error::new(io::ErrorKind::InvalidData, "this build has no TLS: turn on the `tls` feature"))
}

impl Socket for Tcp {
    fn tcp(&mut self) -> Option<&mut Tcp> {
        Some(self)
    }
}

fn pending_if_blocked<T>(result: io::Result<T>) -> Poll<io::Result<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Poll::Pending,
        result => Poll::Ready(result),
    }
}

impl AsyncRead for Tcp {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.direct {
            let read = (&*SockRef::from(&self.stream)).read(buffer.initialize_unfilled());
            buffer.advance(ready!(pending_if_blocked(read))?);
        } else {
            ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        }
        self.has_heard = true;
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Tcp {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if self.direct {
            return pending_if_blocked((&*SockRef::from(&self.stream)).write_vectored(slices));
        }
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
