//! The broker without I/O: it is given bytes and the time, and leaves bytes in each connection's outbox.
//!
//! One call does one job, and [`Engine::finish`] then works off whatever that job set in motion. Nothing
//! recurses from one queue into the next, so a long chain of dead-letter routes costs no stack.

mod binding;
mod channel;
mod clock;
mod connection;
mod control;
mod dead_letter;
mod equivalence;
mod exchange;
mod journey;
mod memory;
mod message;
mod queue;
mod routing;
#[cfg(test)]
mod tests;
mod vhost;

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;
use slotmap::{SlotMap, new_key_type};

use self::channel::Channel;
use self::clock::Clock;
use self::connection::Connection;
pub(crate) use self::connection::Link;
#[cfg(feature = "console")]
pub(crate) use self::control::AfterGet;
use self::control::Faults;
use self::dead_letter::DeadLetter;
use self::exchange::Exchange;
use self::journey::Journeys;
use self::memory::Memory;
use self::queue::{Consumer, Queue};
use self::routing::Routes;
use self::vhost::Vhost;
use crate::config::Config;

const RANDOM_NAME_LENGTH: usize = 22;

new_key_type! {
    pub(crate) struct ConnectionId;
    pub(crate) struct VhostId;
    struct ChannelId;
    struct ConsumerId;
    struct ExchangeId;
    struct QueueId;
}

pub(crate) struct Engine {
    config: Config,
    clock: Clock,
    random: fastrand::Rng,
    faults: Faults,
    journeys: Journeys,
    memory: Memory,
    memory_alarm: bool,
    last_connection: u64,
    last_message: u64,

    vhost_names: HashMap<String, VhostId>,
    vhosts: SlotMap<VhostId, Vhost>,
    exchanges: SlotMap<ExchangeId, Exchange>,
    queues: SlotMap<QueueId, Queue>,
    connections: SlotMap<ConnectionId, Connection>,
    channels: SlotMap<ChannelId, Channel>,
    consumers: SlotMap<ConsumerId, Consumer>,

    routes: Routes,
    dead_letters: VecDeque<DeadLetter>,
    /// Queues that may have something to deliver.
    runnable: VecDeque<QueueId>,
    /// Channels that owe confirms.
    confirming: Vec<ChannelId>,
    /// Connections that an alarm has blocked.
    blocked: Vec<ConnectionId>,
    /// Connections that may again work on input that they had put aside.
    resumable: Vec<ConnectionId>,
    /// Connections whose [`Link`] or outbox has changed.
    woken: Vec<ConnectionId>,
}

impl Engine {
    /// `epoch` is the Unix time at which the engine's own time is zero.
    pub(crate) fn new(config: Config, epoch: Duration, seed: u64) -> Self {
        let mut engine = Self {
            clock: Clock::new(epoch),
            random: fastrand::Rng::with_seed(seed),
            faults: Faults::default(),
            journeys: Journeys::new(config.journey_capacity),
            memory: Memory::default(),
            memory_alarm: false,
            last_connection: 0,
            last_message: 0,
            vhost_names: HashMap::default(),
            vhosts: SlotMap::default(),
            exchanges: SlotMap::default(),
            queues: SlotMap::default(),
            connections: SlotMap::default(),
            channels: SlotMap::default(),
            consumers: SlotMap::default(),
            routes: Routes::default(),
            dead_letters: VecDeque::new(),
            runnable: VecDeque::new(),
            confirming: Vec::new(),
            blocked: Vec::new(),
            resumable: Vec::new(),
            woken: Vec::new(),
            config,
        };
        for name in std::mem::take(&mut engine.config.vhosts) {
            engine.add_vhost(&name);
        }
        engine
    }

    /// Routes dead letters and delivers messages until no queue has more to do.
    #[inline]
    fn run_queues(&mut self) {
        loop {
            if let Some(letter) = self.dead_letters.pop_front() {
                self.route_dead_letter(letter);
            } else if let Some(id) = self.runnable.pop_front() {
                if let Some(queue) = self.queues.get_mut(id) {
                    queue.runnable = false;
                    self.dispatch(id);
                }
            } else {
                return;
            }
        }
    }

    /// Completes everything that earlier calls left to do, and names each connection that needs its socket.
    pub(crate) fn finish(&mut self, mut wake: impl FnMut(ConnectionId)) {
        loop {
            self.run_queues();
            self.unblock_if_alarm_is_over();
            let Some(id) = self.resumable.pop() else { break };
            self.receive(id, &[]);
        }
        self.send_confirms();
        for id in self.woken.drain(..) {
            if let Some(connection) = self.connections.get_mut(id) {
                connection.woken = false;
                wake(id);
            }
        }
    }

    /// A name such as `amq.gen-` and random characters.
    fn random_name(&mut self, prefix: &str) -> String {
        prefix.chars().chain(std::iter::repeat_with(|| self.random.alphanumeric()).take(RANDOM_NAME_LENGTH)).collect()
    }
}
