//! The bytes of AMQP frames that lapin cannot be trusted with.
//!
//! lapin fails a whole connection on a short string that is not UTF-8, an unknown field type or deep nesting, and
//! gives a `basic.return` to the wrong publish. So message properties cross lapin unparsed, in both directions, as a
//! preamble to the body. Returns and confirms are taken out of the stream before lapin sees them.

mod decode;
mod encode;
mod folding;
mod inbound;
mod outbound;
mod preamble;
mod reader;
mod short_string;
mod signal;
#[cfg(test)]
mod tests;

pub(crate) use decode::decode_properties;
pub(crate) use encode::{encode_content, write_table};
pub use folding::{fold_headers, unfold_headers};
pub(crate) use inbound::Inbound;
pub(crate) use outbound::Outbound;
pub use preamble::Incoming;
pub(crate) use preamble::split_preamble;
use short_string::escape;
pub(crate) use short_string::name_flaw;
pub use signal::{Returned, Signal};

/// The header that keeps the bytes of a header table which could not be read.
const UNREADABLE_HEADERS: &str = "x-unreadable-headers";

/// Tables and arrays may be nested this deep.
const MAX_NESTING: usize = 64;

const FRAME_METHOD: u8 = 1;
const FRAME_HEADER: u8 = 2;
const FRAME_BODY: u8 = 3;
const FRAME_END: u8 = 0xCE;
/// A frame's type, channel and size.
const FRAME_START: usize = 7;
/// A content header's class, weight and body size.
const CONTENT_START: usize = 12;
/// All that a content header frame holds besides the properties.
pub(crate) const HEADER_FRAME_OVERHEAD: usize = FRAME_START + CONTENT_START + 1;

/// The property flags, in wire order.
mod flag {
    pub(super) const CONTENT_TYPE: u16 = 1 << 15;
    pub(super) const CONTENT_ENCODING: u16 = 1 << 14;
    pub(super) const HEADERS: u16 = 1 << 13;
    pub(super) const DELIVERY_MODE: u16 = 1 << 12;
    pub(super) const PRIORITY: u16 = 1 << 11;
    pub(super) const CORRELATION_ID: u16 = 1 << 10;
    pub(super) const REPLY_TO: u16 = 1 << 9;
    pub(super) const EXPIRATION: u16 = 1 << 8;
    pub(super) const MESSAGE_ID: u16 = 1 << 7;
    pub(super) const TIMESTAMP: u16 = 1 << 6;
    pub(super) const KIND: u16 = 1 << 5;
    pub(super) const USER_ID: u16 = 1 << 4;
    pub(super) const APP_ID: u16 = 1 << 3;
    pub(super) const CLUSTER_ID: u16 = 1 << 2;
}

/// The payload size that the start of a frame announces.
fn payload_size(start: &[u8; FRAME_START]) -> usize {
    u32::from_be_bytes([start[3], start[4], start[5], start[6]]) as usize
}

/// Returns the size of its payload.
#[inline]
fn write_frame(kind: u8, channel: u16, parts: &[&[u8]], out: &mut Vec<u8>) -> usize {
    let size = parts.iter().map(|part| part.len()).sum::<usize>();
    out.push(kind);
    out.extend_from_slice(&channel.to_be_bytes());
    out.extend_from_slice(&(size as u32).to_be_bytes());
    parts.iter().for_each(|part| out.extend_from_slice(part));
    out.push(FRAME_END);
    size
}

/// Writes a 32-bit size, then whatever `fill` appends, which the size counts.
fn sized<T>(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let at = out.len();
    out.extend_from_slice(&[0; 4]);
    let result = fill(out);
    let size = u32::try_from(out.len() - at - 4).unwrap_or(u32::MAX);
    out[at..at + 4].copy_from_slice(&size.to_be_bytes());
    result
}
