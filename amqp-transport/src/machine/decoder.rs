//! Cuts the bytes from the broker into frames, and joins the frames of each message on a message channel.
//!
//! A small body is a slice of the read buffer. A large one gets a buffer of its own, and the socket is read straight
//! into that.

use bytes::{Buf, BufMut, Bytes, BytesMut, buf::Limit};

use super::spares::Spares;
use crate::frame::{self, BEFORE_PROPERTIES, FrameStart, Malformed, START_SIZE, method};

const READ_SIZE: usize = 64 * 1024;
/// With less room than this, the read buffer is renewed.
const LEAST_ROOM: usize = 4 * 1024;
/// When this much of a body frame has yet to come, reading it in place saves more than the extra read costs.
const IN_PLACE_SIZE: usize = 16 * 1024;
/// A large frame is likely to be followed by another, so the next read takes little more than that one's start.
const READ_SIZE_AFTER_LARGE_FRAME: usize = 1024;
/// Twice what RabbitMQ can be configured to take.
const MAX_BODY: u64 = 1 << 30;

pub(super) enum Decoded {
    /// A whole frame, with its start and its end octet.
    Frame(FrameStart, Bytes),
    Message(Content),
}

/// A delivery, a fetched message or a return.
pub(super) struct Content {
    pub(super) channel: u16,
    /// The payload of its method frame.
    pub(super) method: Bytes,
    pub(super) properties: Bytes,
    pub(super) body: Bytes,
}

/// A message of which only some frames have come.
struct Partial {
    channel: u16,
    method: Bytes,
    /// `None` until the content header has come.
    properties: Option<Bytes>,
    body_size: usize,
    body: BytesMut,
    /// Else the body is empty, or a slice of the read buffer.
    has_own_buffer: bool,
}

/// A body frame whose start has been taken, and whose payload goes straight into its message.
#[derive(Clone, Copy)]
struct InPlace {
    /// Where its message is in `Decoder::partial`.
    index: usize,
    /// How long the body will be at the end of this frame.
    body_end: usize,
}

#[derive(Default)]
pub(super) struct Decoder {
    buffer: BytesMut,
    /// At most one for each channel. Brokers hardly ever interleave messages, so this is short.
    partial: Vec<Partial>,
    in_place: Option<InPlace>,
    pub(super) spares: Spares,
}

impl Decoder {
    /// Where the next bytes from the socket go. It has room, provided that [`Self::next`] has run dry.
    pub(super) fn read_buffer(&mut self) -> Limit<&mut BytesMut> {
        let mut limit = usize::MAX;
        if let Some(InPlace { index, body_end }) = self.in_place {
            let missing = body_end - self.partial[index].body.len();
            if missing > 0 {
                return (&mut self.partial[index].body).limit(missing);
            }
            limit = READ_SIZE_AFTER_LARGE_FRAME;
        }
        if self.buffer.capacity() - self.buffer.len() < LEAST_ROOM {
            self.buffer.reserve(READ_SIZE);
        }
        (&mut self.buffer).limit(limit)
    }

    /// Whether part of a frame or of a message has come, and the rest has not.
    pub(super) fn awaits_rest(&self) -> bool {
        !self.buffer.is_empty() || !self.partial.is_empty()
    }

    /// The next whole frame or message. Frames are joined only on the channels for which `carries_messages` is true.
    pub(super) fn next(&mut self, carries_messages: impl Fn(u16) -> bool) -> Result<Option<Decoded>, Malformed> {
        loop {
            if let Some(InPlace { index, .. }) = self.in_place {
                // Nothing is read into the buffer before the payload is whole, so its first byte ends the frame.
                let Ok(end) = self.buffer.try_get_u8() else { return Ok(None) };
                if end != frame::END {
                    return Err(Malformed::Frame);
                }
                self.in_place = None;
                if let Some(message) = self.take_if_whole(index) {
                    return Ok(Some(message));
                }
            }

            let Some(start) = FrameStart::read(&self.buffer)? else { return Ok(None) };
            let index = self.partial.iter().position(|partial| partial.channel == start.channel);
            if self.buffer.len() < start.frame_size() {
                self.await_rest(start, index)?;
                return Ok(None);
            }
            if self.buffer[start.frame_size() - 1] != frame::END {
                return Err(Malformed::Frame);
            }

            match (start.kind, index) {
                (frame::HEADER, Some(index)) => self.take_header(start, index)?,
                (frame::BODY, Some(index)) => self.take_body(start, index)?,
                _ => match self.take_other(start, index, &carries_messages) {
                    Some(frame) => return Ok(Some(frame)),
                    None => continue,
                },
            }
            if let Some(message) = index.and_then(|index| self.take_if_whole(index)) {
                return Ok(Some(message));
            }
        }
    }

