//! A connection from its first byte to its last: what it asks of its socket, its heartbeats, and how it ends.

mod frames;
mod handshake;

use std::net::SocketAddr;

use super::clients::{Phase, SocketState};
use super::clock::{Micros, RealTimer, micros};
use super::{ConnectionId, Engine};
use crate::Stage;
use crate::wire::method::{self, Method};
use crate::wire::{Close, Outbox, Writer};

/// How long a client has to answer a close, and then to close its socket.
const CLOSE_TIMEOUT: Micros = 3_000_000;
/// How long a client that asked for the close has to close its socket.
const LEAVE_TIMEOUT: Micros = 30_000_000;

impl Engine {
    /// Takes a new socket, unless connections are being refused.
    pub(crate) fn accept(&mut self, peer: SocketAddr) -> Option<ConnectionId> {
        let cx = &mut self.cx;
        if cx.clients.is_refusing {
            return None;
        }
        let id = cx.clients.add_connection(peer, cx.clock.now, &cx.config);
        cx.clients.mute_if_at(id, Stage::Accept);
        self.set_connection_timer(id, micros(self.cx.config.handshake_timeout));
        Some(id)
    }

    pub(crate) fn socket_state(&self, id: ConnectionId) -> SocketState {
        self.cx.clients.connections[id].socket_state()
    }

    pub(crate) fn outbox(&self, id: ConnectionId) -> &Outbox {
        &self.cx.clients.connections[id].outbox
    }

    /// The socket took `count` bytes of the outbox.
    pub(crate) fn written(&mut self, id: ConnectionId, count: usize) {
        let clients = &mut self.cx.clients;
        let connection = &mut clients.connections[id];
        if connection.is_paused() {
            clients.resumable.push(id);
        }
        connection.outbox.advance(count);
        connection.written_this_tick += count;
        if !connection.is_congested() {
            self.topology.resume(std::mem::take(&mut connection.waiting), &mut self.cx);
        }
    }

    /// The socket is gone. This is the last call that may name the connection.
    pub(crate) fn disconnected(&mut self, id: ConnectionId) {
        self.end_connection(id, Phase::Dropped);
        self.cx.clients.connections.remove(id);
    }

    /// Closes a connection from the broker's side.
    pub(super) fn close_connection(&mut self, id: ConnectionId, close: Close<'_>, cause: Method) {
        let connection = &self.cx.clients.connections[id];
        match connection.phase {
            Phase::Header => self.end_connection(id, Phase::Closed),
            Phase::Closing | Phase::Closed | Phase::Dropped => {}
            _ => {
                tracing::debug!(peer = %connection.peer, "closing a connection: {close}");
                self.cx.send_confirms();
                self.end_connection(id, Phase::Closing);
                let text = close.reply_text();
                self.cx.clients.send_to(id, method::CONNECTION_CLOSE, |out| out.u16(close.code).short(text).u32(cause));
            }
        }
    }

    /// Gives up everything that the connection holds, and moves it on to one of the last three phases.
    pub(super) fn end_connection(&mut self, id: ConnectionId, phase: Phase) {
        let Self { topology, cx, .. } = self;
        let mut channels: Vec<_> = cx.clients.connections[id].channels.values().copied().collect();
        channels.sort_by_key(|&channel| cx.clients.channels[channel].number);
        topology.release_channels(&channels, cx);
        channels.into_iter().for_each(|channel| cx.clients.forget_channel(channel));
        while let Some(queue) = cx.clients.connections[id].exclusive_queues.pop_first() {
            topology.remove_queue(queue, cx);
        }
        cx.clients.unblock(id);
        cx.clients.wake(id);
        let connection = &mut cx.clients.connections[id];
        connection.phase = connection.phase.max(phase);
        if connection.phase == Phase::Dropped {
            connection.outbox = Outbox::default();
            cx.clock.real_timers.cancel(&mut connection.timer);
        } else {
            self.set_connection_timer(id, CLOSE_TIMEOUT);
        }
    }

    fn set_connection_timer(&mut self, id: ConnectionId, after: Micros) {
        let clock = &mut self.cx.clock;
        let timer = &mut self.cx.clients.connections[id].timer;
        clock.real_timers.replace(timer, clock.real.saturating_add(after), RealTimer::Connection(id));
    }

    fn start_heartbeat_tick(&mut self, id: ConnectionId) {
        let connection = &mut self.cx.clients.connections[id];
        match connection.heartbeat_seconds {
            0 => self.cx.clock.real_timers.cancel(&mut connection.timer),
            seconds => self.set_connection_timer(id, Micros::from(seconds) * 500_000),
        }
    }

    pub(super) fn on_connection_timer(&mut self, id: ConnectionId) {
        let connection = &mut self.cx.clients.connections[id];
        // A blocked client is not being read, so its silence means nothing.
        connection.silent_ticks = if connection.is_blocked { 0 } else { connection.silent_ticks + 1 };
        if connection.phase != Phase::Running || connection.silent_ticks > 4 {
            tracing::debug!(peer = %connection.peer, "dropping a connection that has timed out");
            return self.end_connection(id, Phase::Dropped);
        }
        if connection.beat_if_quiet() {
            self.cx.clients.wake(id);
        }
        self.start_heartbeat_tick(id);
    }
}
