//! The writing half of a socket, with what it has not yet taken.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::io::AsyncWrite;

use super::socket::WriteHalf;

pub(super) struct Writer {
    socket: WriteHalf,
    pub(super) buffer: Vec<u8>,
    written: usize,
}

impl Writer {
    pub(super) fn new(socket: WriteHalf) -> Self {
        Self { socket, buffer: Vec::new(), written: 0 }
    }

    pub(super) fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.written < self.buffer.len() {
            match ready!(Pin::new(&mut self.socket).poll_write(cx, &self.buffer[self.written..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.written += count,
            }
        }
        self.buffer.clear();
        self.written = 0;
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    pub(super) fn try_shutdown(&mut self, cx: &mut Context<'_>) {
        let _ = Pin::new(&mut self.socket).poll_shutdown(cx);
    }
}
