//! The users' side of a supervisor.

use std::time::Duration;

use tokio::sync::watch;

use super::ConnectionRole;
use crate::{BrokerError, ConnectError, ConnectionHealth, link::Link};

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
        link: Link,
        topology_error: Option<String>,
    },
    Closed,
}

impl State {
    pub(super) fn link(&self) -> Option<&Link> {
        match self {
            Self::Up { link, .. } if link.is_open() => Some(link),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Demand {
    None,
    Open,
    Close { patience: Duration },
}

/// One supervised connection. Dropping it closes the connection.
#[doc(hidden)]
pub struct Connection {
    pub(super) role: ConnectionRole,
    /// The configured addresses, for errors.
    pub(super) addresses: String,
    pub(super) state: watch::Receiver<State>,
    pub(super) demand: watch::Sender<Demand>,
}

impl Connection {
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

    /// Waits for the first connection. What waiting cannot cure fails at once. With no `timeout`, the first
    /// attempt decides.
    pub async fn open(&self, timeout: Duration) -> Result<(), ConnectError> {
        self.want();
        let mut state = self.watch();
        let decided = state.wait_for(|state| match state {
            State::Failed(error) => timeout.is_zero() || !error.is_transient(),
            other => matches!(other, State::Up { .. } | State::Closed),
        });
        drop(tokio::time::timeout(if timeout.is_zero() { Duration::MAX } else { timeout }, decided).await);
        match &*self.state.borrow() {
            State::Up { .. } | State::Lost(_) => Ok(()),
            State::Failed(error) => Err(error.clone()),
            _ => Err(ConnectError::Unreachable {
                address: self.addresses.clone(),
                cause: format!("no answer within {timeout:?}"),
            }),
        }
    }

    /// Waits, without limit, for an open link whose topology has been declared.
    pub async fn link(&self) -> Result<Link, BrokerError> {
        self.want();
        let mut state = self.watch();
        loop {
            match &*state.borrow_and_update() {
                State::Up { link, .. } if link.is_open() => return Ok(link.clone()),
                State::Closed => return Err(BrokerError::Closed),
                _ => {}
            }
            state.changed().await.map_err(|_| BrokerError::Closed)?;
        }
    }

    pub async fn link_by(&self, deadline: tokio::time::Instant) -> Result<Link, BrokerError> {
        let waited = tokio::time::timeout_at(deadline, self.link()).await;
        waited.unwrap_or_else(|_| Err(self.obstacle().unwrap_or(BrokerError::Disconnected("reconnecting".into()))))
    }

    /// Why nothing can be written now, if so.
    pub fn obstacle(&self) -> Option<BrokerError> {
        match &*self.state.borrow() {
            State::Up { link, .. } if link.is_open() => link.blocked().borrow().clone().map(BrokerError::Blocked),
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
            State::Up { link, topology_error } => (Some(link.address().to_string()), topology_error.clone()),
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

    pub(super) async fn close(&self, patience: Duration) {
        self.demand.send_replace(Demand::Close { patience });
        drop(self.watch().wait_for(|state| matches!(state, State::Closed)).await);
    }
}
