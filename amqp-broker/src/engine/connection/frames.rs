//! Cuts a connection's input into frames, and hands each to whatever it is for.

use super::Phase;
use crate::engine::{ConnectionId, Engine};
use crate::wire::method::{self, Method};
use crate::wire::{
    BODY_FRAME, Code, FRAME_END, FRAME_OVERHEAD, Failure, FrameStart, HEADER_FRAME, HEARTBEAT_FRAME, METHOD_FRAME,
    Reader, Result,
};

/// Describes a frame as RabbitMQ does in its errors.
fn describe(kind: u8, payload: &[u8]) -> String {
    let shown: Vec<_> = payload.iter().take(16).map(u8::to_string).collect();
    let which = if payload.len() > 16 { "first 16" } else { "all" };
    format!("type {kind}, {which} octets = <<{}>>", shown.join(","))
}

/// How many bytes complete the frame that `partial` starts, or at least tell its size.
fn missing(partial: &[u8]) -> usize {
    match FrameStart::peek(partial).filter(|_| partial.len() >= FRAME_OVERHEAD) {
        Some(start) => start.size.saturating_add(FRAME_OVERHEAD).saturating_sub(partial.len()),
        None => FRAME_OVERHEAD - partial.len(),
    }
}

impl Engine {
    /// Takes bytes from a socket. Whole frames are read where they lie; only the remainder is copied.
    pub(crate) fn receive(&mut self, id: ConnectionId, mut input: &[u8]) {
        let Some(connection) = self.connections.get_mut(id) else { return };
        if !input.is_empty() {
            connection.silent_ticks = 0;
        }
        let mut inbox = std::mem::take(&mut connection.inbox);
        while !inbox.is_empty() {
            let wanted = Some(missing(&inbox)).filter(|&count| count > 0).unwrap_or(usize::MAX);
            inbox.extend_from_slice(input.split_off(..wanted.min(input.len())).unwrap_or_default());
            let used = self.read_frames(id, &inbox);
            inbox.drain(..used);
            if input.is_empty() {
                break;
            }
        }
        if !input.is_empty() {
            let used = self.read_frames(id, input);
            inbox.extend_from_slice(&input[used..]);
        }
        self.connections[id].inbox = inbox;
    }

    /// Gives the number of bytes that it is done with.
    fn read_frames(&mut self, id: ConnectionId, input: &[u8]) -> usize {
        let mut rest = input;
        loop {
            let connection = &self.connections[id];
            if connection.phase >= Phase::Closed {
                return input.len();
            }
            if connection.is_paused(self.config.max_message_size) {
                break;
            }
            if connection.phase == Phase::Header {
                let Some(header) = rest.split_off(..8) else { break };
                self.on_protocol_header(id, header);
                continue;
            }
            let Some(FrameStart { kind, channel, size }) = FrameStart::peek(rest) else { break };
            // RabbitMQ lets the payload alone reach `frame_max`, since some clients count that way.
            if size > connection.frame_max as usize {
                let limit = connection.frame_max as usize - FRAME_OVERHEAD;
                self.lose_framing(id, format!("{}: {{frame_too_large,{size},{limit}}}", describe(kind, &[])));
                continue;
            }
            let Some([_, _, _, _, _, _, _, payload @ .., end]) = rest.split_off(..size + FRAME_OVERHEAD) else { break };
            if *end == FRAME_END {
                self.on_frame(id, kind, channel, payload);
                self.run_queues();
            } else {
                self.lose_framing(id, format!("{}: {{invalid_frame_end_marker,{end}}}", describe(kind, payload)));
            }
        }
        input.len() - rest.len()
    }

    /// Nothing after a broken frame can be read, not even the answer to a close.
    #[cold]
    fn lose_framing(&mut self, id: ConnectionId, reason: String) {
        self.close_connection(id, &Code::FRAME_ERROR.because(reason), method::NONE);
        self.end_connection(id, Phase::Closed);
    }

    #[inline]
    fn on_frame(&mut self, id: ConnectionId, kind: u8, number: u16, payload: &[u8]) {
        let mut cause = method::NONE;
        if let Err(failure) = self.try_frame(id, kind, number, payload, &mut cause) {
            self.fail(id, number, &failure, cause);
        }
    }

    #[inline]
    fn try_frame(&mut self, id: ConnectionId, kind: u8, number: u16, payload: &[u8], cause: &mut Method) -> Result {
        let connection = &self.connections[id];
        let (phase, channel) = (connection.phase, connection.channels.get(&number).copied());
        let mut fields = Reader(payload);
        match (kind, channel) {
            (METHOD_FRAME, Some(channel)) => {
                let method = fields.u32()?;
                *cause = if self.channels[channel].incoming.is_complete() { method } else { method::BASIC_PUBLISH };
                self.on_channel_method(channel, method, fields)
            }
            (HEADER_FRAME | BODY_FRAME, Some(channel)) if self.channels[channel].closing => Ok(()),
            (HEADER_FRAME | BODY_FRAME, Some(channel)) => {
                if !self.channels[channel].incoming.is_complete() {
                    *cause = method::BASIC_PUBLISH;
                }
                match kind {
                    HEADER_FRAME => self.on_content_header(channel, fields),
                    _ => self.on_content_body(channel, payload),
                }
            }
            (METHOD_FRAME, None) if number == 0 => {
                *cause = fields.u32()?;
                self.on_connection_method(id, *cause, fields)
            }
            _ if phase == Phase::Closing => Ok(()),
            (HEARTBEAT_FRAME, _) if number == 0 => Ok(()),
            (METHOD_FRAME, None) if phase == Phase::Running => {
                connection.check_channel_limit()?;
                *cause = fields.u32()?;
                self.open_channel(id, number, *cause)
            }
            (HEADER_FRAME | BODY_FRAME, None) if phase == Phase::Running && number != 0 => {
                Err(Code::UNEXPECTED_FRAME.because("expected method frame, got non method frame instead"))
            }
            (METHOD_FRAME | HEADER_FRAME | BODY_FRAME | HEARTBEAT_FRAME, _) => {
                Err(Code::UNEXPECTED_FRAME.because(describe(kind, payload)))
            }
            _ => Err(Code::FRAME_ERROR.because(format!("{}: unknown_frame", describe(kind, payload)))),
        }
    }

    #[cold]
    fn fail(&mut self, id: ConnectionId, number: u16, failure: &Failure, cause: Method) {
        let connection = &self.connections[id];
        match connection.channels.get(&number) {
            Some(&channel) if !failure.ends_connection() => self.close_channel(channel, failure, cause),
            // RabbitMQ tells a client nothing of an error this early.
            None if connection.phase < Phase::Opening => {
                tracing::debug!(peer = %connection.peer, "ending a handshake: {failure}");
                self.end_connection(id, Phase::Closed);
            }
            _ => self.close_connection(id, failure, cause),
        }
    }
}
