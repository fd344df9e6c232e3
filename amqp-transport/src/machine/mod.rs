//! The state of one connection. It does no I/O, and is given the time.
//!
//! It stands between three parties. The broker's bytes come in through [`Machine::read_buffer`], and go out through
//! [`Machine::outbound`]. The control side, which is lapin, reads and writes as if it had the socket to itself. And the
//! application acts on the [message channels](Machine::channel) that it has leased. [`routing`] decides which frame
//! goes where.

mod calls;
mod channel;
mod consumers;
mod decoder;
mod liveness;
mod outbound;
mod routing;
mod spares;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use bytes::{Buf, BufMut, BytesMut};
pub(crate) use calls::{CallId, Reply};
use channel::ChannelState;
pub(crate) use channel::{Call, MessageChannel};
pub(crate) use consumers::ConsumerId;
use decoder::Decoder;
use liveness::Liveness;
use outbound::Outbound;
use routing::{Owner, Phase, Route};
use slab::Slab;

use crate::{BrokerError, frame, refusal_log::UserLog};

/// Publishes wait while this much is unwritten. What has not been taken can still be reported as not sent, and a call
/// on a slow link is never far behind.
const MAX_UNWRITTEN: usize = 64 * 1024;
/// Every peer takes frames of this size.
const LEAST_FRAME_MAX: usize = 4096;

/// Names a message channel from its lease to its release. Its number on the wire may pass to another before that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ChannelKey(usize);

/// What has changed, so that whoever waits for it can be woken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    Channel(ChannelKey),
    /// The connection is blocked, is unblocked, or has ended.
    Status,
}

pub(crate) struct Machine {
    decoder: Decoder,
    pub(crate) outbound: Outbound,
    /// The frames that control has yet to read.
    to_control: BytesMut,
    /// The start of a frame that control has not finished writing.
    from_control: BytesMut,
    /// Where in the outgoing stream control's latest frame ends. Zero until it has written the protocol header.
    control_end: u64,
    /// By channel number. A number that is not here is closed.
    routes: BTreeMap<u16, Route>,
    channels: Slab<ChannelState>,
    frame_max: usize,
    liveness: Liveness,
    blocked: Option<String>,
    pub(crate) major_version: Option<u32>,
    pub(crate) has_movable_clock: bool,
    /// Control has sent the connection's close. The broker ignores all that follows it.
    closing: bool,
    /// Why the connection ended. The first reason stands.
    end: Option<BrokerError>,
    changes: Vec<Change>,
    pub(crate) refusal_log: Option<UserLog>,
}

/// The socket's side.
impl Machine {
    pub(crate) fn new(now: Instant) -> Self {
        Self {
            decoder: Decoder::default(),
            outbound: Outbound::default(),
            to_control: BytesMut::new(),
            from_control: BytesMut::new(),
            control_end: 0,
            routes: BTreeMap::new(),
            channels: Slab::new(),
            frame_max: LEAST_FRAME_MAX,
            liveness: Liveness::new(now),
            blocked: None,
            major_version: None,
            has_movable_clock: false,
            closing: false,
            end: None,
            changes: Vec::new(),
            refusal_log: None,
        }
    }

    /// Where to put the next bytes from the broker. Call [`Self::received`] after each read.
    pub(crate) fn read_buffer(&mut self) -> impl BufMut {
        self.decoder.read_buffer()
    }

    /// Acts on what was read. Any bytes show that the peer is alive, even if they complete no frame.
    pub(crate) fn received(&mut self, now: Instant) {
        if let Err(malformed) = self.route_received() {
            self.cut(BrokerError::Disconnected(malformed.to_string()));
        }
        self.liveness.heard(now, self.decoder.awaits_rest());
    }

    /// Bytes have come that TLS cannot give out yet.
    pub(crate) fn received_part_of_record(&mut self, now: Instant) {
        self.liveness.heard(now, true);
    }

    /// Forgets the first `count` bytes of [`Self::outbound`], which the socket has taken.
    pub(crate) fn sent(&mut self, count: usize, now: Instant) {
        self.outbound.advance(count);
        self.liveness.wrote(now);
    }

    /// Ends the connection and all its channels, without a word to the broker.
    pub(crate) fn cut(&mut self, reason: BrokerError) {
        if self.end.is_some() {
            return;
        }
        for (key, channel) in &mut self.channels {
            channel.end.get_or_insert_with(|| reason.clone());
            self.changes.push(Change::Channel(ChannelKey(key)));
        }
        self.end = Some(reason);
        self.blocked = None;
        self.changes.push(Change::Status);
    }

    pub(crate) fn end(&self) -> Option<&BrokerError> {
        self.end.as_ref()
    }

    /// The broker's reason for blocking publishers, while it does.
    pub(crate) fn blocked(&self) -> Option<&str> {
        self.blocked.as_deref()
    }

    pub(crate) fn next_change(&mut self) -> Option<Change> {
        self.changes.pop()
    }

