//! Moves bytes between one socket and the engine.

use std::future::poll_fn;
use std::io::{self, ErrorKind, IoSlice};
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::Server;
use super::link::LinkedStream;
use crate::engine::{ConnectionId, SocketState};

const SLICES_PER_WRITE: usize = 64;

struct Socket<S> {
    server: Rc<Server>,
    id: ConnectionId,
    stream: LinkedStream<S>,
    has_ended: bool,
}

pub(super) async fn serve(server: Rc<Server>, id: ConnectionId, stream: impl AsyncRead + AsyncWrite + Unpin) {
    let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
    server.sockets.borrow_mut().insert(id, waker);
    let stream = LinkedStream::new(stream, server.link.clone());
    let mut socket = Socket { server, id, stream, has_ended: false };
    let error = poll_fn(|cx| socket.poll_turn(cx)).await;
    tracing::trace!(%error, "a socket has closed");
    socket.server.sockets.borrow_mut().remove(id);
    socket.server.change(|engine| engine.disconnected(id));
}

impl<S: AsyncRead + AsyncWrite + Unpin> Socket<S> {
    fn state(&self) -> SocketState {
        self.server.engine.borrow().socket_state(self.id)
    }

    /// One read and one write, after which other sockets get their turn. Ready when the socket is finished.
    fn poll_turn(&mut self, cx: &mut Context<'_>) -> Poll<io::Error> {
        let read = self.poll_read(cx);
        // A client may end its stream and still wait for the answer to what it sent last.
        match (read, self.poll_write(cx)) {
            (Poll::Ready(Err(error)), _) | (_, Poll::Ready(Err(error))) => return Poll::Ready(error),
            (Poll::Pending, Poll::Pending) => {}
            _ => cx.waker().wake_by_ref(),
        }
        Poll::Pending
    }

    fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self.state() {
            SocketState::Open { reading: true } | SocketState::Ending => {}
            SocketState::Open { reading: false } | SocketState::Muted => return Poll::Pending,
            SocketState::Dropped => return Poll::Ready(Err(ErrorKind::ConnectionAborted.into())),
        }
        let mut buffer = self.server.read_buffer.borrow_mut();
        let mut buffer = ReadBuf::new(&mut buffer);
        ready!(self.stream.poll_read(cx, &mut buffer))?;
        if buffer.filled().is_empty() {
            return Poll::Ready(Err(ErrorKind::UnexpectedEof.into()));
        }
        self.server.change(|engine| engine.receive(self.id, buffer.filled()));
        Poll::Ready(Ok(()))
    }

    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let state = self.state();
        if matches!(state, SocketState::Muted | SocketState::Dropped) || self.has_ended {
            return Poll::Pending;
        }
        let is_flushed = self.stream.poll_flush(cx)?.is_ready();
        let engine = self.server.engine.borrow();
        let outbox = engine.outbox(self.id);
        if outbox.is_empty() {
            if state != SocketState::Ending || !is_flushed {
                return Poll::Pending;
            }
            // Closing outright with input unread would reset the connection, and could lose the last frames.
            self.has_ended = true;
            return self.stream.poll_shutdown(cx);
        }
        let mut slices = [IoSlice::new(&[]); SLICES_PER_WRITE];
        let count = slices.iter_mut().zip(outbox.slices()).map(|(slot, slice)| *slot = slice).count();
        let written = ready!(self.stream.poll_write(cx, &slices[..count]))?;
        drop(engine);
        self.server.change(|engine| engine.written(self.id, written));
        Poll::Ready(Ok(()))
    }
}
