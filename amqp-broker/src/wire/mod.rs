//! AMQP 0-9-1 on the wire, with RabbitMQ's errata.
//!
//! Decoding borrows from the input, and property bytes stay as the publisher wrote them.

mod failure;
pub(crate) mod method;
mod outbox;
pub(crate) mod properties;
mod reader;
pub(crate) mod table;
mod writer;

pub(crate) use failure::{ChannelError, Close, ConnectionError, Failure, NO_ROUTE, Result, reply_name};
pub(crate) use outbox::Outbox;
pub(crate) use reader::{Reader, bits};
pub(crate) use writer::Writer;

pub(crate) const PROTOCOL_HEADER: &[u8; 8] = b"AMQP\0\0\x09\x01";
pub(crate) const METHOD_FRAME: u8 = 1;
pub(crate) const HEADER_FRAME: u8 = 2;
pub(crate) const BODY_FRAME: u8 = 3;
pub(crate) const HEARTBEAT_FRAME: u8 = 8;
pub(crate) const FRAME_END: u8 = 0xCE;
/// Type, channel and size before a frame's payload, and the end marker after it.
pub(crate) const FRAME_OVERHEAD: usize = 8;
/// The smallest `frame_max` that RabbitMQ negotiates, and the limit until it has.
pub(crate) const MIN_FRAME_MAX: u32 = 8192;
pub(crate) const BASIC_CLASS: u16 = 60;

/// The seven bytes that start a frame.
pub(crate) struct FrameStart {
    pub(crate) kind: u8,
    pub(crate) channel: u16,
    pub(crate) size: usize,
}

impl FrameStart {
    #[inline]
    pub(crate) fn peek(input: &[u8]) -> Option<Self> {
        let &[kind, c0, c1, size @ ..] = &input.first_chunk::<7>()?;
        Some(Self { kind: *kind, channel: u16::from_be_bytes([*c0, *c1]), size: u32::from_be_bytes(*size) as usize })
    }
}
