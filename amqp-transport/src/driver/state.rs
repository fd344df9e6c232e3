//! What is behind the driver's lock, and the reads and writes of the socket.

use std::{
    io::{self, IoSlice},
    pin::{Pin, pin},
    task::{Context, Poll, Waker, ready},
    time::Instant,
};

use tokio::{io::AsyncReadExt, sync::watch};

use super::{Socket, Status, waiters::Waiters};
use crate::{
    BrokerError,
    machine::{Change, Machine},
};

/// How many pieces one write may have. A large body has two for each frame.
const SLICES_AT_ONCE: usize = 32;

pub(crate) struct State {
    pub(crate) machine: Machine,
    pub(crate) waiters: Waiters,
    /// `None` once the connection has ended.
    socket: Option<Box<dyn Socket>>,
    /// The socket is a dialer's stream, which works only on its runtime and goes by that runtime's clock.
    pub(super) is_simulated: bool,
    /// TLS may still hold bytes that it has taken.
    needs_flush: bool,
    /// Whether the socket's task has run since the keeper last looked.
    pub(super) task_has_run: bool,
    /// Whether TLS is what ended the connection.
    pub(crate) tls_failed: bool,
}

/// A real socket is shared with other threads, which know nothing of a paused runtime.
fn now(is_simulated: bool) -> Instant {
    if is_simulated { tokio::time::Instant::now().into_std() } else { Instant::now() }
}

impl State {
    pub(super) fn new(mut socket: Box<dyn Socket>) -> Self {
        let is_simulated = socket.tcp().is_none();
        Self {
            machine: Machine::new(now(is_simulated)),
            is_simulated,
            waiters: Waiters::default(),
            socket: Some(socket),
            needs_flush: false,
            task_has_run: false,
            tls_failed: false,
        }
    }

    pub(super) fn now(&self) -> Instant {
        now(self.is_simulated)
    }

    /// Reads once, and writes what waits. Returns whether there may be more to read.
    pub(super) fn step_on_runtime(&mut self, cx: &mut Context<'_>) -> bool {
        self.task_has_run = true;
        self.waiters.set_task(cx.waker());
        self.set_direct(false);
        let has_read = self.read_once(cx);
        let _ = self.write(cx);
        has_read
    }

    /// The same from any thread, with no help from the runtime. Returns whether any bytes moved.
    pub(super) fn step_without_runtime(&mut self) -> bool {
        let unwritten = self.machine.outbound.len();
        self.set_direct(true);
        let has_read = self.read_once(&mut Context::from_waker(Waker::noop()));
        self.write_now();
        if has_read {
            // TLS may hold more, of which the runtime knows nothing.
            self.waiters.wake_task();
        }
        has_read || self.machine.outbound.len() < unwritten
    }

    /// Writes as much as the socket takes, from any thread. The socket's task writes the rest.
    pub(crate) fn write_now(&mut self) {
        self.set_direct(true);
        if self.write(&mut Context::from_waker(Waker::noop())).is_pending() {
            self.waiters.wake_task();
        }
    }

    fn set_direct(&mut self, direct: bool) {
        if let Some(tcp) = self.socket.as_mut().and_then(|socket| socket.tcp()) {
            tcp.direct = direct;
        }
    }

    /// Returns whether it got anything.
    fn read_once(&mut self, cx: &mut Context<'_>) -> bool {
        let (Some(socket), None) = (&mut self.socket, self.machine.end()) else { return false };
        let read = pin!(socket.read_buf(&mut self.machine.read_buffer())).poll(cx);
        let has_heard = socket.tcp().is_some_and(|tcp| std::mem::take(&mut tcp.has_heard));
        match read {
            Poll::Ready(Ok(0)) => self.fail(&io::Error::other("the broker hung up")),
            Poll::Ready(Err(error)) => self.fail(&error),
            Poll::Ready(Ok(_)) => {
                self.machine.received(now(self.is_simulated));
                return true;
            }
            Poll::Pending if has_heard => self.machine.received_part_of_record(now(self.is_simulated)),
            Poll::Pending => {}
        }
        false
    }

    fn write(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let Err(error) = ready!(self.try_write(cx)) {
            // The broker may have said why before it hung up.
            self.set_direct(true);
            while self.read_once(cx) {}
            self.fail(&error);
        }
        Poll::Ready(())
    }

    fn try_write(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Some(socket) = &mut self.socket else { return Poll::Ready(Ok(())) };
        while !self.machine.outbound.is_empty() {
            let mut slices = [IoSlice::new(&[]); SLICES_AT_ONCE];
            let used = self.machine.outbound.peek(&mut slices);
            let count = ready!(Pin::new(&mut **socket).poll_write_vectored(cx, &slices[..used]))?;
            if count == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            self.machine.sent(count, now(self.is_simulated));
            self.needs_flush = true;
        }
        if self.needs_flush {
            ready!(Pin::new(&mut **socket).poll_flush(cx))?;
            self.needs_flush = false;
        }
        Poll::Ready(Ok(()))
    }

    fn fail(&mut self, error: &io::Error) {
        self.tls_failed |= error.kind() == io::ErrorKind::InvalidData;
        self.machine.cut(BrokerError::Disconnected(error.to_string()));
    }

    /// Passes on what the machine has changed, and returns the wakers to call once the lock is let go.
    pub(super) fn finish_step(&mut self, status: &watch::Sender<Status>) -> Vec<Waker> {
        while let Some(change) = self.machine.next_change() {
            match change {
                Change::Channel(key) => {
                    let is_open = self.machine.channel(key).is_some_and(|channel| channel.is_open());
                    self.waiters.wake_channel(key, is_open);
                }
                Change::Status => {
                    let end = self.machine.end().cloned();
                    if end.is_some() {
                        self.close_socket();
                    }
                    status.send_replace(Status { blocked: self.machine.blocked().map(str::to_owned), end });
                }
            }
        }
        self.waiters.take_woken(&self.machine)
    }

    /// It never waits, since the peer may be mute.
    fn close_socket(&mut self) {
        let cx = &mut Context::from_waker(Waker::noop());
        self.set_direct(true);
        let _ = self.try_write(cx);
        if let Some(mut socket) = self.socket.take() {
            let _ = Pin::new(&mut *socket).poll_shutdown(cx);
        }
        self.waiters.wake_task();
    }
}
