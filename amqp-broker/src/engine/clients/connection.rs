//! The state of one connection.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use foldhash::HashMap;

use super::Waiter;
use crate::engine::accounts::Login;
use crate::engine::clock::{Micros, TimerKey};
use crate::engine::{ChannelId, QueueId, VhostId};
use crate::wire::{FRAME_OVERHEAD, HEARTBEAT_FRAME, MIN_FRAME_MAX, Outbox};
use crate::{Table, Value};

/// With this much unwritten, a connection gets no more deliveries.
const CONGESTED: usize = 1 << 20;
/// With this much more than one message unwritten, its requests are no longer read either.
const BACKLOG: usize = 8 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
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
pub(crate) enum SocketState {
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

pub(crate) struct Connection {
    pub(crate) serial: u64,
    pub(crate) peer: SocketAddr,
    pub(crate) connected_at: Micros,
    pub(crate) phase: Phase,
    /// Set once the client has logged in.
    pub(crate) login: Option<Login>,
    pub(crate) user: String,
    pub(crate) vhost: VhostId,
    pub(crate) client_properties: Table,
    pub(crate) channel_max: u16,
    pub(crate) frame_max: u32,
    pub(crate) heartbeat_seconds: u16,

    pub(crate) channels: HashMap<u16, ChannelId>,
    pub(crate) exclusive_queues: BTreeSet<QueueId>,
    /// The announced size of the bodies that its channels are receiving.
    pub(crate) unfinished: usize,

    /// Part of a frame, or frames that came while it could not go on.
    pub(crate) inbox: Vec<u8>,
    pub(crate) outbox: Outbox,
    max_backlog: usize,
    pub(crate) waiting: BTreeSet<Waiter>,
    pub(crate) is_blocked: bool,
    pub(crate) is_muted: bool,
    pub(super) is_woken: bool,
    /// The client asked for the close. Go's would take it for a failure if the broker then ended the stream first.
    pub(crate) is_leaving: bool,

    pub(crate) timer: Option<TimerKey>,
    /// Half heartbeat intervals since anything came in.
    pub(crate) silent_ticks: u8,
    pub(crate) written_this_tick: usize,
    has_ticked: bool,
}

impl Connection {
    pub(super) fn new(serial: u64, peer: SocketAddr, now: Micros, max_message_size: usize) -> Self {
        Self {
            serial,
            peer,
            connected_at: now,
            phase: Phase::Header,
            login: None,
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
            max_backlog: BACKLOG.saturating_add(max_message_size),
            waiting: BTreeSet::new(),
            is_blocked: false,
            is_muted: false,
            is_woken: false,
            is_leaving: false,
            timer: None,
            silent_ticks: 0,
            written_this_tick: 0,
            has_ticked: false,
        }
    }

    pub(crate) fn supports(&self, capability: &str) -> bool {
        matches!(self.client_properties.get("capabilities"), Some(Value::Table(all)) if all.is_true(capability))
    }

    #[inline]
    pub(crate) fn is_congested(&self) -> bool {
        self.outbox.len() >= CONGESTED
    }

    /// Whether its input has to wait.
    #[inline]
    pub(crate) fn is_paused(&self) -> bool {
        self.is_muted || self.is_blocked || self.outbox.len() > self.max_backlog
    }

    pub(crate) fn socket_state(&self) -> SocketState {
        match self.phase {
            _ if self.is_muted => SocketState::Muted,
            Phase::Dropped => SocketState::Dropped,
            Phase::Closed if self.is_leaving => SocketState::Open { reading: true },
            Phase::Closed => SocketState::Ending,
            _ => SocketState::Open { reading: !self.is_paused() },
        }
    }

    /// Adds a heartbeat if half an interval has passed with nothing written but the last heartbeat. True if it did.
    pub(crate) fn beat_if_quiet(&mut self) -> bool {
        // The handshake does not count. Java's Netty transport gives up after one interval of silence.
        let is_first = !std::mem::replace(&mut self.has_ticked, true);
        let is_quiet = is_first || (self.written_this_tick <= FRAME_OVERHEAD && self.outbox.is_empty());
        self.written_this_tick = 0;
        if is_quiet {
            self.outbox.frame(HEARTBEAT_FRAME, 0, |out| out);
        }
        is_quiet
    }
}
