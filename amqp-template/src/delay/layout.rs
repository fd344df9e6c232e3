//! The exchanges and queues of the delay ladder. Messages wait in them, so this is a stored format.
//!
//! Level n is a headers exchange and a queue with a TTL of 10 ms × 2ⁿ. A message enters the queue if bit n of its
//! delay is set, and goes on to level n−1 when it expires there, or at once if not. All messages in a queue have the
//! same TTL, so none waits behind a later one.

use std::time::Duration;

use amqp_core::{Binding, BindingBuilder, Destination, ExchangeBuilder, Overflow, QueueBuilder, Topology};

use super::headers;

pub(super) const PREFIX: &str = "amqp-rabbit.delay.";
/// Below level 0. It is bound to each destination.
const DUE: &str = "amqp-rabbit.delay.due";
/// Takes every due message. Without it, those that are unroutable by then would jam level 0 for everyone.
const RECENT: &str = "amqp-rabbit.delay.recent";
const TICK: Duration = Duration::from_millis(10);

/// Rounded up, so that no message is early.
pub(super) fn ticks(delay: Duration) -> u32 {
    u32::try_from(delay.as_nanos().div_ceil(TICK.as_nanos())).unwrap_or(u32::MAX).max(1)
}

pub(super) fn level(number: u32) -> String {
    format!("{PREFIX}{number:02}")
}

/// The level that `exchange` is the entrance of, if any.
pub(crate) fn level_of(exchange: &str) -> Option<u32> {
    exchange.strip_prefix(PREFIX)?.parse().ok().filter(|level| *level <= ticks(super::MAX_DELAY).ilog2())
}

/// One level. Level 0 comes with what lies below it.
pub(super) fn level_topology(number: u32) -> Topology {
    let name = level(number);
    let next = number.checked_sub(1).map_or_else(|| DUE.to_owned(), level);
    let queue = QueueBuilder::durable(&name)
        .quorum()
        .ttl(TICK * (1 << number))
        .dead_letter_exchange(&next)
        // Together these make the broker keep a message until the next level has confirmed it.
        .with_argument("x-dead-letter-strategy", "at-least-once")
        .overflow(Overflow::RejectPublish);
    let level =
        Topology::new().with(ExchangeBuilder::headers(&name).alternate(&next)).with(queue).with(entrance(number));
    if number == 0 { level.with(bottom()) } else { level }
}

/// The binding of a level's queue to its exchange. Without it, messages skip the level and are early.
pub(super) fn entrance(number: u32) -> Binding {
    let name = level(number);
    BindingBuilder::bind(name.as_str()).to(&name).where_all([(headers::bit(number), true)])
}

pub(super) fn due_exchange() -> Topology {
    ExchangeBuilder::headers(DUE).into()
}

fn bottom() -> Topology {
    let recent = QueueBuilder::durable(RECENT)
        .quorum()
        .ttl(Duration::from_secs(24 * 60 * 60))
        .max_length(10_000)
        .max_length_bytes(64 << 20);
    due_exchange().with(recent).with(BindingBuilder::bind(RECENT).to(DUE).build().with_argument("x-match", "all"))
}

pub(super) fn exit_to(destination: &Destination) -> Binding {
    BindingBuilder::bind(destination.clone()).to(DUE).where_all([(headers::target(destination), destination.name())])
}