    fn note(&mut self, change: Change) {
        if self.changes.last() != Some(&change) {
            self.changes.push(change);
        }
    }
}

/// Time.
impl Machine {
    /// Takes note of what the handshake has agreed on.
    pub(crate) fn tune(&mut self, frame_max: usize, heartbeat: Duration) {
        self.frame_max = frame_max.max(LEAST_FRAME_MAX);
        self.liveness.heartbeat = heartbeat;
    }

    /// How long the link has been busy bringing messages, in all. An answer has to wait behind them.
    pub(crate) fn transfer_time(&self) -> Duration {
        self.liveness.transfer_time
    }

    /// When to call [`Self::tick`].
    pub(crate) fn next_tick(&self, now: Instant) -> Instant {
        self.liveness.next_tick(now)
    }

    /// Whether a tick would give the peer up now. Read the socket first if so.
    pub(crate) fn is_peer_overdue(&self, now: Instant) -> bool {
        self.liveness.is_dead(now)
    }

    pub(crate) fn tick(&mut self, now: Instant) {
        // So that a connection that has gone idle holds none.
        self.decoder.spares = Default::default();
        if self.liveness.is_dead(now) {
            let limit = self.liveness.heartbeat * 2;
            self.cut(BrokerError::Disconnected(format!("no heartbeat or other word from the broker for {limit:?}")));
        } else if self.to_control.is_empty() {
            // A busy broker sends no heartbeats, and control sees none of the messages. It would call the broker dead.
            frame::put_frame(&mut self.to_control, frame::HEARTBEAT, 0, &[]);
        }
    }

    /// Whether the broker has said nothing at all for `limit`, though it does not block and is not still being written to.
    pub(crate) fn is_mute(&self, now: Instant, limit: Duration) -> bool {
        let is_being_written_to = !self.outbound.is_empty() && self.liveness.since_write(now) < limit;
        self.blocked.is_none() && !is_being_written_to && self.liveness.silence(now) >= limit
    }
}

/// Control's side.
impl Machine {
    pub(crate) fn has_bytes_for_control(&self) -> bool {
        !self.to_control.is_empty()
    }

    /// Returns how many bytes it put in `out`.
    pub(crate) fn control_read(&mut self, out: &mut [u8]) -> usize {
        let count = out.len().min(self.to_control.len());
        self.to_control.copy_to_slice(&mut out[..count]);
        count
    }

    /// The bytes may end anywhere, even in the middle of a frame.
    pub(crate) fn control_write(&mut self, bytes: &[u8]) {
        self.from_control.extend_from_slice(bytes);
        if let Err(malformed) = self.route_written() {
            self.cut(BrokerError::Disconnected(format!("lapin wrote a frame that cannot be sent: {malformed:?}")));
        }
    }

    /// Whether the socket has taken all the whole frames that control has written.
    pub(crate) fn is_control_flushed(&self) -> bool {
        self.outbound.has_written(self.control_end)
    }
}

/// The application's side.
impl Machine {
    /// Makes a message channel of one that control has just opened, and leaves idle from now on.
    pub(crate) fn lease(&mut self, number: u16) -> Result<ChannelKey, BrokerError> {
        if let Some(reason) = &self.end {
            return Err(reason.clone());
        }
        match self.routes.get_mut(&number) {
            Some(route) if route.phase == Phase::Open && route.owner == Owner::Control => {
                let key = ChannelKey(self.channels.insert(ChannelState::new(number)));
                route.owner = Owner::Application(key);
                Ok(key)
            }
            _ => Err(BrokerError::channel_closed()),
        }
    }

    /// `None` once the channel is released.
    pub(crate) fn channel(&mut self, key: ChannelKey) -> Option<MessageChannel<'_>> {
        let state = self.channels.get_mut(key.0)?;
        Some(MessageChannel { state, outbound: &mut self.outbound, frame_max: self.frame_max })
    }

    /// Whether a publish may be added now. On a connection that has ended it may, to learn of that.
    pub(crate) fn has_room(&self) -> bool {
        if self.end.is_some() {
            return true;
        }
        !self.closing && self.blocked.is_none() && self.outbound.len() < MAX_UNWRITTEN
    }

    /// Ends our side of a channel. Control closes it after this, so its close follows all our frames.
    pub(crate) fn end_channel(&mut self, key: ChannelKey, reason: BrokerError) {
        let Some(channel) = self.channels.get_mut(key.0) else { return };
        channel.end.get_or_insert(reason);
        if let Some(route) = self.routes.get_mut(&channel.number)
            && route.owner == Owner::Application(key)
        {
            route.owner = Owner::Nobody;
        }
        self.note(Change::Channel(key));
    }

    /// Forgets a channel that nothing refers to any more. Its key can then be given to another.
    pub(crate) fn release(&mut self, key: ChannelKey) {
        self.end_channel(key, BrokerError::channel_closed());
        self.channels.try_remove(key.0);
    }
}
