//! Rewrites the frames that arrive, before lapin parses them.

use std::{
    collections::{BTreeMap, HashMap},
    io,
};

use super::{
    FRAME_BODY, FRAME_END, FRAME_HEADER, FRAME_METHOD, FRAME_START, Returned, Signal, decode_properties, payload_size,
    preamble::PreambleEnd, reader::Reader, write_frame,
};
use crate::{BrokerError, Message};

/// lapin's own limit.
const MAX_FRAME: usize = 16 << 20;

const CONNECTION_CLOSE: (u16, u16) = (10, 50);
const CHANNEL_CLOSE: (u16, u16) = (20, 40);
const BASIC_RETURN: (u16, u16) = (60, 50);
const BASIC_DELIVER: (u16, u16) = (60, 60);
const BASIC_GET_OK: (u16, u16) = (60, 71);
const BASIC_ACK: (u16, u16) = (60, 80);
const BASIC_NACK: (u16, u16) = (60, 120);

struct PartialReturn {
    returned: Returned,
    body: Vec<u8>,
    size: u64,
}

#[derive(Default)]
pub(crate) struct Inbound {
    returning: HashMap<u16, PartialReturn>,
    /// The exchange and routing key of each channel's latest delivery, as they were on the wire.
    routes: BTreeMap<u16, Vec<u8>>,
    /// Set while the output ends with a preamble, which a small body can join.
    preamble: Option<PreambleEnd>,
    /// What was found for publishers, with its channel.
    pub(crate) signals: Vec<(u16, Signal)>,
}

impl Inbound {
    /// Moves each whole frame of `input` to `out`, and returns how many bytes that used.
    pub(crate) fn rewrite(&mut self, input: &[u8], out: &mut Vec<u8>) -> io::Result<usize> {
        let mut rest = input;
        // lapin may have read it by now.
        self.preamble = None;
        while let Some(start) = rest.first_chunk::<FRAME_START>() {
            let size = payload_size(start);
            if size > MAX_FRAME || start[0] > 8 {
                return Err(io::Error::other("the peer does not speak AMQP 0-9-1 here: check the port and TLS"));
            }
            let Some(frame) = rest.split_off(..FRAME_START + size + 1) else { break };
            self.rewrite_frame(frame, out).ok_or_else(|| io::Error::other("the broker sent a malformed frame"))?;
        }
        Ok(input.len() - rest.len())
    }

    fn rewrite_frame(&mut self, frame: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let channel = u16::from_be_bytes([frame[1], frame[2]]);
        let payload = frame[FRAME_START..].strip_suffix(&[FRAME_END])?;
        let preamble = self.preamble.take();
        match frame[0] {
            FRAME_METHOD => return self.method(channel, payload, out),
            kind @ (FRAME_HEADER | FRAME_BODY) if self.returning.contains_key(&channel) => {
                return self.continue_return(channel, kind, payload);
            }
            FRAME_HEADER => {
                self.preamble = Some(PreambleEnd::write(channel, payload, self.routes.get(&channel)?, out)?)
            }
            FRAME_BODY if preamble.is_some_and(|preamble| preamble.take_in(channel, payload, out)) => {}
            _ => out.extend_from_slice(frame),
        }
        Some(())
    }

    fn method(&mut self, channel: u16, payload: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let mut reader = Reader(payload);
        let method = (reader.u16()?, reader.u16()?);
        if !self.returning.is_empty() {
            self.returning.remove(&channel);
        }
        if method == BASIC_RETURN {
            // No escapes here: the names are those that we sent, and the return's owner is found by them.
            let (code, text) = (reader.u16()?, lossy(reader.short()?));
            let (exchange, routing_key) = (lossy(reader.short()?), lossy(reader.short()?));
            let returned = Returned { message: Message::new(Vec::new()), code, text, exchange, routing_key };
            self.returning.insert(channel, PartialReturn { returned, body: Vec::new(), size: 0 });
            return Some(());
        }
        if matches!(method, BASIC_ACK | BASIC_NACK) {
            let (tag, multiple) = (reader.u64()?, reader.u8()? & 1 == 1);
            self.signals.push((channel, Signal::Confirmed { tag, multiple, ack: method == BASIC_ACK }));
            return Some(());
        }
        if matches!(method, BASIC_DELIVER | BASIC_GET_OK) {
            if method == BASIC_DELIVER {
                reader.short()?;
            }
            reader.take(9)?;
            let before_route = &payload[..payload.len() - reader.0.len()];
            reader.short().and_then(|_| reader.short())?;
            let route = self.routes.entry(channel).or_default();
            route.clear();
            route.extend_from_slice(&payload[before_route.len()..payload.len() - reader.0.len()]);
            write_frame(FRAME_METHOD, channel, &[before_route, &[0; 2], reader.0], out);
        } else if matches!(method, CONNECTION_CLOSE | CHANNEL_CLOSE) {
            // RabbitMQ cuts a long reply text at 255 bytes, even inside a character, and lapin takes only UTF-8.
            let (code, text) = (reader.u16()?, lossy(reader.short()?));
            let fitting = &text.as_bytes()[..text.floor_char_boundary(255)];
            write_frame(FRAME_METHOD, channel, &[&payload[..6], &[fitting.len() as u8], fitting, reader.0], out);
            self.signals.push((channel, Signal::Closed(BrokerError::Refused { code, text })));
        } else {
            write_frame(FRAME_METHOD, channel, &[payload], out);
        }
        Some(())
    }

    fn continue_return(&mut self, channel: u16, kind: u8, payload: &[u8]) -> Option<()> {
        let partial = self.returning.get_mut(&channel)?;
        if kind == FRAME_HEADER {
            let mut reader = Reader(payload.get(4..)?);
            partial.size = reader.u64()?;
            partial.returned.message.properties = decode_properties(reader.0).0;
        } else {
            partial.body.extend_from_slice(payload);
        }
        if partial.body.len() as u64 >= partial.size {
            let PartialReturn { mut returned, body, .. } = self.returning.remove(&channel)?;
            returned.message.body = body.into();
            self.signals.push((channel, Signal::Returned(Box::new(returned))));
        }
        Some(())
    }
}

fn lossy(text: &[u8]) -> String {
    String::from_utf8_lossy(text).into_owned()
}
