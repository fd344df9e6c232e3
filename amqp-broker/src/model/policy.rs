use super::{QueueKind, Table, Value};

/// Settings for the queues or exchanges whose names match a pattern.
///
/// Each gets the one matching policy of the highest priority, and likewise one operator policy. A policy with a key
/// that a type of queue does not know, such as `delivery-limit` on a classic queue, does not match that queue at all.
///
/// ```
/// use amqp_broker::{ApplyTo, Policy};
///
/// let bounded = Policy::new("bounded", "^orders").apply_to(ApplyTo::Queues).set("max-length", 1000);
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    /// The name. Setting another policy of this name replaces it.
    pub name: String,
    /// A regular expression that a name must match somewhere.
    pub pattern: String,
    /// What it applies to.
    pub apply_to: ApplyTo,
    /// Decides between policies that match. As on RabbitMQ, it may have a fraction.
    pub priority: f64,
    /// The settings, under RabbitMQ's keys: those of the arguments, without `x-`.
    pub definition: Table,
}

impl Policy {
    /// A policy of priority 0 for queues and exchanges. It needs at least one [setting](Self::set).
    pub fn new(name: impl Into<String>, pattern: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            pattern: pattern.into(),
            apply_to: ApplyTo::All,
            priority: 0.0,
            definition: Table::new(),
        }
    }

    /// Sets what it applies to.
    #[must_use]
    pub fn apply_to(self, apply_to: ApplyTo) -> Self {
        Self { apply_to, ..self }
    }

    /// Sets the priority.
    #[must_use]
    pub fn priority(self, priority: impl Into<f64>) -> Self {
        Self { priority: priority.into(), ..self }
    }

    /// Adds a setting.
    #[must_use]
    pub fn set(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.definition = self.definition.with(key, value);
        self
    }
}

/// What a [`Policy`] applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ApplyTo {
    /// Queues of every type, and exchanges.
    All,
    /// Exchanges.
    Exchanges,
    /// Queues of every type.
    Queues,
    /// Classic queues.
    ClassicQueues,
    /// Quorum queues.
    QuorumQueues,
    /// Streams.
    Streams,
}

impl ApplyTo {
    /// RabbitMQ's word for it, such as `quorum_queues`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::All => "all",
            Self::Exchanges => "exchanges",
            Self::Queues => "queues",
            Self::ClassicQueues => "classic_queues",
            Self::QuorumQueues => "quorum_queues",
            Self::Streams => "streams",
        }
    }

    pub(crate) fn includes_exchanges(self) -> bool {
        matches!(self, Self::All | Self::Exchanges)
    }

    pub(crate) fn includes_queues_of(self, kind: QueueKind) -> bool {
        match self {
            Self::All | Self::Queues => true,
            Self::Exchanges => false,
            Self::ClassicQueues => kind == QueueKind::Classic,
            Self::QuorumQueues => kind == QueueKind::Quorum,
            Self::Streams => kind == QueueKind::Stream,
        }
    }
}

/// One setting that is in force on a queue, once its arguments and policies are combined.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Setting {
    /// The key as a policy writes it, such as `max-length`.
    pub key: &'static str,
    /// The value in force.
    pub value: Value,
    /// Where that value comes from.
    pub source: Source,
}

/// Where the value of a [`Setting`] comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// The queue's own argument.
    Argument,
    /// Its policy.
    Policy,
    /// Its operator policy.
    OperatorPolicy,
    /// RabbitMQ's default for this type of queue.
    Default,
}

impl Source {
    /// In words, such as `operator policy`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Argument => "argument",
            Self::Policy => "policy",
            Self::OperatorPolicy => "operator policy",
            Self::Default => "default",
        }
    }
}
