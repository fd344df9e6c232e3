use std::collections::BTreeMap;

use super::QueueKind;

/// Something that a virtual host may have only so many of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum VhostLimit {
    /// Open connections.
    Connections,
    /// Queues.
    Queues,
}

impl VhostLimit {
    /// RabbitMQ's name for the limit, such as `max-queues`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Connections => "max-connections",
            Self::Queues => "max-queues",
        }
    }
}

/// The settings of a virtual host.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct VhostInfo {
    /// The name.
    pub name: String,
    /// Text for operators.
    pub description: String,
    /// Tags for operators.
    pub tags: Vec<String>,
    /// Whether the HTTP API refuses to delete it.
    pub is_protected: bool,
    /// The type of a durable, shared queue that is declared with none.
    pub default_queue_type: QueueKind,
    /// The limits that are set. A negative one limits nothing.
    pub limits: BTreeMap<VhostLimit, i64>,
}
