//! The buffers of recent large bodies, to be used again once their readers have dropped them.
//!
//! The allocator gives such memory back to the system, and faulting it in again costs more than reading the socket.

use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};

const MOST_BUFFERS: usize = 256;
const MOST_BYTES: usize = 32 << 20;
const LEAST_SIZE: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Spares {
    /// Oldest first. Each is an empty handle on a body's buffer, with that buffer's size.
    buffers: VecDeque<(BytesMut, usize)>,
    bytes: usize,
}

impl Spares {
    /// An empty buffer with room for `size` bytes, and at most as many again.
    pub(super) fn take(&mut self, size: usize) -> BytesMut {
        let is_free =
            |(buffer, room): &mut (BytesMut, usize)| (size..=size * 2).contains(room) && buffer.try_reclaim(*room);
        let index = self.buffers.iter_mut().position(is_free);
        index.and_then(|index| self.remove(index)).unwrap_or_else(|| BytesMut::with_capacity(size))
    }

    /// Gives out the body in a buffer from [`Self::take`], and keeps a handle on that buffer.
    pub(super) fn lend(&mut self, mut buffer: BytesMut) -> Bytes {
        let room = buffer.capacity();
        if room < LEAST_SIZE || self.bytes + room > MOST_BYTES || self.buffers.len() == MOST_BUFFERS {
            return buffer.freeze();
        }
        let body = buffer.split().freeze();
        self.bytes += room;
        self.buffers.push_back((buffer, room));
        body
    }

    fn remove(&mut self, index: usize) -> Option<BytesMut> {
        let (buffer, room) = self.buffers.remove(index)?;
        self.bytes -= room;
        Some(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_is_used_again_only_once_its_body_is_dropped_and_for_a_like_size() {
        let mut spares = Spares::default();
        let mut buffer = spares.take(100_000);
        buffer.resize(100_000, 7);
        let body = spares.lend(buffer);
        let address = body.as_ptr();

        assert_ne!(spares.take(100_000).as_ptr(), address);
        drop(body);
        assert_ne!(spares.take(20_000).as_ptr(), address);
        assert_ne!(spares.take(100_001).as_ptr(), address);
        assert_eq!(spares.take(90_000).as_ptr(), address);
        assert_eq!(spares.bytes, 0);
    }
}
