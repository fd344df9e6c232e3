//! The broker without I/O: it is given bytes and the time, and leaves bytes in each connection's outbox.
//!
//! One call does one job, and [`Engine::finish`] then works off whatever that job set in motion.
//!
//! | Part | Owns |
//! |---|---|
//! | [`Accounts`] | Users, their permissions and their tokens |
//! | [`Topology`] | Virtual hosts with their policies, exchanges, and queues with their consumers |
//! | [`Context`] | The clock, connections and channels, and the record of journeys |
//!
//! A [`Scope`] does one caller's operations on those parts, with its rights checked. `request` turns a channel's
//! methods into such operations, `protocol` turns bytes into methods, and `control` is what a test does.

mod accounts;
mod binding;
mod clients;
mod clock;
mod context;
mod control;
mod dead_letter;
mod equivalence;
mod exchange;
mod journey;
mod limits;
mod memory;
mod message;
mod pattern;
mod policy;
mod protocol;
mod queue;
mod request;
mod scope;
#[cfg(test)]
mod tests;
mod topology;
mod vhost;

use std::time::Duration;

use slotmap::new_key_type;

use self::accounts::Accounts;
#[cfg(feature = "definitions")]
pub(crate) use self::accounts::Hashing;
pub(crate) use self::accounts::{Login, Password};
#[cfg(feature = "console")]
pub(crate) use self::accounts::{Right, User};
pub(crate) use self::clients::SocketState;
use self::clock::{NEVER, RealTimer, Timer, micros};
use self::context::Context;
#[cfg(feature = "console")]
pub(crate) use self::control::{Delay, Ladders};
#[cfg(feature = "console")]
pub(crate) use self::pattern::Pattern;
pub(crate) use self::policy::Level;
pub(crate) use self::queue::{Conditions, Outcome};
use self::scope::Caller;
pub(crate) use self::scope::Scope;
use self::topology::Topology;
use crate::config::{Config, DEFAULT_CLUSTER_NAME, DEFAULT_VHOST, GUEST};

new_key_type! {
    pub(crate) struct ConnectionId;
    pub(crate) struct ChannelId;
    pub(crate) struct ConsumerId;
    pub(crate) struct ExchangeId;
    pub(crate) struct QueueId;
    pub(crate) struct UserId;
    pub(crate) struct VhostId;
}

pub(crate) struct Engine {
    pub(crate) accounts: Accounts,
    pub(crate) topology: Topology,
    pub(crate) cx: Context,
    pub(crate) cluster_name: String,
    /// Values that tools store in the broker. They mean nothing to it.
    #[cfg(feature = "definitions")]
    pub(crate) global_parameters: serde_json::Map<String, serde_json::Value>,
}

impl Engine {
    /// `epoch` is the Unix time at which the engine's own time is zero.
    pub(crate) fn new(config: Config, epoch: Duration, seed: u64) -> Self {
        let mut engine = Self {
            accounts: Accounts::default(),
            topology: Topology::default(),
            cx: Context::new(config, epoch, seed),
            cluster_name: DEFAULT_CLUSTER_NAME.into(),
            #[cfg(feature = "definitions")]
            global_parameters: serde_json::Map::new(),
        };
        engine.add_unrestricted_user(GUEST, Password::new(GUEST));
        engine.add_vhost(DEFAULT_VHOST);
        engine
    }

    /// Operations in a virtual host as `login`. With none, as for a control, everything is allowed.
    pub(crate) fn scope(&mut self, vhost: VhostId, login: Option<Login>) -> Scope<'_> {
        self.scope_of(Caller { vhost, login, connection: None })
    }

    #[inline]
    fn scope_of(&mut self, caller: Caller) -> Scope<'_> {
        Scope { accounts: &self.accounts, topology: &mut self.topology, cx: &mut self.cx, caller }
    }

    /// Completes everything that earlier calls left to do, and names each connection that needs its socket.
    pub(crate) fn finish(&mut self, wake: impl FnMut(ConnectionId)) {
        loop {
            self.topology.run(&mut self.cx);
            self.cx.clients.unblock_if_alarm_is_over();
            let Some(id) = self.cx.clients.resumable.pop() else { break };
            self.receive(id, &[]);
        }
        self.cx.send_confirms();
        self.cx.clients.take_woken(wake);
    }

    /// Tells the engine how long it has been running, and fires the timers that are due.
    pub(crate) fn set_time(&mut self, running: Duration) {
        self.cx.clock.real = self.cx.clock.real.max(micros(running));
        self.catch_up();
        while let Some((_, timer)) = self.cx.clock.real_timers.pop_due(self.cx.clock.real) {
            match timer {
                RealTimer::Connection(id) => self.on_connection_timer(id),
                RealTimer::Confirms => self.cx.send_gathered_confirms(),
                RealTimer::Queue(id, timer) => self.topology.on_queue_timer(id, timer, &mut self.cx),
                RealTimer::Written(channel) => self.topology.on_written(channel, &mut self.cx),
                RealTimer::Cascade => self.topology.continue_cascade(&mut self.cx),
            }
            self.topology.run(&mut self.cx);
        }
    }

    pub(crate) fn advance(&mut self, duration: Duration) {
        // Far short of NEVER, so that no sum of times overflows and what never expires stays.
        self.cx.clock.advanced = self.cx.clock.advanced.saturating_add(micros(duration)).min(NEVER / 4);
        self.cx.clients.is_advancing = true;
        self.catch_up();
        self.cx.clients.is_advancing = false;
    }

    /// The running time at which [`Self::set_time`] next has work to do.
    pub(crate) fn next_deadline(&self) -> Option<Duration> {
        let clock = &self.cx.clock;
        let own = clock.timers.next().map(|at| at.saturating_sub(clock.advanced));
        own.into_iter().chain(clock.real_timers.next()).min().map(Duration::from_micros)
    }

    fn catch_up(&mut self) {
        let Self { topology, cx, .. } = self;
        while let Some((at, timer)) = cx.clock.timers.pop_due(cx.clock.horizon()) {
            cx.clock.now = cx.clock.now.max(at);
            match timer {
                Timer::Queue(id, timer) => topology.on_queue_timer(id, timer, cx),
                Timer::QueueExpiry(id) => _ = topology.remove_queue(id, cx),
                Timer::DelayedMessage(held) => topology.on_delay_over(held, cx),
                Timer::ConsumerTimeout(channel) => topology.check_consumer_timeouts(channel, cx),
            }
            topology.run(cx);
        }
        cx.clock.now = cx.clock.horizon();
    }
}
