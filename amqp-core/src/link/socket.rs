//! The stream under lapin: it rewrites frames in both directions, and it can be cut from outside.

use std::{
    future::poll_fn,
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker, ready},
};

use bytes::{Buf, Bytes};
use futures::task::AtomicWaker;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::watch,
};

use super::{
    bell::Bell,
    home::Home,
    mailbox::Mailboxes,
    reader::{self, Frames},
    wake_gate::WakeGate,
    writer::Writer,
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
    pub(super) bell: Arc<Bell>,
    raw_reader: AtomicWaker,
}

impl SocketState {
    /// Ends the connection now, without a word to the broker.
    pub(super) fn cut(&self, reason: BrokerError) {
        self.ended.send_if_modified(|ended| ended.is_none() && ended.replace(reason.clone()).is_none());
        self.mailboxes.close_all(&reason);
        self.wake_gate.open();
        self.bell.ring();
        self.raw_reader.wake();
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
    /// Whether lapin has read anything since it last had the chance to parse.
    has_unparsed: bool,
    writer: Writer,
    /// lapin's waker, while it waits for the writer.
    stalled: Option<Waker>,
    /// `None` on a raw connection, whose user gives properties to lapin, and does not ring.
    outbound: Option<Outbound>,
    home: Home,
}

impl Socket {
    pub(super) fn new(home: Home, (reader, writer): (ReadHalf, WriteHalf), state: Arc<SocketState>, raw: bool) -> Self {
        Self {
            arriving: reader::spawn(home.handle(), reader, state.clone(), raw),
            state,
            readable: Bytes::new(),
            has_unparsed: false,
            writer: Writer::new(writer),
            stalled: None,
            outbound: (!raw).then(Outbound::default),
            home,
        }
    }

    fn is_raw(&self) -> bool {
        self.outbound.is_none()
    }

    /// `Pending` has lapin parse what it has read, write what is queued, and come back.
    fn poll_arrival(&mut self, cx: &mut Context<'_>) -> Poll<Option<io::Result<Vec<u8>>>> {
        if self.is_raw() {
            self.state.raw_reader.register(cx.waker());
            return self.arriving.poll_recv(cx);
        }
        let arrival = if std::mem::take(&mut self.has_unparsed) { Poll::Pending } else { self.sleep() };
        if arrival.is_pending() {
            cx.waker().wake_by_ref();
        }
        arrival
    }

    /// Blocks lapin's thread until it has something to do.
    fn sleep(&mut self) -> Poll<Option<io::Result<Vec<u8>>>> {
        let Self { state, arriving, writer, stalled, home, .. } = self;
        let writer_caught_up = poll_fn(|cx| {
            let caught_up = stalled.take_if(|_| writer.poll_flush(cx).is_ready());
            caught_up.map(Waker::wake).map_or(Poll::Pending, Poll::Ready)
        });
        home.block_on(async {
            tokio::select! {
                biased;
                () = writer_caught_up => Poll::Pending,
                arrival = arriving.recv() => Poll::Ready(arrival),
                () = state.bell.rung() => Poll::Pending,
            }
        })
    }

    fn poll_writer(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = self.writer.poll_flush(cx);
        if flushed.is_pending() {
            self.stalled = Some(cx.waker().clone());
        }
        flushed
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.state.wake_gate.open();
    }
}

impl futures::AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, out: &mut [u8]) -> Poll<io::Result<usize>> {
        if self.readable.is_empty() {
            let arrival = self.poll_arrival(cx);
            self.state.check()?;
            self.readable = ready!(arrival).transpose()?.unwrap_or_default().into();
        }
        let count = out.len().min(self.readable.len());
        self.readable.copy_to_slice(&mut out[..count]);
        self.has_unparsed = true;
        // lapin parses this next. It then goes round once more, and flushes, which opens the gate.
        self.state.wake_gate.shut();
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
        ready!(this.poll_writer(cx))?;
        if let Some(outbound) = &mut this.outbound {
            this.state.select_confirms.lock().drain(..).for_each(|channel| outbound.select_confirms(channel));
        }
        for input in inputs {
            match &mut this.outbound {
                Some(outbound) => outbound.rewrite(input, &mut this.writer.buffer),
                None => this.writer.buffer.extend_from_slice(input),
            }
        }
        // lapin reports a frame as written when this returns. Its next flush finishes what the socket did not take.
        let _ = this.poll_writer(cx)?;
        Poll::Ready(Ok(inputs.iter().map(|input| input.len()).sum()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.state.wake_gate.open();
        self.poll_writer(cx)
    }

    /// Never waits: lapin's thread blocks on this, and the peer may be mute.
    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.writer.try_shutdown(cx);
        Poll::Ready(Ok(()))
    }
}
