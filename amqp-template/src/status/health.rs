//! A snapshot of whether an app can do its work.

use amqp_core::ConnectionHealth;
use serde::Serialize;

/// The health of an app or a template. Serialise it into a readiness endpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Health {
    /// Whether every connection is usable, and every listener that should consume does.
    pub ready: bool,
    /// The first reason for not being ready.
    pub reason: Option<String>,
    /// Each connection in use.
    pub connections: Vec<ConnectionHealth>,
    /// Each listener.
    pub listeners: Vec<ListenerHealth>,
}

impl Health {
    /// Sums up the parts: it is ready if none of them has a reason not to be.
    pub fn new(connections: Vec<ConnectionHealth>, listeners: Vec<ListenerHealth>) -> Self {
        let of_connections = connections.iter().map(|part| (format!("{} connection", part.role), &part.reason));
        // A listener that has slowed itself down is no reason to take the app's other work out of service.
        let of_listeners = listeners.iter().filter(|part| part.state != ListenerState::Throttled);
        let of_listeners = of_listeners.map(|part| (format!("listener '{}'", part.id), &part.reason));
        let reason = of_connections
            .chain(of_listeners)
            .find_map(|(part, reason)| reason.as_ref().map(|reason| format!("{part}: {reason}")));
        Self { ready: reason.is_none(), reason, connections, listeners }
    }
}

/// The health of one listener.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ListenerHealth {
    /// The listener's id.
    pub id: String,
    /// Its queues.
    pub queues: Vec<String>,
    /// What it is doing.
    pub state: ListenerState,
    /// The messages that it has received and not yet settled.
    pub in_flight: usize,
    /// What is wrong, if anything.
    pub reason: Option<String>,
}

impl ListenerHealth {
    /// A report with these fields.
    pub fn new(
        id: String,
        queues: Vec<String>,
        state: ListenerState,
        in_flight: usize,
        reason: Option<String>,
    ) -> Self {
        Self { id, queues, state, in_flight, reason }
    }
}

/// What a listener is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ListenerState {
    /// It is subscribed to all its queues.
    Consuming,
    /// It should be subscribed, and is trying to be.
    Recovering,
    /// It takes one message at a time, as when its circuit breaker is open. The app is still ready.
    Throttled,
    /// It was paused.
    Paused,
    /// It was stopped, or never started.
    Stopped,
}
