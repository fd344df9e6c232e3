//! The exchanges and queues of a delay ladder. Messages wait in them, so this is a stored format.
//!
//! Level n is a headers exchange and a queue with a TTL of 10 ms × 2ⁿ. A message enters the queue if bit n of its
//! delay is set, and goes on to level n−1 when it expires there, or at once if not. All messages in a queue have the
//! same TTL, so none waits behind a later one.
//!
//! ```text
//! level 27 → … → level 00 → exits → the exit queue of the sender's user → the sender's service → destination
//!                             ↓ no such queue      ↓ nobody takes it
//!                             fallback → destination, and a copy
//! ```

use std::time::Duration;

use amqp_core::{Binding, BindingBuilder, Destination, ExchangeBuilder, Overflow, QueueBuilder, Topology};

use super::label;

const TICK: Duration = Duration::from_millis(10);
/// How long a due message waits for a running sender before the broker delivers it.
const EXIT_WAIT: Duration = Duration::from_secs(5);
/// An exit that has had no consumer for longer than the longest delay belongs to a user that is gone.
const EXIT_EXPIRY: Duration = Duration::from_hours(32 * 24);
/// Leaves room in a queue's name for the ladder's.
const MAX_USER_BYTES: usize = 140;

/// Rounded up, so that no message is early.
pub(super) fn ticks(delay: Duration) -> u32 {
    u32::try_from(delay.as_nanos().div_ceil(TICK.as_nanos())).unwrap_or(u32::MAX).max(1)
}

/// The level at which a message with this delay enters.
pub(super) fn top_level(delay: Duration) -> u32 {
    ticks(delay).ilog2()
}

/// How long a message stays in one level.
pub(super) fn level_wait(number: u32) -> Duration {
    TICK * (1 << number)
}

/// The names and declarations of one ladder.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub(super) name: String,
}

impl Layout {
    /// Both an exchange and a queue.
    pub(super) fn level(&self, number: u32) -> String {
        format!("{}.level.{number:02}", self.name)
    }

    /// The exchange at which a message enters, to wait `ticks`.
    pub(super) fn entrance_for(&self, ticks: u32) -> String {
        ticks.checked_ilog2().map_or_else(|| self.exits(), |top| self.level(top))
    }

    /// The exchange below level 0.
    pub(super) fn exits(&self) -> String {
        format!("{}.exits", self.name)
    }

    pub(super) fn exit(&self, user: &str) -> String {
        format!("{}.exit.{}", self.name, &user[..user.floor_char_boundary(MAX_USER_BYTES)])
    }

    /// The exchange by which the broker delivers what no sender has taken.
    fn fallback(&self) -> String {
        format!("{}.fallback", self.name)
    }

    /// An exchange that routes by a queue's name, for a user with no right on the default one.
    pub(super) fn direct(&self) -> String {
        format!("{}.direct", self.name)
    }

    /// The queue with a copy of all that took the fallback.
    pub(super) fn copies(&self) -> String {
        format!("{}.copies", self.name)
    }

    pub(super) fn parking(&self) -> String {
        format!("{}.dlq", self.name)
    }

    /// A queue that nothing uses, so that an `expires` policy deletes it before any level.
    pub(super) fn unused(&self) -> String {
        format!("{}.unused", self.name)
    }

    /// Whether a waiting message can pass through the exchange or queue of this name.
    pub(super) fn has_part(&self, name: &str) -> bool {
        let part = name.strip_prefix(&self.name).and_then(|rest| rest.strip_prefix('.'));
        let kind = part.and_then(|part| part.split('.').next());
        matches!(kind, Some("level" | "exits" | "exit" | "fallback" | "direct"))
    }

    /// The exchanges below level 0.
    pub(super) fn base(&self) -> Topology {
        // Its own alternate, so that a policy cannot give it one.
        let direct = ExchangeBuilder::direct(self.direct()).alternate(self.direct());
        let exits = ExchangeBuilder::headers(self.exits()).alternate(self.fallback());
        Topology::new().with([direct, ExchangeBuilder::headers(self.fallback()), exits])
    }

    pub(super) fn copies_topology(&self) -> Topology {
        // Only a classic queue's `overflow` stands against a policy. Its dead letters go where nothing is bound.
        let copies = QueueBuilder::durable(self.copies())
            .classic()
            .ttl(Duration::from_hours(24))
            .max_length(10_000)
            .max_length_bytes(64 << 20)
            .overflow(Overflow::DropHead)
            .dead_letter_exchange(self.direct())
            .dead_letter_routing_key(self.copies());
        // Without a queue that takes everything, the broker would keep an unroutable message and hold up the rest.
        let copy_all = BindingBuilder::bind(self.copies().as_str()).to(self.fallback()).build();
        Topology::new().with(copies).with(copy_all.with_argument("x-match", "all"))
    }

    pub(super) fn unused_topology(&self) -> Topology {
        QueueBuilder::durable(self.unused()).quorum().into()
    }

    pub(super) fn parking_topology(&self) -> Topology {
        let queue = QueueBuilder::durable(self.parking()).quorum().without_delivery_limit();
        Topology::new().with(queue).with(self.direct_binding(&self.parking()))
    }

    pub(super) fn exit_topology(&self, user: &str) -> Topology {
        let name = self.exit(user);
        let queue = waiting_queue(&name, EXIT_WAIT, &self.fallback()).expires(EXIT_EXPIRY);
        let binding = BindingBuilder::bind(name.as_str()).to(self.exits()).where_all([(label::EXIT, user)]);
        Topology::new().with(queue).with(binding)
    }

    pub(super) fn level_topology(&self, number: u32) -> Topology {
        let name = self.level(number);
        let next = number.checked_sub(1).map_or_else(|| self.exits(), |below| self.level(below));
        Topology::new()
            .with(ExchangeBuilder::headers(&name).alternate(&next))
            .with(waiting_queue(&name, level_wait(number), &next))
            .with(entrance(&name, number))
    }

    pub(super) fn fallback_binding(&self, destination: &Destination) -> Binding {
        delivery_binding(&self.fallback(), destination)
    }

    pub(super) fn direct_binding(&self, queue: &str) -> Binding {
        BindingBuilder::bind(queue).to(self.direct()).with(queue)
    }
}

fn waiting_queue(name: &str, wait: Duration, next: &str) -> QueueBuilder {
    QueueBuilder::durable(name)
        .quorum()
        .ttl(wait)
        .without_delivery_limit()
        .dead_letter_exchange(next)
        // Together these make the broker keep a message until the next queue has confirmed it.
        .with_argument("x-dead-letter-strategy", "at-least-once")
        .overflow(Overflow::RejectPublish)
}

/// The binding of a level's queue to its exchange. Without it, messages skip the level.
pub(super) fn entrance(level: &str, number: u32) -> Binding {
    BindingBuilder::bind(level).to(level).where_all([(label::bit(number), true)])
}

/// Has `exchange` route the messages that are labelled with `destination` there.
pub(super) fn delivery_binding(exchange: &str, destination: &Destination) -> Binding {
    let header = label::destination_header(destination);
    BindingBuilder::bind(destination.clone()).to(exchange).where_all([(header, destination.name())])
}