    /// Takes a frame that continues no message. Returns it, unless it starts one.
    fn take_other(
        &mut self,
        start: FrameStart,
        index: Option<usize>,
        carries_messages: impl Fn(u16) -> bool,
    ) -> Option<Decoded> {
        // A method ends the message that its channel was in the middle of. A close does that.
        if let (frame::METHOD, Some(index)) = (start.kind, index) {
            self.partial.swap_remove(index);
        }
        let has_content = matches!(start.method(&self.buffer), Some(method::DELIVER | method::GET_OK | method::RETURN));
        if !has_content || !carries_messages(start.channel) {
            return Some(Decoded::Frame(start, self.buffer.split_to(start.frame_size()).freeze()));
        }
        let method = self.take_payload(start).freeze();
        let channel = start.channel;
        self.partial.push(Partial {
            channel,
            method,
            properties: None,
            body_size: 0,
            body: BytesMut::new(),
            has_own_buffer: false,
        });
        None
    }

    fn take_header(&mut self, start: FrameStart, index: usize) -> Result<(), Malformed> {
        let mut header = self.take_payload(start);
        let partial = &mut self.partial[index];
        if header.len() < BEFORE_PROPERTIES || partial.properties.is_some() {
            return Err(Malformed::Frame);
        }
        let _class_and_weight = header.get_u32();
        let body_size = header.get_u64();
        if body_size > MAX_BODY {
            return Err(Malformed::Frame);
        }
        partial.body_size = body_size as usize;
        partial.properties = Some(header.freeze());
        Ok(())
    }

    fn take_body(&mut self, start: FrameStart, index: usize) -> Result<(), Malformed> {
        self.partial[index].check_room_for(start)?;
        let payload = self.take_payload(start);
        let partial = &mut self.partial[index];
        if payload.len() == partial.body_size {
            partial.body = payload;
        } else {
            partial.append(&payload, &mut self.spares);
        }
        Ok(())
    }

    /// Prepares for the rest of a frame of which only the first part has come.
    fn await_rest(&mut self, start: FrameStart, index: Option<usize>) -> Result<(), Malformed> {
        let missing = start.frame_size() - self.buffer.len();
        let (frame::BODY, Some(index), IN_PLACE_SIZE..) = (start.kind, index, missing) else { return Ok(()) };
        let partial = &mut self.partial[index];
        partial.check_room_for(start)?;
        self.in_place = Some(InPlace { index, body_end: partial.body.len() + start.payload_size });
        partial.append(&self.buffer[START_SIZE..], &mut self.spares);
        self.buffer.clear();
        Ok(())
    }

    fn take_payload(&mut self, start: FrameStart) -> BytesMut {
        self.buffer.advance(START_SIZE);
        let payload = self.buffer.split_to(start.payload_size);
        self.buffer.advance(1);
        payload
    }

    fn take_if_whole(&mut self, index: usize) -> Option<Decoded> {
        if self.partial[index].body.len() < self.partial[index].body_size {
            return None;
        }
        let Partial { channel, method, properties, body, has_own_buffer, .. } = self.partial.swap_remove(index);
        let body = if has_own_buffer { self.spares.lend(body) } else { body.freeze() };
        Some(Decoded::Message(Content { channel, method, properties: properties?, body }))
    }
}

impl Partial {
    fn check_room_for(&self, body_frame: FrameStart) -> Result<(), Malformed> {
        let fits = self.properties.is_some() && self.body.len() + body_frame.payload_size <= self.body_size;
        if fits { Ok(()) } else { Err(Malformed::Frame) }
    }

    fn append(&mut self, part: &[u8], spares: &mut Spares) {
        if !self.has_own_buffer {
            self.has_own_buffer = true;
            self.body = spares.take(self.body_size);
        }
        self.body.extend_from_slice(part);
    }
}
