//! The stream under lapin: it rewrites frames in both directions, and it can be cut from outside.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::{Buf, Bytes};
use futures::task::AtomicWaker;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::watch,
};

use super::{
    mailbox::Mailboxes,
    reader::{self, Frames},
    wake_gate::WakeGate,
};
use crate::{BrokerError, wire::Outbound};

pub(super) type ReadHalf = Box<dyn AsyncRead + Send + Unpin>;
pub(super) type WriteHalf = Box<dyn AsyncWrite + Send + Unpin>;

/// What the socket, on lapin's thread, shares with the rest of the connection.
#[derive(Default)]
pub(super) struct SocketState {
    /// Why the connection ended. The first reason stands.
    pub(super) ended: watch::Sender<Option<BrokerError>>,
    pub(super) mailboxes: Mailboxes,
    /// The channels to put in confirm mode before anything more is written.
    pub(super) select_confirms: Mutex<Vec<u16>>,
    pub(super) wake_gate: Arc<WakeGate>,
    /// Held while a burst of publishes is queued.
    pub(super) cork: Mutex<()>,
    lapin: AtomicWaker,
}

impl SocketState {
    /// Ends the connection now, without a word to the broker.
    pub(super) fn cut(&self, reason: BrokerError) {
        self.ended.send_if_modified(|ended| ended.is_none() && ended.replace(reason.clone()).is_none());
        self.mailboxes.close_all(&reason);
        self.wake_gate.open();
        self.lapin.wake();
    }

    pub(super) async fn ended(&self) -> BrokerError {
        let mut ended = self.ended.subscribe();
        ended.wait_for(Option::is_some).await.ok().and_then(|reason| reason.clone()).unwrap_or(BrokerError::Closed)
    }

    fn check(&self) -> io::Result<()> {
        match &*self.ended.borrow() {
            Some(reason) => Err(io::Error::new(io::ErrorKind::ConnectionAborted, reason.cause())),
            None => Ok(()),
        }
    }
}

pub(super) struct Socket {
    state: Arc<SocketState>,
    arriving: Frames,
    readable: Bytes,
    writer: WriteHalf,
    /// `None` on a raw connection, whose user gives properties to lapin.
    outbound: Option<Outbound>,
    writable: Vec<u8>,
    written: usize,
}

impl Socket {
    pub(super) fn new((reader, writer): (ReadHalf, WriteHalf), state: Arc<SocketState>, raw: bool) -> Self {
        Self {
            arriving: reader::spawn(reader, state.clone(), raw),
            state,
            readable: Bytes::new(),
            writer,
            outbound: (!raw).then(Outbound::default),
            writable: Vec::new(),
            written: 0,
        }
    }

    fn poll_drain(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.written < self.writable.len() {
            match ready!(Pin::new(&mut self.writer).poll_write(cx, &self.writable[self.written..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.written += count,
            }
        }
        self.writable.clear();
        self.written = 0;
        Poll::Ready(Ok(()))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.state.wake_gate.open();
    }
}

impl futures::AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, out: &mut [u8]) -> Poll<io::Result<usize>> {
        self.state.lapin.register(cx.waker());
        self.state.check()?;
        if self.readable.is_empty() {
            self.readable = ready!(self.arriving.poll_recv(cx)).transpose()?.unwrap_or_default().into();
        }
        let count = out.len().min(self.readable.len());
        self.readable.copy_to_slice(&mut out[..count]);
        // lapin parses this next. Woken, it then goes round once more, and flushes, which opens the gate.
        if self.state.wake_gate.shut() {
            cx.waker().wake_by_ref();
        }
        Poll::Ready(Ok(count))
    }
}

impl futures::AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, input: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[io::IoSlice::new(input)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        inputs: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        this.state.check()?;
        ready!(this.poll_drain(cx))?;
        if let Some(outbound) = &mut this.outbound {
            this.state.select_confirms.lock().drain(..).for_each(|channel| outbound.select_confirms(channel));
        }
        for input in inputs {
            match &mut this.outbound {
                Some(outbound) => outbound.rewrite(input, &mut this.writable),
                None => this.writable.extend_from_slice(input),
            }
        }
        // lapin reports a frame as written when this returns. Its next flush finishes what the socket did not take.
        let _ = this.poll_drain(cx)?;
        Poll::Ready(Ok(inputs.iter().map(|input| input.len()).sum()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.state.wake_gate.open();
        drop(self.state.cork.lock());
        ready!(self.poll_drain(cx))?;
        Pin::new(&mut self.writer).poll_flush(cx)
    }

    /// Never waits: lapin's thread blocks on this, and the peer may be mute.
    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let _ = Pin::new(&mut self.writer).poll_shutdown(cx);
        Poll::Ready(Ok(()))
    }
}
