//! Connections and channels, and everything that is sent to them.

mod alarm;
mod channel;
mod confirms;
mod connection;
mod incoming;
mod unsent;
mod window;

use std::net::SocketAddr;

use bytes::Bytes;
use slotmap::SlotMap;

use self::alarm::Alarm;
pub(crate) use self::channel::{Channel, Transaction};
use self::confirms::{Confirm, Confirming};
pub(crate) use self::connection::{Connection, Phase, SocketState};
pub(crate) use self::unsent::Settlement;
use super::clock::{Clock, Micros};
use super::memory::Memory;
use super::message::Head;
use super::{ChannelId, ConnectionId, ConsumerId, QueueId};
use crate::config::Config;
use crate::wire::Writer;
use crate::wire::method::{self, Method};
use crate::{ConfirmMode, Stage};

/// A consumer that waits for room on a channel or a connection. The one that has waited longest comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Waiter {
    pub(crate) last_turn: u64,
    pub(crate) queue: QueueId,
    pub(crate) consumer: ConsumerId,
}

pub(crate) struct Clients {
    pub(crate) connections: SlotMap<ConnectionId, Connection>,
    pub(crate) channels: SlotMap<ChannelId, Channel>,
    pub(crate) confirming: Confirming,
    pub(crate) alarm: Alarm,
    pub(crate) is_refusing: bool,
    /// Set while an advance fires its timers, during which no socket is written.
    pub(crate) is_advancing: bool,
    pub(crate) mute_at: Option<Stage>,
    /// Connections that may again work on input that they had put aside.
    pub(crate) resumable: Vec<ConnectionId>,
    /// Connections that the alarm has blocked.
    blocked: Vec<ConnectionId>,
    /// Connections whose [`SocketState`] or outbox has changed.
    woken: Vec<ConnectionId>,
    last_connection: u64,
    last_turn: u64,
}

impl Clients {
    pub(super) fn new(config: &Config, memory: &Memory) -> Self {
        Self {
            connections: SlotMap::default(),
            channels: SlotMap::default(),
            confirming: Confirming::default(),
            alarm: Alarm::new(memory.clone(), config.memory_limit),
            is_refusing: false,
            is_advancing: false,
            mute_at: None,
            resumable: Vec::new(),
            blocked: Vec::new(),
            woken: Vec::new(),
            last_connection: 0,
            last_turn: 0,
        }
    }

    pub(crate) fn add_connection(&mut self, peer: SocketAddr, now: Micros, config: &Config) -> ConnectionId {
        self.last_connection += 1;
        self.connections.insert(Connection::new(self.last_connection, peer, now, config.max_message_size))
    }

    pub(crate) fn open_connections(&self) -> impl Iterator<Item = &Connection> {
        self.connections.values().filter(|connection| connection.phase == Phase::Running)
    }

    pub(crate) fn add_channel(&mut self, connection: ConnectionId, number: u16) -> ChannelId {
        let state = &mut self.connections[connection];
        let id = self.channels.insert(Channel { connection, vhost: state.vhost, number, ..Channel::default() });
        state.channels.insert(number, id);
        id
    }

    pub(crate) fn forget_channel(&mut self, id: ChannelId) {
        if let Some(channel) = self.channels.remove(id) {
            self.connections[channel.connection].channels.remove(&channel.number);
        }
    }

    pub(crate) fn connection_of(&self, channel: ChannelId) -> &Connection {
        &self.connections[self.channels[channel].connection]
    }

    /// Counts subscriptions and deliveries, which orders consumers by how long they have waited.
    #[inline]
    pub(crate) fn next_turn(&mut self) -> u64 {
        self.last_turn += 1;
        self.last_turn
    }

    pub(crate) fn mute_if_at(&mut self, id: ConnectionId, stage: Stage) {
        self.connections[id].is_muted |= self.mute_at == Some(stage);
    }

    /// Has the connection's socket looked at.
    #[inline]
    pub(crate) fn wake(&mut self, id: ConnectionId) {
        let connection = &mut self.connections[id];
        if !connection.is_woken {
            connection.is_woken = true;
            self.woken.push(id);
        }
    }

