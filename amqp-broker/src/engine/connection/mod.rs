//! Connections: their state, heartbeats, blocking and closing, and what they ask of their sockets.

mod frames;
mod handshake;

use std::collections::BTreeSet;
use std::net::SocketAddr;

use bytes::Bytes;
use foldhash::HashMap;

use super::clock::{Micros, RealTimer, TimerKey, micros};
use super::message::Head;
use super::queue::Waiting;
use super::{ChannelId, ConnectionId, Engine, QueueId, VhostId};
use crate::wire::method::{self, Method};
use crate::wire::{Code, Failure, HEARTBEAT_FRAME, MIN_FRAME_MAX, Outbox, Result, Writer};
use crate::{Stage, Table, Value};

/// With this much unwritten, a connection gets no more deliveries.
const CONGESTED: usize = 1 << 20;
/// With this much more than one message unwritten, its requests are no longer read either.
const BACKLOG: usize = 8 << 20;
/// How long a client has to answer a close, and then to close its socket.
const CLOSE_TIMEOUT: Micros = 3_000_000;
/// How long a client that asked for the close has to close its socket.
const LEAVE_TIMEOUT: Micros = 30_000_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Header,
    Starting,
    Tuning,
    Opening,
    Running,
    /// The broker has sent `connection.close`.
    Closing,
    /// Nothing more is said. What is unwritten still goes out.
    Closed,
    Dropped,
}

/// What a connection wants of its socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Link {
    /// Write the outbox, and read if `reading`.
    Open {
        reading: bool,
    },
    /// Write the outbox, end the stream, and read until the client ends its own.
    Ending,
    /// Neither read nor write.
    Muted,
    Dropped,
}

pub(super) struct Connection {
    pub(super) serial: u64,
    pub(super) peer: SocketAddr,
    pub(super) connected_at: Micros,
    pub(super) phase: Phase,
    pub(super) user: String,
    pub(super) vhost: VhostId,
    pub(super) client_properties: Table,
    pub(super) channel_max: u16,
    pub(super) frame_max: u32,
    pub(super) heartbeat_seconds: u16,

    pub(super) channels: HashMap<u16, ChannelId>,
    pub(super) exclusive_queues: BTreeSet<QueueId>,
    /// The announced size of the bodies that its channels are receiving.
    pub(super) unfinished: usize,

    /// Part of a frame, or frames that came while it could not go on.
    inbox: Vec<u8>,
    pub(super) outbox: Outbox,
    pub(super) waiting: Waiting,
    pub(super) blocked: bool,
    pub(super) muted: bool,
    pub(super) woken: bool,
    /// The client asked for the close. Go's would take it for a failure if the broker then ended the stream first.
    leaving: bool,

    timer: Option<TimerKey>,
    /// Half heartbeat intervals since anything came in.
    silent_ticks: u8,
    wrote_this_tick: bool,
}

impl Connection {
    pub(super) fn supports(&self, capability: &str) -> bool {
        matches!(self.client_properties.get("capabilities"), Some(Value::Table(all)) if all.is_true(capability))
    }

    /// The limit is on how many channels are open, not on their numbers.
    fn check_channel_limit(&self) -> Result {
        let (open, limit) = (self.channels.len(), self.channel_max);
        if limit == 0 || open < limit.into() {
            return Ok(());
        }
        Err(Code::NOT_ALLOWED
            .because(format!("number of channels opened ({open}) has reached the negotiated channel_max ({limit})")))
    }

    #[inline]
    pub(super) fn is_congested(&self) -> bool {
        self.outbox.len() >= CONGESTED
    }

    #[inline]
    fn is_paused(&self, max_message_size: usize) -> bool {
        self.muted || self.blocked || self.outbox.len().saturating_sub(BACKLOG) > max_message_size
    }

    #[inline]
    pub(super) fn wake(&mut self, id: ConnectionId, woken: &mut Vec<ConnectionId>) {
        if !std::mem::replace(&mut self.woken, true) {
            woken.push(id);
        }
    }

    #[inline]
    pub(super) fn send_content(&mut self, channel: u16, head: &Head, body: &Bytes) {
        self.outbox.content(channel, self.frame_max as usize, head.raw_properties(), body);
    }
}

impl Engine {
    /// Takes a new socket, unless connections are being refused.
    pub(crate) fn accept(&mut self, peer: SocketAddr) -> Option<ConnectionId> {
        if self.faults.refusing {
            return None;
        }
        self.last_connection += 1;
        let id = self.connections.insert(Connection {
            serial: self.last_connection,
            peer,
            connected_at: self.clock.now,
            phase: Phase::Header,
            user: String::new(),
            vhost: VhostId::default(),
            client_properties: Table::new(),
            channel_max: 0,
            frame_max: MIN_FRAME_MAX,
            heartbeat_seconds: 0,
            channels: HashMap::default(),
            exclusive_queues: BTreeSet::new(),
            unfinished: 0,
            inbox: Vec::new(),
            outbox: Outbox::default(),
            waiting: Waiting::default(),
            blocked: false,
            muted: false,
            woken: false,
            leaving: false,
            timer: None,
            silent_ticks: 0,
            wrote_this_tick: false,
        });
        self.mute_if_at(id, Stage::Accept);
        self.set_connection_timer(id, micros(self.config.handshake_timeout));
        Some(id)
    }

    pub(crate) fn link(&self, id: ConnectionId) -> Link {
        let connection = &self.connections[id];
        match connection.phase {
            _ if connection.muted => Link::Muted,
            Phase::Dropped => Link::Dropped,
            Phase::Closed if connection.leaving => Link::Open { reading: true },
            Phase::Closed => Link::Ending,
            _ => Link::Open { reading: !connection.is_paused(self.config.max_message_size) },
        }
    }

