//! The bytes that wait for the socket. There is one queue for ours and lapin's, so they leave in the order they came.

use std::{collections::VecDeque, io::IoSlice};

use bytes::{Buf, Bytes, BytesMut};

use crate::{
    Publication, Settlement,
    frame::{self, FrameStart, method, put_frame},
};

/// A larger piece of a body is written from where it is. For a smaller one, a copy costs less than a slice of its own.
const LARGEST_COPY: usize = 4096;

/// Only whole frames are added, so frames of different writers never mix.
#[derive(Default)]
pub(crate) struct Outbound {
    /// What goes out before `tail`.
    pieces: VecDeque<Bytes>,
    /// The size of `pieces`.
    pieces_size: usize,
    tail: BytesMut,
    /// How many bytes have been written since the start.
    written: u64,
}

impl Outbound {
    pub(crate) fn len(&self) -> usize {
        self.pieces_size + self.tail.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Points `slices` at the next bytes to write, and returns how many of them it used.
    pub(crate) fn peek<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        let pieces = self.pieces.iter().map(|piece| &piece[..]).chain([&self.tail[..]]);
        let mut used = 0;
        for (slice, piece) in slices.iter_mut().zip(pieces) {
            *slice = IoSlice::new(piece);
            used += 1;
        }
        used
    }

    /// Forgets the first `count` bytes, which the socket has taken.
    pub(super) fn advance(&mut self, mut count: usize) {
        self.written += count as u64;
        while let Some(piece) = self.pieces.front_mut() {
            let taken = count.min(piece.len());
            piece.advance(taken);
            self.pieces_size -= taken;
            count -= taken;
            if !piece.is_empty() {
                return;
            }
            self.pieces.pop_front();
        }
        self.tail.advance(count);
    }

    /// The position in the stream at which the next frame will start.
    pub(super) fn end(&self) -> u64 {
        self.written + self.len() as u64
    }

    pub(super) fn has_written(&self, position: u64) -> bool {
        self.written >= position
    }

    pub(super) fn put_bytes(&mut self, whole_frames: &[u8]) {
        self.tail.extend_from_slice(whole_frames);
    }

    pub(super) fn put_method(&mut self, channel: u16, method: u32, fields: &[u8]) {
        put_frame(&mut self.tail, frame::METHOD, channel, &[&method.to_be_bytes(), fields]);
    }

    pub(super) fn put_settlement(&mut self, channel: u16, tag: u64, settlement: Settlement) {
        let (method, flags) = match settlement {
            Settlement::Ack => (method::ACK, 0),
            Settlement::Reject => (method::REJECT, 0),
            Settlement::Requeue => (method::REJECT, 0b01),
            // A nack has its requeue flag behind the flag for "multiple".
            Settlement::HandBack => (method::NACK, 0b10),
        };
        self.put_tagged(channel, method, tag, flags);
    }

    pub(super) fn put_multiple_ack(&mut self, channel: u16, tag: u64) {
        self.put_tagged(channel, method::ACK, tag, 0b01);
    }

    fn put_tagged(&mut self, channel: u16, method: u32, tag: u64, flags: u8) {
        put_frame(&mut self.tail, frame::METHOD, channel, &[&method.to_be_bytes(), &tag.to_be_bytes(), &[flags]]);
    }

    pub(super) fn put_publication(&mut self, channel: u16, publication: &Publication, frame_max: usize) {
        put_frame(&mut self.tail, frame::METHOD, channel, &[publication.method()]);
        put_frame(&mut self.tail, frame::HEADER, channel, &[publication.content_header()]);
        let body = publication.body();
        for payload in body.chunks(frame_max - frame::OVERHEAD) {
            if payload.len() <= LARGEST_COPY {
                put_frame(&mut self.tail, frame::BODY, channel, &[payload]);
                continue;
            }
            let start = FrameStart { kind: frame::BODY, channel, payload_size: payload.len() };
            self.tail.extend_from_slice(&start.to_bytes());
            self.pieces_size += self.tail.len() + payload.len();
            self.pieces.push_back(self.tail.split().freeze());
            self.pieces.push_back(body.slice_ref(payload));
            self.tail.extend_from_slice(&[frame::END]);
        }
    }
}
