//! Moves bytes between one socket and the engine.

use std::future::poll_fn;
use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::Server;
use crate::engine::{ConnectionId, Link};

const SLICES_PER_WRITE: usize = 64;

struct Socket {
    server: Rc<Server>,
    id: ConnectionId,
    stream: TcpStream,
    ended: bool,
}

pub(super) async fn serve(server: Rc<Server>, id: ConnectionId, stream: TcpStream) {
    _ = stream.set_nodelay(true);
    let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
    server.sockets.borrow_mut().insert(id, waker);
    let mut socket = Socket { server, id, stream, ended: false };
    let error = poll_fn(|cx| socket.poll_turn(cx)).await;
    tracing::trace!(%error, "a socket has closed");
    socket.server.sockets.borrow_mut().remove(id);
    socket.server.change(|engine| engine.disconnected(id));
}

impl Socket {
    fn link(&self) -> Link {
        self.server.engine.borrow().link(self.id)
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
        match self.link() {
            Link::Open { reading: true } | Link::Ending => {}
            Link::Open { reading: false } | Link::Muted => return Poll::Pending,
            Link::Dropped => return Poll::Ready(Err(ErrorKind::ConnectionAborted.into())),
        }
        let mut buffer = self.server.read_buffer.borrow_mut();
        let mut buffer = ReadBuf::new(&mut buffer);
        ready!(Pin::new(&mut self.stream).poll_read(cx, &mut buffer))?;
        if buffer.filled().is_empty() {
            return Poll::Ready(Err(ErrorKind::UnexpectedEof.into()));
        }
        self.server.change(|engine| engine.receive(self.id, buffer.filled()));
        Poll::Ready(Ok(()))
    }

    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let link = self.link();
        let engine = self.server.engine.borrow();
        let outbox = engine.outbox(self.id);
        if matches!(link, Link::Muted | Link::Dropped) || self.ended {
            return Poll::Pending;
        }
        if outbox.is_empty() {
            if link != Link::Ending {
                return Poll::Pending;
            }
            // Closing outright with input unread would reset the connection, and could lose the last frames.
            self.ended = true;
            return Pin::new(&mut self.stream).poll_shutdown(cx);
        }
        let mut slices = [IoSlice::new(&[]); SLICES_PER_WRITE];
        let count = slices.iter_mut().zip(outbox.slices()).map(|(slot, slice)| *slot = slice).count();
        let written = ready!(Pin::new(&mut self.stream).poll_write_vectored(cx, &slices[..count]))?;
        drop(engine);
        self.server.change(|engine| engine.written(self.id, written));
        Poll::Ready(Ok(()))
    }
}
