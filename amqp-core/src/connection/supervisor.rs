//! Owns the recovery of one connection: connect, declare the topology, announce the connection, wait for its end.

use std::{
    convert::Infallible,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use amqp_transport::Connection;
use tokio::{sync::watch, time::Instant};

use super::{
    ConnectionEvent, ConnectionRole, Context, open_connection,
    refresh::{LoginEnd, Refresher},
    supervised::{Demand, State, SupervisedConnection},
};
use crate::{
    AdminError, BrokerError, ConnectError, Credentials,
    admin::{Declarer, Scope},
    time::{Backoff, deadline, pause_after_short_life},
};

/// How long publishing waits for the exclusive queues, which only the consuming connection can declare.
const WAIT_FOR_EXCLUSIVE_QUEUES: Duration = Duration::from_secs(6);
const CLOSE_TIMEOUT_WHEN_DROPPED: Duration = Duration::from_secs(1);

pub(super) fn spawn(
    context: Arc<Context>,
    role: ConnectionRole,
    sibling: Option<watch::Receiver<State>>,
) -> SupervisedConnection {
    let (announce, state) = watch::channel(State::Unused);
    let (demand, demands) = watch::channel(Demand::None);
    let addresses = context.config.connection.addresses.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    tokio::spawn(Supervisor { context, role, state: announce, sibling }.run(demands));
    SupervisedConnection { role, addresses, state, demand }
}

struct Supervisor {
    context: Arc<Context>,
    role: ConnectionRole,
    state: watch::Sender<State>,
    /// The consuming connection, as the publishing one sees it.
    sibling: Option<watch::Receiver<State>>,
}

/// A connection on which the topology has been declared, as far as that worked.
struct Established {
    connection: Connection,
    credentials: Credentials,
    topology_error: Option<String>,
}

/// A connection that has been replaced, and stays open for the sends that it still carries.
struct Replaced(Connection);

impl Drop for Replaced {
    fn drop(&mut self) {
        self.0.cut(BrokerError::Disconnected("the connection was replaced".into()));
    }
}

impl Supervisor {
    async fn run(self, mut demands: watch::Receiver<Demand>) {
        drop(demands.wait_for(|demand| !matches!(demand, Demand::None)).await);
        let closing = async {
            match demands.wait_for(|demand| matches!(demand, Demand::Close { .. })).await.as_deref() {
                Ok(Demand::Close { timeout }) => *timeout,
                _ => CLOSE_TIMEOUT_WHEN_DROPPED,
            }
        };
        let timeout = tokio::select! {
            biased;
            timeout = closing => timeout,
            never = self.keep_open() => match never {},
        };
        let connection = self.state.borrow().open_connection().cloned();
        if let Some(connection) = connection {
            connection.close(timeout).await;
        }
        self.state.send_replace(State::Closed);
    }

    async fn keep_open(&self) -> Infallible {
        self.state.send_replace(State::Opening);
        let (mut lost_at, mut replaced) = (None, None);
        loop {
            let established = self.establish().await;
            let opened = Instant::now();
            self.announce(&established, lost_at.take());

            let connection = established.connection.clone();
            let reason = match self.look_after(established, replaced.take()).await {
                Ok(reason) => reason,
                // Sends move to the new connection as their confirms come. Consumers cannot, and are redelivered to.
                Err(LoginEnd::OtherUser) if self.role == ConnectionRole::Publishing => {
                    replaced = Some(Replaced(connection));
                    continue;
                }
                Err(LoginEnd::OtherUser) => BrokerError::Disconnected("the login has changed to another user".into()),
                Err(LoginEnd::Failed(reason)) => BrokerError::Disconnected(reason),
            };
            connection.cut(reason.clone());
            tracing::warn!(role = %self.role, reason = reason.cause(), "connection lost; reconnecting until it is back");
            self.state.send_replace(State::Lost(reason.clone()));
            self.emit(ConnectionEvent::Disconnected(reason.cause()));
            lost_at = Some(Instant::now());
            pause_after_short_life(opened).await;
        }
    }

    fn announce(
        &self,
        Established { connection, credentials, topology_error }: &Established,
        lost_at: Option<Instant>,
    ) {
        let role = self.role;
        let address = connection.address().to_string();
        self.context.first_username.get_or_init(|| credentials.username.clone());
        self.context.epoch.fetch_add(1, Ordering::Relaxed);
        self.state.send_replace(State::Up { connection: connection.clone(), topology_error: topology_error.clone() });
        match lost_at {
            None => tracing::info!(%role, address, "connected"),
            Some(lost_at) => {
                tracing::info!(%role, address, after = ?lost_at.elapsed(), "reconnected");
                metrics::counter!("rabbitmq_reconnects_total", "connection" => role.as_str()).increment(1);
            }
        }
        self.emit(ConnectionEvent::Connected(address));
    }

    /// Returns why the connection ended, or why its login cannot go on.
    async fn look_after(&self, established: Established, replaced: Option<Replaced>) -> Result<BrokerError, LoginEnd> {
        let Established { connection, credentials, topology_error } = established;
        let refresher =
            Refresher { settings: &self.context.config.connection, connection: &connection, role: self.role };
        let duties = async {
            tokio::join!(
                self.report_blocking(&connection),
                self.repair_topology(&connection, topology_error),
                self.close_in_time(replaced),
            );
            std::future::pending::<Infallible>().await
        };
        tokio::select! {
            biased;
            reason = connection.ended() => Ok(reason),
            Err(end) = refresher.keep_fresh(credentials) => Err(end),
            never = duties => match never {},
        }
    }

    async fn close_in_time(&self, replaced: Option<Replaced>) {
        let Some(Replaced(connection)) = &replaced else { return };
        let config = &self.context.config;
        tokio::time::sleep_until(deadline(config.template.send_timeout)).await;
        connection.close(config.connection.connect_timeout).await;
    }

    fn emit(&self, event: ConnectionEvent) {
        (self.context.on_event)(self.role, event);
    }

    async fn establish(&self) -> Established {
        let mut backoff = Backoff::default();
        let mut logged = Vec::new();
        loop {
            let error = match self.attempt().await {
                Ok(established) => return established,
                Err(error) => error,
            };
            // One line for each kind of failure in an outage.
            let kind = std::mem::discriminant(&error);
            if !logged.contains(&kind) {
                logged.push(kind);
                tracing::warn!(role = %self.role, %error, "cannot connect; trying again with back-off");
            }
            self.state.send_replace(State::Failed(error));
            backoff.pause().await;
        }
    }

    async fn attempt(&self) -> Result<Established, ConnectError> {
        let (connection, credentials) = self.dial().await?;
        let topology_error = self.redeclare(&connection).await.err().map(|error| error.to_string());
        if !connection.is_open() {
            let cause = topology_error.unwrap_or_else(|| "it closed the connection".into());
            return Err(ConnectError::Unreachable { address: connection.address().to_string(), cause });
        }
        self.wait_for_exclusive_queues().await;
        Ok(Established { connection, credentials, topology_error })
    }

    /// Tries each address once. A refusal says more than silence, so it is the error that is kept.
    async fn dial(&self) -> Result<(Connection, Credentials), ConnectError> {
        let settings = &self.context.config.connection;
        let mut addresses = settings.addresses.clone();
        if settings.shuffle {
            fastrand::shuffle(&mut addresses);
        }
        let mut failure = ConnectError::Unreachable { address: "no address".into(), cause: "none is set".into() };
        for address in &addresses {
            match open_connection(settings, address, self.role.as_str()).await {
                Ok(opened) => return Ok(opened),
                Err(ConnectError::Unreachable { .. }) if matches!(failure, ConnectError::ConnectionLimit { .. }) => {}
                Err(error) if failure.is_transient() => failure = error,
                Err(_) => {}
            }
        }
        Err(failure)
    }

    async fn redeclare(&self, connection: &Connection) -> Result<(), AdminError> {
        let scope = if self.role == ConnectionRole::Consuming { Scope::All } else { Scope::Shared };
        Declarer::new(&self.context, &mut connection.topology_channel()).restore(scope).await
    }

    async fn wait_for_exclusive_queues(&self) {
        let Some(mut consuming) = self.sibling.clone() else { return };
        if self.context.declared.lock().queues().any(|queue| queue.exclusive) {
            drop(
                tokio::time::timeout(
                    WAIT_FOR_EXCLUSIVE_QUEUES,
                    consuming.wait_for(|state| state.open_connection().is_some()),
                )
                .await,
            );
        }
    }

    /// One bad queue must not stop the rest of the app, so the connection is announced, and the topology tried again.
    async fn repair_topology(&self, connection: &Connection, error: Option<String>) {
        let Some(reason) = error else { return };
        tracing::error!(role = %self.role, reason, "part of the topology cannot be declared; trying again with back-off");
        self.emit(ConnectionEvent::TopologyFailed(reason));
        let mut backoff = Backoff::default();
        loop {
            backoff.pause().await;
            if self.redeclare(connection).await.is_ok() {
                tracing::info!(role = %self.role, "the topology is whole again");
                self.state.send_replace(State::Up { connection: connection.clone(), topology_error: None });
                return;
            }
        }
    }

    async fn report_blocking(&self, connection: &Connection) {
        if self.role != ConnectionRole::Publishing {
            return;
        }
        loop {
            let reason = connection.until_blocked().await;
            tracing::warn!(
                "{}; sends wait until it stops, or until their deadline",
                BrokerError::Blocked(reason.clone())
            );
            self.emit(ConnectionEvent::Blocked(reason));

            connection.until_unblocked().await;
            if connection.is_open() {
                tracing::info!("the broker takes publishes again");
                self.emit(ConnectionEvent::Unblocked);
            }
        }
    }
}
