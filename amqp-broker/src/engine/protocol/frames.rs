//! Cuts a connection's input into frames, and hands each to whatever it is for.

use crate::engine::clients::Phase;
use crate::engine::request::Request;
use crate::engine::scope::Caller;
use crate::engine::{ChannelId, ConnectionId, Engine};
use crate::wire::method::{self, Method};
use crate::wire::{
    BODY_FRAME, ConnectionError, FRAME_END, FRAME_OVERHEAD, Failure, FrameStart, HEADER_FRAME, HEARTBEAT_FRAME,
    METHOD_FRAME, Reader, Result,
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
        let Some(connection) = self.cx.clients.connections.get_mut(id) else { return };
        if !input.is_empty() {
            connection.silent_ticks = 0;
        }
        let mut inbox = std::mem::take(&mut connection.inbox);
        while !inbox.is_empty() {
            let wanted = match missing(&inbox) {
                0 => usize::MAX,
                count => count,
            };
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
        self.cx.clients.connections[id].inbox = inbox;
    }

    /// Gives the number of bytes that it is done with.
    fn read_frames(&mut self, id: ConnectionId, input: &[u8]) -> usize {
        let mut rest = input;
        loop {
            let connection = &self.cx.clients.connections[id];
            if connection.phase >= Phase::Closed {
                return input.len();
            }
            if connection.is_paused() {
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
                self.topology.run(&mut self.cx);
            } else {
                self.lose_framing(id, format!("{}: {{invalid_frame_end_marker,{end}}}", describe(kind, payload)));
            }
        }
        input.len() - rest.len()
    }

    /// Nothing after a broken frame can be read, not even the answer to a close.
    #[cold]
    fn lose_framing(&mut self, id: ConnectionId, reason: String) {
        self.close_connection(id, ConnectionError::BadFrame.because(reason).to_close(), method::NONE);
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
        let connection = &self.cx.clients.connections[id];
        let phase = connection.phase;
        if let Some(&channel) = connection.channels.get(&number)
            && matches!(kind, METHOD_FRAME | HEADER_FRAME | BODY_FRAME)
        {
            let caller = Caller { vhost: connection.vhost, login: connection.login, connection: Some(id) };
            return self.on_channel_frame(channel, caller, kind, Reader(payload), cause);
        }
        let mut fields = Reader(payload);
        match kind {
            METHOD_FRAME if number == 0 => {
                *cause = fields.u32()?;
                self.on_connection_method(id, *cause, fields)
            }
            _ if phase == Phase::Closing => Ok(()),
            HEARTBEAT_FRAME if number == 0 => Ok(()),
            METHOD_FRAME if phase == Phase::Running => {
                self.check_channel_limits(id)?;
                *cause = fields.u32()?;
                self.open_channel(id, number, *cause)
            }
            HEADER_FRAME | BODY_FRAME if phase == Phase::Running && number != 0 => {
                Err(ConnectionError::UnexpectedFrame.because("expected method frame, got non method frame instead"))
            }
            METHOD_FRAME | HEADER_FRAME | BODY_FRAME | HEARTBEAT_FRAME => {
                Err(ConnectionError::UnexpectedFrame.because(describe(kind, payload)))
            }
            _ => Err(ConnectionError::BadFrame.because(format!("{}: unknown_frame", describe(kind, payload)))),
        }
    }

    #[inline]
    fn on_channel_frame(
        &mut self,
        id: ChannelId,
        caller: Caller,
        kind: u8,
        mut payload: Reader<'_>,
        cause: &mut Method,
    ) -> Result {
        let channel = &self.cx.clients.channels[id];
        let is_closing = channel.is_closing;
        if !channel.incoming.is_complete() {
            *cause = method::BASIC_PUBLISH;
        }
        let mut request = Request { id, scope: self.scope_of(caller) };
        match kind {
            METHOD_FRAME => {
                let method = payload.u32()?;
                if *cause == method::NONE {
                    *cause = method;
                }
                request.on_method(method, payload)
            }
            _ if is_closing => Ok(()),
            HEADER_FRAME => request.on_content_header(payload),
            _ => request.on_content_body(payload.0),
        }
    }

    #[cold]
    fn fail(&mut self, id: ConnectionId, number: u16, failure: &Failure, cause: Method) {
        let connection = &self.cx.clients.connections[id];
        let close = failure.to_close();
        match (failure, connection.channels.get(&number)) {
            (Failure::Channel(..), Some(&channel)) => self.topology.close_channel(channel, close, cause, &mut self.cx),
            // RabbitMQ tells a client nothing of an error this early.
            _ if connection.phase < Phase::Opening => {
                tracing::debug!(peer = %connection.peer, "ending a handshake: {close}");
                self.end_connection(id, Phase::Closed);
            }
            _ => self.close_connection(id, close, cause),
        }
    }
}