    pub(crate) fn outbox(&self, id: ConnectionId) -> &Outbox {
        &self.connections[id].outbox
    }

    /// The socket took `count` bytes of the outbox.
    pub(crate) fn written(&mut self, id: ConnectionId, count: usize) {
        let connection = &mut self.connections[id];
        if connection.is_paused(self.config.max_message_size) {
            self.resumable.push(id);
        }
        connection.outbox.advance(count);
        connection.wrote_this_tick = true;
        if !connection.is_congested() {
            for consumer in connection.waiting.take() {
                self.resume_consumer(consumer);
            }
        }
    }

    /// The socket is gone. This is the last call that may name the connection.
    pub(crate) fn disconnected(&mut self, id: ConnectionId) {
        self.end_connection(id, Phase::Dropped);
        self.connections.remove(id);
    }

    pub(super) fn send_on(
        &mut self,
        id: ConnectionId,
        channel: u16,
        method: Method,
        fields: impl FnOnce(&mut Vec<u8>) -> &mut Vec<u8>,
    ) {
        let connection = &mut self.connections[id];
        connection.outbox.method(channel, method, fields);
        connection.wake(id, &mut self.woken);
    }

    /// Closes a connection from the broker's side.
    pub(super) fn close_connection(&mut self, id: ConnectionId, failure: &Failure, cause: Method) {
        match self.connections[id].phase {
            Phase::Header => self.end_connection(id, Phase::Closed),
            Phase::Closing | Phase::Closed | Phase::Dropped => {}
            _ => {
                tracing::debug!(peer = %self.connections[id].peer, "closing a connection: {failure}");
                self.send_confirms();
                self.end_connection(id, Phase::Closing);
                let text = failure.reply_text();
                self.send_on(id, 0, method::CONNECTION_CLOSE, |out| out.u16(failure.code.0).short(text).u32(cause));
            }
        }
    }

    /// Gives up everything that the connection holds, and moves it on to one of the last three phases.
    pub(super) fn end_connection(&mut self, id: ConnectionId, phase: Phase) {
        let mut channels: Vec<_> = self.connections[id].channels.values().copied().collect();
        channels.sort_by_key(|&channel| self.channels[channel].number);
        self.release_channels(&channels);
        channels.into_iter().for_each(|channel| self.forget_channel(channel));
        while let Some(queue) = self.connections[id].exclusive_queues.pop_first() {
            self.remove_queue(queue);
        }
        let connection = &mut self.connections[id];
        connection.phase = connection.phase.max(phase);
        connection.wake(id, &mut self.woken);
        if std::mem::take(&mut connection.blocked) {
            self.blocked.retain(|&other| other != id);
            self.resumable.push(id);
        }
        if connection.phase == Phase::Dropped {
            connection.outbox = Outbox::default();
            self.clock.real_timers.cancel(&mut connection.timer);
        } else {
            self.set_connection_timer(id, CLOSE_TIMEOUT);
        }
    }

    fn set_connection_timer(&mut self, id: ConnectionId, after: Micros) {
        let at = self.clock.real.saturating_add(after);
        self.clock.real_timers.replace(&mut self.connections[id].timer, at, RealTimer::Connection(id));
    }

    fn start_heartbeat_tick(&mut self, id: ConnectionId) {
        match self.connections[id].heartbeat_seconds {
            0 => self.clock.real_timers.cancel(&mut self.connections[id].timer),
            seconds => self.set_connection_timer(id, Micros::from(seconds) * 500_000),
        }
    }

    pub(super) fn on_connection_timer(&mut self, id: ConnectionId) {
        let connection = &mut self.connections[id];
        // A blocked client is not being read, so its silence means nothing.
        connection.silent_ticks = if connection.blocked { 0 } else { connection.silent_ticks + 1 };
        if connection.phase != Phase::Running || connection.silent_ticks > 4 {
            tracing::debug!(peer = %connection.peer, "dropping a connection that has timed out");
            return self.end_connection(id, Phase::Dropped);
        }
        if !std::mem::take(&mut connection.wrote_this_tick) && connection.outbox.is_empty() {
            connection.outbox.frame(HEARTBEAT_FRAME, 0, |out| out);
            connection.wake(id, &mut self.woken);
        }
        self.start_heartbeat_tick(id);
    }

    /// The memory alarm ends a tenth below the limit, so that it does not flicker.
    #[inline]
    pub(super) fn is_alarmed(&mut self) -> bool {
        let limit = self.config.memory_limit;
        self.memory_alarm = self.memory.bytes() > if self.memory_alarm { limit - limit / 10 } else { limit };
        self.memory_alarm || self.faults.alarm
    }

    /// As on RabbitMQ, an alarm stops a connection at its next publish.
    #[inline]
    pub(super) fn block_if_alarmed(&mut self, id: ConnectionId) {
        if self.is_alarmed() {
            self.connections[id].blocked = true;
            self.blocked.push(id);
            if self.connections[id].supports("connection.blocked") {
                self.send_on(id, 0, method::CONNECTION_BLOCKED, |out| out.short("low on memory"));
            }
        }
    }

    pub(super) fn unblock_if_alarm_is_over(&mut self) {
        while !self.is_alarmed()
            && let Some(id) = self.blocked.pop()
        {
            let connection = &mut self.connections[id];
            connection.blocked = false;
            connection.wake(id, &mut self.woken);
            self.resumable.push(id);
            if connection.supports("connection.blocked") {
                self.send_on(id, 0, method::CONNECTION_UNBLOCKED, |out| out);
            }
        }
    }
}
