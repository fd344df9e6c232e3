//! The stream that lapin is given in place of the socket.
//!
//! It keeps the plain contract of a non-blocking stream, so it does not matter on which thread lapin calls it, in which
//! order, or where its writes end.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures::{AsyncRead, AsyncWrite};

use crate::{
    BrokerError,
    driver::{Driver, State},
};

/// What control reads and writes in place of the socket. The frames of message channels do not pass through it.
///
/// Its reads end when the connection does. Closing or dropping it ends the connection.
pub struct Pipe(pub(super) Arc<Driver>);

impl AsyncRead for Pipe {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, out: &mut [u8]) -> Poll<io::Result<usize>> {
        self.0.with(|state| {
            if state.machine.has_bytes_for_control() || state.machine.end().is_some() {
                return Poll::Ready(Ok(state.machine.control_read(out)));
            }
            state.waiters.control_reader = Some(cx.waker().clone());
            Poll::Pending
        })
    }
}

impl AsyncWrite for Pipe {
    /// Takes one write at a time, so that a full socket holds lapin back as it would on a socket of its own.
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.0.with(|state| {
            if let Some(reason) = state.machine.end() {
                return Poll::Ready(Err(io::Error::new(io::ErrorKind::BrokenPipe, reason.cause())));
            }
            ready!(poll_flushed(state, cx));
            state.machine.control_write(bytes);
            state.write_now();
            Poll::Ready(Ok(bytes.len()))
        })
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.with(|state| poll_flushed(state, cx)).map(Ok)
    }

    fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.end();
        Poll::Ready(Ok(()))
    }
}

fn poll_flushed(state: &mut State, cx: &Context<'_>) -> Poll<()> {
    if state.machine.is_control_flushed() || state.machine.end().is_some() {
        return Poll::Ready(());
    }
    state.waiters.control_writer = Some(cx.waker().clone());
    Poll::Pending
}

impl Pipe {
    /// Without lapin there would be no heartbeats and no new channels.
    fn end(&self) {
        self.0.cut(BrokerError::Disconnected("lapin has ended the connection".into()));
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        self.end();
    }
}
