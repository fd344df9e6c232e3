//! The stream under lapin: it rewrites frames in both directions, and it can be cut from outside.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use futures::task::AtomicWaker;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    sync::watch,
};

use super::{mailbox::Mailboxes, wake_gate::WakeGate};
use crate::{
    BrokerError,
    wire::{Inbound, Outbound},
};

const READ_SIZE: usize = 64 * 1024;
const HEARTBEAT_FRAME: [u8; 8] = [8, 0, 0, 0, 0, 0, 0, 0xCE];
/// Well under the shortest heartbeat.
const SIGN_OF_LIFE: Duration = Duration::from_millis(200);

#[doc(hidden)]
pub trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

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
    reader: AtomicWaker,
}

impl SocketState {
    /// Ends the connection now, without a word to the broker.
    pub(super) fn cut(&self, reason: BrokerError) {
        self.ended.send_if_modified(|ended| ended.is_none() && ended.replace(reason.clone()).is_none());
        self.mailboxes.close_all(&reason);
        self.wake_gate.open();
        self.reader.wake();
    }

    fn check(&self) -> io::Result<()> {
        match &*self.ended.borrow() {
            Some(reason) => Err(io::Error::new(io::ErrorKind::ConnectionAborted, reason.cause())),
            None => Ok(()),
        }
    }
}

pub(super) struct Socket {
    transport: Box<dyn Transport>,
    state: Arc<SocketState>,
    /// `None` on a raw connection, whose user reads properties through lapin.
    rewriters: Option<(Inbound, Outbound)>,
    received: Vec<u8>,
    received_size: usize,
    readable: Buffer,
    writable: Buffer,
    last_sign_of_life: Instant,
}

#[derive(Default)]
struct Buffer {
    bytes: Vec<u8>,
    used: usize,
}

impl Buffer {
    fn rest(&self) -> &[u8] {
        &self.bytes[self.used..]
    }

    fn advance(&mut self, count: usize) {
        self.used += count;
        if self.used == self.bytes.len() {
            self.bytes.clear();
            self.used = 0;
        }
    }
}

impl Socket {
    pub(super) fn new(transport: Box<dyn Transport>, state: Arc<SocketState>, raw: bool) -> Self {
        Self {
            transport,
            state,
            rewriters: (!raw).then(Default::default),
            received: Vec::new(),
            received_size: 0,
            readable: Buffer::default(),
            writable: Buffer::default(),
            last_sign_of_life: Instant::now(),
        }
    }

    fn poll_drain(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.writable.rest().is_empty() {
            match ready!(Pin::new(&mut self.transport).poll_write(cx, self.writable.rest()))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.writable.advance(written),
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Reads once. `false` is the end of the stream.
    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<bool>> {
        if self.received.len() < self.received_size + READ_SIZE / 2 {
            self.received.resize(self.received_size + READ_SIZE, 0);
        }
        let mut space = ReadBuf::new(&mut self.received[self.received_size..]);
        ready!(Pin::new(&mut self.transport).poll_read(cx, &mut space))?;
        let count = space.filled().len();
        self.received_size += count;

        let input = &self.received[..self.received_size];
        let used = if let Some((inbound, _)) = &mut self.rewriters {
            let used = inbound.rewrite(input, &mut self.readable.bytes)?;
            let mut signals = inbound.signals.drain(..).peekable();
            while let Some(&(channel, _)) = signals.peek() {
                let run = std::iter::from_fn(|| signals.next_if(|(next, _)| *next == channel));
                self.state.mailboxes.post(channel, run.map(|(_, signal)| signal).collect::<Vec<_>>());
            }
            used
        } else {
            self.readable.bytes.extend_from_slice(input);
            input.len()
        };
        if used > 0 {
            self.received.copy_within(used..self.received_size, 0);
            self.received_size -= used;
        }
        // A busy broker sends no heartbeats, and lapin sees none of its confirms, so it would call the broker dead.
        if count > 0 && self.readable.rest().is_empty() && self.last_sign_of_life.elapsed() > SIGN_OF_LIFE {
            self.readable.bytes.extend_from_slice(&HEARTBEAT_FRAME);
            self.last_sign_of_life = Instant::now();
        }
        Poll::Ready(Ok(count > 0))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.state.wake_gate.open();
    }
}

impl futures::AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, out: &mut [u8]) -> Poll<io::Result<usize>> {
        self.state.reader.register(cx.waker());
        self.state.check()?;
        while self.readable.rest().is_empty() && ready!(self.poll_receive(cx))? {}
        let count = out.len().min(self.readable.rest().len());
        out[..count].copy_from_slice(&self.readable.rest()[..count]);
        self.readable.advance(count);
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
        if let Some((_, outbound)) = &mut this.rewriters {
            this.state.select_confirms.lock().drain(..).for_each(|channel| outbound.select_confirms(channel));
        }
        for input in inputs {
            match &mut this.rewriters {
                Some((_, outbound)) => outbound.rewrite(input, &mut this.writable.bytes),
                None => this.writable.bytes.extend_from_slice(input),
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
        Pin::new(&mut self.transport).poll_flush(cx)
    }

    /// Never waits: lapin's thread blocks on this, and the peer may be mute.
    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let _ = Pin::new(&mut self.transport).poll_shutdown(cx);
        Poll::Ready(Ok(()))
    }
}
