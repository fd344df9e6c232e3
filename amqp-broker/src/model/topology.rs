use std::ops::AddAssign;
use std::time::Duration;

use super::{Setting, Table};

/// What an exchange is declared with.
#[derive(Clone, Debug, PartialEq)]
pub struct ExchangeSpec {
    /// The name; empty for the default exchange.
    pub name: String,
    /// `direct`, `topic`, `fanout`, `headers`, `x-consistent-hash`, `x-local-random` or `x-delayed-message`.
    pub kind: String,
    /// Whether it survives a restart.
    pub durable: bool,
    /// Whether it goes with its last binding.
    pub auto_delete: bool,
    /// Whether only other exchanges may route to it.
    pub internal: bool,
    /// Arguments, such as `alternate-exchange`.
    pub arguments: Table,
}

impl ExchangeSpec {
    /// A durable exchange with no arguments.
    pub fn new(name: impl Into<String>, kind: impl Into<String>) -> Self {
        let (name, kind) = (name.into(), kind.into());
        Self { name, kind, durable: true, auto_delete: false, internal: false, arguments: Table::new() }
    }
}

/// An exchange as it stands.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ExchangeInfo {
    /// Its declaration.
    pub spec: ExchangeSpec,
    /// The name of the policy that it has.
    pub policy: Option<String>,
    /// The alternate exchange in force, by its argument or its policy.
    pub alternate: Option<String>,
    /// Messages published or dead-lettered to it so far.
    pub published: u64,
    /// How many of those reached a queue at once.
    pub routed: u64,
    /// Messages that a delayed exchange is holding.
    pub delayed: usize,
}

/// What a queue is declared with.
#[derive(Clone, Debug, PartialEq)]
pub struct QueueSpec {
    /// The name. Declaring an empty one lets the broker choose.
    pub name: String,
    /// Whether it survives a restart.
    pub durable: bool,
    /// Whether it goes with its last consumer.
    pub auto_delete: bool,
    /// Arguments, such as `x-message-ttl`.
    pub arguments: Table,
}

impl QueueSpec {
    /// A durable queue with no arguments, and so of the virtual host's default type.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), durable: true, auto_delete: false, arguments: Table::new() }
    }

    /// Sets an argument.
    #[must_use]
    pub fn argument(mut self, key: impl Into<String>, value: impl Into<super::Value>) -> Self {
        self.arguments = self.arguments.with(key, value);
        self
    }
}

/// The type of a queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum QueueKind {
    /// A classic queue.
    #[default]
    Classic,
    /// A quorum queue, as a client sees one.
    Quorum,
    /// A stream, as an AMQP 0-9-1 client sees one.
    Stream,
}

impl QueueKind {
    /// The value of `x-queue-type` for it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::Quorum => "quorum",
            Self::Stream => "stream",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        [Self::Classic, Self::Quorum, Self::Stream].into_iter().find(|kind| kind.as_str() == name)
    }
}

/// A queue as it stands.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct QueueInfo {
    /// Its declaration.
    pub spec: QueueSpec,
    /// Its type.
    pub kind: QueueKind,
    /// The [id](super::ConnectionInfo::id) of the connection that owns an exclusive queue.
    pub owner: Option<u64>,
    /// The name of the policy that it has.
    pub policy: Option<String>,
    /// The name of the operator policy that it has.
    pub operator_policy: Option<String>,
    /// What those two say together.
    pub effective_policy: Table,
    /// What is in force once that is combined with its arguments.
    pub settings: Vec<Setting>,
    /// Messages that wait for a consumer; all that a stream holds.
    pub ready: usize,
    /// The size of their bodies.
    pub ready_bytes: usize,
    /// Messages that are delivered and not yet settled.
    pub unacked: usize,
    /// The dead letters that it keeps until a queue takes them, under the strategy `at-least-once`.
    pub kept_dead_letters: usize,
    /// How many consumers it has.
    pub consumers: usize,
    /// What has happened in it so far.
    pub counters: Counters,
}

impl QueueInfo {
    /// The value in force under a policy's key, such as `max-length`.
    pub fn setting(&self, key: &str) -> Option<&super::Value> {
        self.settings.iter().find(|setting| setting.key == key).map(|setting| &setting.value)
    }
}

/// Where a binding leads.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Destination {
    /// The queue of this name.
    Queue(String),
    /// The exchange of this name.
    Exchange(String),
}

/// A route from an exchange to a queue or another exchange.
#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    /// The exchange that routes.
    pub source: String,
    /// Where matching messages go.
    pub destination: Destination,
    /// The key or pattern to match.
    pub routing_key: String,
    /// The headers to match, for a headers exchange.
    pub arguments: Table,
}

impl Binding {
    /// A binding to a queue, with no arguments.
    pub fn queue(exchange: impl Into<String>, queue: impl Into<String>, routing_key: impl Into<String>) -> Self {
        let destination = Destination::Queue(queue.into());
        Self { source: exchange.into(), destination, routing_key: routing_key.into(), arguments: Table::new() }
    }
}

/// Totals that only grow. The difference between two readings gives a rate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Messages that entered a queue. A message counts once for each queue.
    pub enqueued: u64,
    /// Deliveries and gets.
    pub delivered: u64,
    /// How many of those were repeats.
    pub redelivered: u64,
    /// Deliveries that were acknowledged, or needed no acknowledgement.
    pub acked: u64,
    /// Deliveries that went back to their queue.
    pub requeued: u64,
    /// Deliveries that were rejected without requeueing.
    pub rejected: u64,
    /// Messages that outlived their TTL.
    pub expired: u64,
    /// Messages that were sent to a dead-letter exchange.
    pub dead_lettered: u64,
    /// Messages that died in a queue with no dead-letter exchange.
    pub dropped: u64,
}

impl AddAssign for Counters {
    fn add_assign(&mut self, other: Self) {
        self.enqueued += other.enqueued;
        self.delivered += other.delivered;
        self.redelivered += other.redelivered;
        self.acked += other.acked;
        self.requeued += other.requeued;
        self.rejected += other.rejected;
        self.expired += other.expired;
        self.dead_lettered += other.dead_lettered;
        self.dropped += other.dropped;
    }
}

/// The totals of one virtual host, and the state of the broker around it.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Overview {
    /// Messages published to this virtual host so far.
    pub published: u64,
    /// How many of those, and of its dead letters, reached no queue and no delay.
    pub unroutable: u64,
    /// The sum over its queues, deleted ones included.
    pub counters: Counters,
    /// Messages that wait in its queues.
    pub ready: usize,
    /// Its messages that are delivered and not yet settled.
    pub unacked: usize,
    /// The RabbitMQ version that the broker reports to clients.
    pub version: &'static str,
    /// Bytes of messages that the whole broker holds, as the memory limit counts them.
    pub memory: usize,
    /// Whether publishers are being blocked.
    pub alarm: bool,
    /// The broker's clock: the time since it started, plus `advanced`.
    pub clock: Duration,
    /// How far the clock has been advanced.
    pub advanced: Duration,
}