    pub(super) fn take_woken(&mut self, mut wake: impl FnMut(ConnectionId)) {
        for id in self.woken.drain(..) {
            if let Some(connection) = self.connections.get_mut(id) {
                connection.is_woken = false;
                wake(id);
            }
        }
    }

    /// Sends a method of the connection class.
    pub(crate) fn send_to(&mut self, id: ConnectionId, method: Method, fields: impl Fields) {
        self.connections[id].outbox.method(0, method, fields);
        self.wake(id);
    }

    pub(crate) fn send(&mut self, id: ChannelId, method: Method, fields: impl Fields) {
        let Channel { connection, number, .. } = self.channels[id];
        self.connections[connection].outbox.method(number, method, fields);
        self.wake(connection);
    }

    #[inline]
    pub(crate) fn send_message(
        &mut self,
        id: ChannelId,
        method: Method,
        head: &Head,
        body: &Bytes,
        fields: impl Fields,
    ) {
        let Channel { connection, number, .. } = self.channels[id];
        let Connection { outbox, frame_max, .. } = &mut self.connections[connection];
        outbox.method(number, method, fields);
        outbox.content(number, *frame_max as usize, head.raw_properties(), body);
        self.wake(connection);
    }

    /// Notes the outcome of the channel's next publish. It is sent with those that arrive beside it.
    #[inline]
    pub(crate) fn confirm(&mut self, id: ChannelId, acked: bool) {
        if self.channels[id].confirms.as_mut().is_some_and(|confirms| confirms.note(acked)) {
            self.confirming.owing.push(id);
        }
    }

    /// Confirms the publishes that waited for a slow quorum queue.
    pub(crate) fn confirm_written(&mut self, id: ChannelId) {
        if let Some(confirms) = &mut self.channels[id].confirms {
            confirms.on_written();
            self.confirming.owing.push(id);
        }
    }

    pub(super) fn send_confirms(&mut self, clock: &mut Clock) {
        if self.confirming.is_time(clock) {
            self.send_gathered_confirms(clock);
        }
    }

    pub(super) fn send_gathered_confirms(&mut self, clock: &mut Clock) {
        clock.real_timers.cancel(&mut self.confirming.gather_timer);
        let mode = self.confirming.mode;
        while mode != ConfirmMode::Withhold
            && let Some(id) = self.confirming.owing.pop()
        {
            let confirms = self.channels.get_mut(id).and_then(|channel| channel.confirms.as_mut());
            for Confirm { tag, multiple, acked } in confirms.map(|it| it.take_due(mode)).unwrap_or_default() {
                let method = if acked { method::BASIC_ACK } else { method::BASIC_NACK };
                self.send(id, method, |out| out.u64(tag).u8(multiple.into()));
            }
        }
    }

    /// As on RabbitMQ, an alarm stops a connection at its next publish.
    #[inline]
    pub(crate) fn block_if_alarmed(&mut self, id: ConnectionId) {
        if self.alarm.is_raised() {
            self.connections[id].is_blocked = true;
            self.blocked.push(id);
            if self.connections[id].supports("connection.blocked") {
                self.send_to(id, method::CONNECTION_BLOCKED, |out| out.short("low on memory"));
            }
        }
    }

    pub(super) fn unblock_if_alarm_is_over(&mut self) {
        while !self.alarm.is_raised()
            && let Some(&id) = self.blocked.last()
        {
            self.unblock(id);
            if self.connections[id].supports("connection.blocked") {
                self.send_to(id, method::CONNECTION_UNBLOCKED, |out| out);
            }
        }
    }

    pub(crate) fn unblock(&mut self, id: ConnectionId) {
        if self.connections[id].is_blocked {
            self.connections[id].is_blocked = false;
            self.blocked.retain(|&other| other != id);
            self.resumable.push(id);
            self.wake(id);
        }
    }
}

/// Writes the fields of a method.
pub(crate) trait Fields: FnOnce(&mut Vec<u8>) -> &mut Vec<u8> {}

impl<F: FnOnce(&mut Vec<u8>) -> &mut Vec<u8>> Fields for F {}
