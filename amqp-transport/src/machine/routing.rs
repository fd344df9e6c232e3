//! Which frame goes where. The channel number decides, and a close goes to both sides.
//!
//! Control opens and closes every channel, so its frames and the broker's answers show each number's phase. A frame
//! that does not fit the phase is dropped, as AMQP demands. Sent on, it would fail the whole connection: RabbitMQ does
//! that for a frame behind `close-ok`, and lapin for one on a channel that it does not know.

use bytes::Buf;

use super::{Change, ChannelKey, Machine, decoder::Decoded};
use crate::{
    BrokerError, Refusal,
    frame::{self, FrameStart, Malformed, method, take_short, take_text},
};

/// The first thing that a client writes. It is no frame.
const PROTOCOL_HEADER_SIZE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Route {
    pub(super) phase: Phase,
    pub(super) owner: Owner,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// Control has sent `open`.
    Opening,
    Open,
    /// Control has sent `close`.
    Closing,
    /// The broker has sent `close`, and control owes it a `close-ok`.
    ClosedByBroker,
}

/// Who gets the frames that are not about opening or closing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Owner {
    Control,
    Application(ChannelKey),
    /// It was a message channel, and is about to be closed. The broker requeues what it still delivers.
    Nobody,
}

/// From the broker.
impl Machine {
    pub(super) fn route_received(&mut self) -> Result<(), Malformed> {
        while self.end.is_none() {
            let routes = &self.routes;
            let is_leased = |number| matches!(routes.get(&number), Some(Route { owner: Owner::Application(_), .. }));
            match self.decoder.next(is_leased)? {
                None => break,
                Some(Decoded::Frame(start, frame)) if start.channel == 0 => self.on_connection_frame(start, &frame)?,
                Some(Decoded::Frame(start, frame)) => self.on_channel_frame(start, &frame)?,
                Some(Decoded::Message(content)) => {
                    let Some(&Route { owner: Owner::Application(key), .. }) = self.routes.get(&content.channel) else {
                        continue;
                    };
                    if let Some(mut channel) = self.channel(key) {
                        channel.on_content(content)?;
                    }
                    self.note(Change::Channel(key));
                }
            }
        }
        Ok(())
    }

    fn on_connection_frame(&mut self, start: FrameStart, frame: &[u8]) -> Result<(), Malformed> {
        match start.method(frame) {
            Some(method::CONNECTION_CLOSE) => {
                let reason = self.pass_close(start, frame)?;
                // The socket is closed before control could answer.
                self.outbound.put_method(0, method::CONNECTION_CLOSE_OK, &[]);
                self.cut(reason);
                return Ok(());
            }
            Some(method::CONNECTION_CLOSE_OK) => self.cut(BrokerError::Closed),
            Some(method::CONNECTION_START) => {
                self.major_version = major_version(frame);
                self.has_movable_clock = server_property(frame, b"\x0dmovable_clockt").is_some();
            }
            Some(method::CONNECTION_BLOCKED) => {
                self.blocked = Some(take_text(&mut fields(start, frame))?);
                self.note(Change::Status);
            }
            Some(method::CONNECTION_UNBLOCKED) => {
                self.blocked = None;
                self.note(Change::Status);
            }
            _ => {}
        }
        self.to_control.extend_from_slice(frame);
        Ok(())
    }

    fn on_channel_frame(&mut self, start: FrameStart, frame: &[u8]) -> Result<(), Malformed> {
        let Some(route) = self.routes.get_mut(&start.channel) else { return Ok(()) };
        match (start.method(frame), route.phase, route.owner) {
            (_, Phase::ClosedByBroker, _) => {}
            // If this crosses a close of ours, the broker's `close-ok` for that comes later or never. It is dropped.
            (Some(method::CHANNEL_CLOSE), _, owner) => {
                route.phase = Phase::ClosedByBroker;
                self.on_channel_close(owner, start, frame)?;
            }
            (Some(method::CHANNEL_OPEN_OK), Phase::Opening, _) => {
                route.phase = Phase::Open;
                self.to_control.extend_from_slice(frame);
            }
            (Some(method::CHANNEL_CLOSE_OK), Phase::Closing, _) => {
                self.routes.remove(&start.channel);
                self.to_control.extend_from_slice(frame);
            }
            // These are late frames of an earlier channel with this number.
            (Some(method::CHANNEL_OPEN_OK | method::CHANNEL_CLOSE_OK), ..) | (_, Phase::Opening, _) => {}
            (_, _, Owner::Control) => self.to_control.extend_from_slice(frame),
            (Some(_), _, Owner::Application(key)) => {
                if let Some(mut channel) = self.channel(key) {
                    channel.on_method(start.payload(frame))?;
                }
                self.note(Change::Channel(key));
            }
            (None, _, Owner::Application(_)) => return Err(Malformed::Frame),
            (_, _, Owner::Nobody) => {}
        }
        Ok(())
    }

