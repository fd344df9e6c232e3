//! Frames that wait for a connection's socket.

use std::collections::VecDeque;
use std::io::IoSlice;

use bytes::{Buf, Bytes};

use super::method::Method;
use super::{BASIC_CLASS, BODY_FRAME, FRAME_END, FRAME_OVERHEAD, HEADER_FRAME, METHOD_FRAME, Writer};

/// From this size on, pointing at a body is cheaper than copying it.
const SHARE_FROM: usize = 4096;
/// An emptied buffer keeps this much of its capacity.
const KEEP_CAPACITY: usize = 2 << 20;

/// Small frames lie in one buffer; large bodies are shared with the queue, and spliced in when written.
#[derive(Default)]
pub(crate) struct Outbox {
    buffer: Vec<u8>,
    /// How much of `buffer` is written.
    written: usize,
    /// Each body with the offset in `buffer` that it precedes.
    shared: VecDeque<(usize, Bytes)>,
    shared_bytes: usize,
}

impl Outbox {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.buffer.len() - self.written + self.shared_bytes
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn raw(&mut self, bytes: &[u8]) {
        self.buffer.raw(bytes);
    }

    #[inline]
    pub(crate) fn frame(&mut self, kind: u8, channel: u16, payload: impl FnOnce(&mut Vec<u8>) -> &mut Vec<u8>) {
        let [high, low] = channel.to_be_bytes();
        self.buffer.raw(&[kind, high, low]).sized(payload).u8(FRAME_END);
    }

    #[inline]
    pub(crate) fn method(&mut self, channel: u16, method: Method, fields: impl FnOnce(&mut Vec<u8>) -> &mut Vec<u8>) {
        self.frame(METHOD_FRAME, channel, |out| fields(out.u32(method)));
    }

    #[inline]
    pub(crate) fn content(&mut self, channel: u16, frame_max: usize, properties: &[u8], body: &Bytes) {
        self.frame(HEADER_FRAME, channel, |out| out.u16(BASIC_CLASS).u16(0).u64(body.len() as u64).raw(properties));
        for part in body.chunks(frame_max - FRAME_OVERHEAD) {
            if part.len() < SHARE_FROM {
                self.frame(BODY_FRAME, channel, |out| out.raw(part));
            } else {
                self.buffer.u8(BODY_FRAME).u16(channel).count(part.len());
                self.shared.push_back((self.buffer.len(), body.slice_ref(part)));
                self.shared_bytes += part.len();
                self.buffer.u8(FRAME_END);
            }
        }
    }

    /// The unwritten bytes, in order.
    pub(crate) fn slices(&self) -> impl Iterator<Item = IoSlice<'_>> {
        let mut from = self.written;
        let bodies = self.shared.iter().map(|(offset, body)| (*offset, &body[..]));
        bodies
            .chain([(self.buffer.len(), &[][..])])
            .flat_map(move |(offset, body)| [&self.buffer[std::mem::replace(&mut from, offset)..offset], body])
            .filter(|bytes| !bytes.is_empty())
            .map(IoSlice::new)
    }

    /// Forgets the first `count` bytes of [`Self::slices`].
    pub(crate) fn advance(&mut self, mut count: usize) {
        while let Some((offset, body)) = self.shared.front_mut()
            && count > *offset - self.written
        {
            count -= *offset - self.written;
            self.written = *offset;
            let taken = count.min(body.len());
            body.advance(taken);
            self.shared_bytes -= taken;
            count -= taken;
            if body.is_empty() {
                self.shared.pop_front();
            }
        }
        self.written += count;
        if self.written * 2 >= self.buffer.len() {
            self.buffer.drain(..self.written);
            self.shared.iter_mut().for_each(|(offset, _)| *offset -= self.written);
            self.written = 0;
        }
        if self.buffer.is_empty() {
            self.buffer.shrink_to(KEEP_CAPACITY);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unwritten(outbox: &Outbox) -> Vec<u8> {
        outbox.slices().fold(Vec::new(), |mut all, slice| {
            all.extend_from_slice(&slice);
            all
        })
    }

    #[test]
    fn partial_writes_give_the_same_bytes_as_one_whole_write() {
        let mut random = fastrand::Rng::with_seed(3);
        let (mut whole, mut piecemeal, mut written) = (Outbox::default(), Outbox::default(), Vec::new());
        for number in 0..300 {
            let body = Bytes::from(vec![number as u8; [0, 10, 5000, 8184, 20_000][random.usize(..5)]]);
            whole.content(number, 8192, b"\0\0", &body);
            piecemeal.content(number, 8192, b"\0\0", &body);
            let pending = unwritten(&piecemeal);
            assert_eq!(pending.len(), piecemeal.len());
            let count =
                [1, 29, pending.len() - 1, random.usize(..=pending.len())][random.usize(..4)].min(pending.len());
            written.extend_from_slice(&pending[..count]);
            piecemeal.advance(count);
        }
        written.extend(unwritten(&piecemeal));
        assert!(written == unwritten(&whole));
    }
}
