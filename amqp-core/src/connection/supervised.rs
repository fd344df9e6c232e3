//! The side of a supervisor that asks it for its connection.

use std::time::Duration;

use amqp_transport::Connection;
use tokio::sync::watch;

use super::ConnectionRole;
use crate::{BrokerError, ConnectError, ConnectionHealth};

pub(super) enum State {
    /// Nobody has asked for it yet.
    Unused,
    /// The first attempt is under way.
    Opening,
    /// The last attempt failed.
    Failed(ConnectError),
    /// It was up, and the first attempt to reopen it is under way.
    Lost(BrokerError),
    Up {
        connection: Connection,
        topology_error: Option<String>,
    },
    Closed,
}

impl State {
    pub(super) fn open_connection(&self) -> Option<&Connection> {
        match self {
            Self::Up { connection, .. } if connection.is_open() => Some(connection),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Demand {
    None,
    Open,
    Close { timeout: Duration },
}

/// A connection that is reopened whenever it ends. It opens when it is first waited for, and each wait can be cancelled.
pub struct SupervisedConnection {
    pub(super) role: ConnectionRole,
    /// The configured addresses, for errors.
    pub(super) addresses: String,
    pub(super) state: watch::Receiver<State>,
    pub(super) demand: watch::Sender<Demand>,
}

impl SupervisedConnection {
    pub(super) fn watch(&self) -> watch::Receiver<State> {
        self.state.clone()
    }

    fn want(&self) {
        self.demand.send_if_modified(|demand| {
            let first = matches!(demand, Demand::None);
            if first {
                *demand = Demand::Open;
            }
            first
        });
    }

    /// Whether new work is to go to `connection`. One that has been replaced may stay open for a while.
    pub fn is_current(&self, connection: &Connection) -> bool {
        matches!(&*self.state.borrow(), State::Up { connection: current, .. } if current == connection)
    }

    /// The connection, if it is open now. This does not have it opened.
    pub fn current(&self) -> Option<Connection> {
        self.state.borrow().open_connection().cloned()
    }

    /// Waits for the first connection. What waiting cannot cure fails at once. With no `timeout`, the first
    /// attempt decides.
    pub async fn open(&self, timeout: Duration) -> Result<(), ConnectError> {
        self.want();
        let mut state = self.watch();
        let decided = state.wait_for(|state| match state {
            State::Failed(error) => timeout.is_zero() || !error.is_transient(),
            other => matches!(other, State::Up { .. } | State::Closed),
        });
        let limit = if timeout.is_zero() { Duration::MAX } else { timeout };
        drop(tokio::time::timeout(limit, decided).await);
        match &*self.state.borrow() {
            State::Up { .. } | State::Lost(_) => Ok(()),
            State::Failed(error) => Err(error.clone()),
            _ => Err(ConnectError::Unreachable {
                address: self.addresses.clone(),
                cause: format!("no answer within {timeout:?}"),
            }),
        }
    }

    /// Waits, without limit, for an open connection whose topology has been declared.
    pub async fn connected(&self) -> Result<Connection, BrokerError> {
        self.want();
        let mut state = self.watch();
        loop {
            match &*state.borrow_and_update() {
                State::Up { connection, .. } if connection.is_open() => return Ok(connection.clone()),
                State::Closed => return Err(BrokerError::Closed),
                _ => {}
            }
            state.changed().await.map_err(|_| BrokerError::Closed)?;
        }
    }

    /// [`connected`](Self::connected) with a limit. At the deadline, the error says what is in the way.
    pub async fn connected_by(&self, deadline: tokio::time::Instant) -> Result<Connection, BrokerError> {
        let waited = tokio::time::timeout_at(deadline, self.connected()).await;
        waited.unwrap_or_else(|_| Err(self.obstacle().unwrap_or(BrokerError::Disconnected("reconnecting".into()))))
    }

    /// Why nothing can be written now, if so.
    pub fn obstacle(&self) -> Option<BrokerError> {
        match &*self.state.borrow() {
            State::Up { connection, .. } if connection.is_open() => connection.blocked().map(BrokerError::Blocked),
            State::Unused | State::Opening => Some(BrokerError::Disconnected("connecting".into())),
            State::Up { .. } => Some(BrokerError::Disconnected("reconnecting".into())),
            State::Lost(reason) => Some(BrokerError::Disconnected(reason.cause())),
            State::Failed(error) => Some(BrokerError::Disconnected(error.to_string())),
            State::Closed => Some(BrokerError::Closed),
        }
    }

    pub(super) fn health(&self) -> Option<ConnectionHealth> {
        let obstacle = self.obstacle();
        let (address, topology_error) = match &*self.state.borrow() {
            State::Unused => return None,
            State::Up { connection, topology_error } => {
                (Some(connection.address().to_string()), topology_error.clone())
            }
            _ => (None, None),
        };
        let blocked = matches!(obstacle, Some(BrokerError::Blocked(_)));
        Some(ConnectionHealth {
            role: self.role,
            address,
            connected: blocked || obstacle.is_none(),
            blocked,
            reason: obstacle.map(|obstacle| obstacle.to_string()).or(topology_error),
        })
    }

    pub(super) async fn close(&self, timeout: Duration) {
        self.demand.send_replace(Demand::Close { timeout });
        drop(self.watch().wait_for(|state| matches!(state, State::Closed)).await);
    }
}

impl std::fmt::Debug for SupervisedConnection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("SupervisedConnection").field(&self.health()).finish()
    }
}