    /// Our side ends before control can answer, so no frame of ours follows the `close-ok`.
    fn on_channel_close(&mut self, owner: Owner, start: FrameStart, frame: &[u8]) -> Result<(), Malformed> {
        let reason = self.pass_close(start, frame)?;
        if let Owner::Application(key) = owner {
            self.end_channel(key, reason.clone());
        }
        // Up to 4.2.5, RabbitMQ leaves such a connection open and refuses all its work. A new one logs in afresh.
        if reason.refusal() == Some(Refusal::LoginExpired) {
            // The other channels must not take it for a refusal of their own.
            self.cut(BrokerError::Disconnected(reason.to_string()));
        }
        Ok(())
    }

    /// Passes the close of a channel or of the connection to control, and returns its reason.
    fn pass_close(&mut self, start: FrameStart, frame: &[u8]) -> Result<BrokerError, Malformed> {
        let mut rest = fields(start, frame);
        let code = rest.try_get_u16()?;
        let text = take_short(&mut rest)?;
        let readable = text.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        if readable.len() == text.len() {
            self.to_control.extend_from_slice(frame);
        } else {
            // RabbitMQ cuts a long text even inside a character, and lapin fails the connection on what is not UTF-8.
            // So control gets a close that stops before that character.
            let method_and_code = &start.payload(frame)[..6];
            let parts = [method_and_code, &[readable.len() as u8], readable.as_bytes(), rest];
            frame::put_frame(&mut self.to_control, frame::METHOD, start.channel, &parts);
        }
        let text = String::from_utf8_lossy(text).into_owned();
        if let Some(log) = &self.refusal_log {
            log.record(code, &text);
        }
        Ok(BrokerError::Refused { code, text })
    }
}

/// From control.
impl Machine {
    pub(super) fn route_written(&mut self) -> Result<(), Malformed> {
        if self.control_end == 0 {
            if self.from_control.len() < PROTOCOL_HEADER_SIZE {
                return Ok(());
            }
            let header = self.from_control.split_to(PROTOCOL_HEADER_SIZE);
            self.send_for_control(&header);
        }
        while let Some(start) = FrameStart::read(&self.from_control)?
            && self.from_control.len() >= start.frame_size()
        {
            let frame = self.from_control.split_to(start.frame_size());
            if self.end.is_none() && self.admit_from_control(start.channel, start.method(&frame)) {
                self.send_for_control(&frame);
            }
        }
        Ok(())
    }

    /// Follows the channel's phase, and returns whether the frame may go to the broker.
    fn admit_from_control(&mut self, number: u16, method: Option<u32>) -> bool {
        if number == 0 {
            self.closing |= method == Some(method::CONNECTION_CLOSE);
            return true;
        }
        let Some(route) = self.routes.get_mut(&number) else {
            let opens = method == Some(method::CHANNEL_OPEN);
            if opens {
                self.routes.insert(number, Route { phase: Phase::Opening, owner: Owner::Control });
            }
            return opens;
        };
        match (method, route.phase) {
            (Some(method::CHANNEL_CLOSE_OK), Phase::ClosedByBroker) => {
                self.routes.remove(&number);
                true
            }
            (_, Phase::ClosedByBroker | Phase::Closing) => false,
            (Some(method::CHANNEL_CLOSE), _) => {
                route.phase = Phase::Closing;
                if let Owner::Application(key) = route.owner {
                    self.end_channel(key, BrokerError::channel_closed());
                }
                true
            }
            _ => true,
        }
    }

    fn send_for_control(&mut self, bytes: &[u8]) {
        self.outbound.put_bytes(bytes);
        self.control_end = self.outbound.end();
    }
}

/// What follows the method id in a whole method frame.
fn fields(start: FrameStart, frame: &[u8]) -> &[u8] {
    &start.payload(frame)[size_of::<u32>()..]
}

/// What follows a name and its type among the server's properties, which lapin does not pass on.
fn server_property<'a>(start: &'a [u8], name_and_type: &[u8]) -> Option<&'a [u8]> {
    let name = start.windows(name_and_type.len()).position(|bytes| bytes == name_and_type)?;
    start.get(name + name_and_type.len()..)
}

fn major_version(start: &[u8]) -> Option<u32> {
    let text = server_property(start, b"\x07versionS")?.get(size_of::<u32>()..)?;
    str::from_utf8(text.split(|byte| !byte.is_ascii_digit()).next()?).ok()?.parse().ok()
}
