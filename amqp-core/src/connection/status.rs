//! What a supervisor tells about its connection.

use std::fmt;

use serde::Serialize;

/// Publishing and consuming use separate connections, so a broker that blocks publishers still gets acks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ConnectionRole {
    /// Sends and requests.
    Publishing,
    /// Listeners, receives and declarations. It owns the exclusive queues.
    Consuming,
}

impl ConnectionRole {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Publishing => "publishing",
            Self::Consuming => "consuming",
        }
    }
}

impl fmt::Display for ConnectionRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// The health of one connection.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ConnectionHealth {
    /// Which connection.
    pub role: ConnectionRole,
    /// The broker's address, while connected.
    pub address: Option<String>,
    /// Whether it is open.
    pub connected: bool,
    /// Whether the broker blocks its publishes.
    pub blocked: bool,
    /// What is wrong, if anything.
    pub reason: Option<String>,
}

/// Something that happened to a connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ConnectionEvent {
    /// It is open to this address, and the topology has been declared on it.
    Connected(String),
    /// It was lost for this reason, and is being reopened.
    Disconnected(String),
    /// The broker blocks its publishes for this reason.
    Blocked(String),
    /// The broker takes its publishes again.
    Unblocked,
    /// Part of the topology could not be declared for this reason, and is being retried.
    TopologyFailed(String),
}
