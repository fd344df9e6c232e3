//! A delivery's properties cross lapin at the start of its body, where they cost lapin no parsing at all.

use bytes::{Buf, Bytes};

use super::{
    CONTENT_START, FRAME_BODY, FRAME_END, FRAME_HEADER, FRAME_START, decode_properties, escape, reader::Reader,
};
use crate::Message;

/// What fits the smallest frame that AMQP allows.
const MAX_PAYLOAD: usize = 4096 - FRAME_START - 1;

/// The last body frame of a preamble, which ends the output.
pub(super) struct Preamble {
    channel: u16,
    size: usize,
}

impl Preamble {
    /// Writes a content header without properties, and body frames with the binary routing key and the properties.
    pub(super) fn write(channel: u16, header: &[u8], binary_key: Option<&[u8]>, out: &mut Vec<u8>) -> Option<Self> {
        let (content, properties) = header.split_at_checked(CONTENT_START)?;
        let key = binary_key.unwrap_or_default();
        let (key_size, properties_size) = ([u8::try_from(key.len()).ok()?], u32::try_from(properties.len()).ok()?);
        let start = [&key_size, key, &properties_size.to_be_bytes()];
        let start_size = start.iter().map(|part| part.len()).sum::<usize>();
        let body_size = Reader(&content[4..]).u64()?.checked_add((start_size + properties.len()) as u64)?;
        frame(FRAME_HEADER, channel, &[&content[..4], &body_size.to_be_bytes(), &[0; 2]], out);

        let (first, rest) = properties.split_at(properties.len().min(MAX_PAYLOAD - start_size));
        let size = frame(FRAME_BODY, channel, &[start[0], start[1], start[2], first], out);
        let size = rest.chunks(MAX_PAYLOAD).fold(size, |_, chunk| frame(FRAME_BODY, channel, &[chunk], out));
        Some(Self { channel, size })
    }

    /// Appends a small body to that frame, which saves lapin one. Returns whether it did.
    pub(super) fn take_in(self, channel: u16, body: &[u8], out: &mut Vec<u8>) -> bool {
        let size = self.size + body.len();
        let fits = channel == self.channel && size <= MAX_PAYLOAD;
        if fits {
            out.pop();
            let payload = out.len() - self.size;
            out[payload - 4..payload].copy_from_slice(&(size as u32).to_be_bytes());
            out.extend_from_slice(body);
            out.push(FRAME_END);
        }
        fits
    }
}

/// Returns the size of its payload.
fn frame(kind: u8, channel: u16, parts: &[&[u8]], out: &mut Vec<u8>) -> usize {
    let size = parts.iter().map(|part| part.len()).sum::<usize>();
    out.push(kind);
    out.extend_from_slice(&channel.to_be_bytes());
    out.extend_from_slice(&(size as u32).to_be_bytes());
    parts.iter().for_each(|part| out.extend_from_slice(part));
    out.push(FRAME_END);
    size
}

/// The message in a body that lapin delivers, whether all its properties could be read, and its binary routing key.
pub(crate) fn split_preamble(data: Vec<u8>) -> (Message, bool, Option<String>) {
    let mut reader = Reader(&data);
    let key = reader.short().filter(|key| !key.is_empty()).map(escape);
    let (properties, readable) = decode_properties(reader.long().unwrap_or_default());
    let preamble_size = data.len() - reader.0.len();
    let mut body = Bytes::from(data);
    body.advance(preamble_size);
    (Message { body, properties }, readable, key)
}
