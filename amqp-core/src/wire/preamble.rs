//! A delivery's route and properties cross lapin at the start of its body, where they cost lapin no parsing at all.

use std::sync::Arc;

use bytes::{Buf, Bytes};

use super::{
    CONTENT_START, FRAME_BODY, FRAME_END, FRAME_HEADER, FRAME_START, decode_properties, escape, reader::Reader,
    write_frame,
};
use crate::{DeliveryInfo, Message};

/// What fits the smallest frame that AMQP allows.
const MAX_PAYLOAD: usize = 4096 - FRAME_START - 1;

#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Incoming {
    pub message: Message,
    pub info: DeliveryInfo,
    /// Whether all its properties could be read.
    pub readable: bool,
}

/// The last body frame of a preamble, which ends the output.
pub(super) struct PreambleEnd {
    channel: u16,
    size: usize,
}

impl PreambleEnd {
    /// Writes a content header without properties, and body frames with the route and the properties.
    pub(super) fn write(channel: u16, header: &[u8], route: &[u8], out: &mut Vec<u8>) -> Option<Self> {
        let (content, properties) = header.split_at_checked(CONTENT_START)?;
        let properties_size = u32::try_from(properties.len()).ok()?.to_be_bytes();
        let start_size = route.len() + properties_size.len();
        let body_size = Reader(&content[4..]).u64()?.checked_add((start_size + properties.len()) as u64)?;
        write_frame(FRAME_HEADER, channel, &[&content[..4], &body_size.to_be_bytes(), &[0; 2]], out);

        let (first, rest) = properties.split_at(properties.len().min(MAX_PAYLOAD - start_size));
        let size = write_frame(FRAME_BODY, channel, &[route, &properties_size, first], out);
        let size = rest.chunks(MAX_PAYLOAD).fold(size, |_, chunk| write_frame(FRAME_BODY, channel, &[chunk], out));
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

/// Takes apart a body that lapin delivers.
pub(crate) fn split_preamble(data: Vec<u8>, queue: Arc<str>) -> Incoming {
    let mut reader = Reader(&data);
    let mut name = || {
        let bytes = reader.short().unwrap_or_default();
        str::from_utf8(bytes).map_or_else(|_| escape(bytes), str::to_owned)
    };
    let info = DeliveryInfo::new(queue, name(), name());
    let (properties, readable) = decode_properties(reader.long().unwrap_or_default());
    let preamble_size = data.len() - reader.0.len();
    let mut body = Bytes::from(data);
    body.advance(preamble_size);
    Incoming { message: Message { body, properties }, info, readable }
}
