//! Owns the recovery of one connection: connect, declare the topology, announce the link, wait for its end.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use tokio::{sync::watch, time::Instant};

use super::{
    ConnectionRole, Context,
    handle::{Connection, Demand, State},
};
use crate::{
    AdminError, Backoff, BrokerError, ConnectError, Event,
    admin::{Declarer, Scope},
    backoff::pause_after_short_life,
    link::Link,
};

/// How long publishing waits for the exclusive queues, which only the consuming connection can declare.
const WAIT_FOR_EXCLUSIVE_QUEUES: Duration = Duration::from_secs(6);
const PATIENCE_WHEN_DROPPED: Duration = Duration::from_secs(1);

pub(super) fn spawn(
    context: Arc<Context>,
    role: ConnectionRole,
    sibling: Option<watch::Receiver<State>>,
) -> Connection {
    let (announce, state) = watch::channel(State::Unused);
    let (demand, demands) = watch::channel(Demand::None);
    let addresses = context.config.connection.addresses.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    tokio::spawn(Supervisor { context, role, state: announce, sibling }.run(demands));
    Connection { role, addresses, state, demand }
}

struct Supervisor {
    context: Arc<Context>,
    role: ConnectionRole,
    state: watch::Sender<State>,
    /// The consuming connection, as the publishing one sees it.
    sibling: Option<watch::Receiver<State>>,
}

impl Supervisor {
    async fn run(self, mut demands: watch::Receiver<Demand>) {
        drop(demands.wait_for(|demand| !matches!(demand, Demand::None)).await);
        let closing = async {
            match demands.wait_for(|demand| matches!(demand, Demand::Close { .. })).await.as_deref() {
                Ok(Demand::Close { patience }) => *patience,
                _ => PATIENCE_WHEN_DROPPED,
            }
        };
        let patience = tokio::select! {
            biased;
            patience = closing => patience,
            never = self.keep_open() => match never {},
        };
        let link = self.state.borrow().link().cloned();
        if let Some(link) = link {
            link.close(patience).await;
        }
        self.state.send_replace(State::Closed);
    }

    async fn keep_open(&self) -> std::convert::Infallible {
        let role = self.role;
        self.state.send_replace(State::Opening);
        let mut lost_at = None;
        loop {
            let (link, topology_error) = self.establish().await;
            let (address, opened) = (link.address().to_string(), Instant::now());
            self.context.epoch.fetch_add(1, Ordering::Relaxed);
            self.state.send_replace(State::Up { link: link.clone(), topology_error: topology_error.clone() });
            match lost_at {
                None => tracing::info!(%role, address, "connected"),
                Some(lost_at) => {
                    tracing::info!(%role, address, after = ?opened - lost_at, "reconnected");
                    metrics::counter!("rabbitmq_reconnects_total", "connection" => role.as_str()).increment(1);
                }
            }
            self.context.emit(Event::Connected { role, address });

            let reason = tokio::select! {
                reason = link.ended() => reason,
                never = async {
                    tokio::join!(self.report_blocking(&link), self.repair_topology(&link, topology_error));
                    std::future::pending::<std::convert::Infallible>().await
                } => match never {},
            };
            tracing::warn!(%role, reason = reason.cause(), "connection lost; reconnecting until it is back");
            self.state.send_replace(State::Lost(reason.clone()));
            self.context.emit(Event::Disconnected { role, reason: reason.cause() });
            lost_at = Some(Instant::now());
            pause_after_short_life(opened).await;
        }
    }

    async fn establish(&self) -> (Link, Option<String>) {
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

    async fn attempt(&self) -> Result<(Link, Option<String>), ConnectError> {
        let link = self.dial().await?;
        let declared = self.redeclare(&link).await;
        if !link.is_open() {
            let cause = declared.map_or_else(|error| error.to_string(), |()| "it closed the connection".into());
            return Err(ConnectError::Unreachable { address: link.address().to_string(), cause });
        }
        self.wait_for_exclusive_queues().await;
        Ok((link, declared.err().map(|error| error.to_string())))
    }

    /// Tries each address once. A refusal says more than silence, so it is the error that is kept.
    async fn dial(&self) -> Result<Link, ConnectError> {
        let settings = &self.context.config.connection;
        let mut addresses = settings.addresses.clone();
        if settings.shuffle {
            fastrand::shuffle(&mut addresses);
        }
        let mut failure: Option<ConnectError> = None;
        for address in &addresses {
            match Link::open(settings, address, self.role.purpose()).await {
                Ok(link) => return Ok(link),
                Err(error) => failure = failure.filter(|earlier| !earlier.is_transient()).or(Some(error)),
            }
        }
        Err(failure.unwrap_or(ConnectError::Unreachable { address: "no address".into(), cause: "none is set".into() }))
    }

    async fn redeclare(&self, link: &Link) -> Result<(), AdminError> {
        let scope = if self.role == ConnectionRole::Consuming { Scope::All } else { Scope::Shared };
        Declarer::new(self.context.clone(), link.clone()).restore(scope).await
    }

    async fn wait_for_exclusive_queues(&self) {
        let Some(mut consuming) = self.sibling.clone() else { return };
        if self.context.declared.lock().app.queues().any(|queue| queue.exclusive) {
            drop(
                tokio::time::timeout(WAIT_FOR_EXCLUSIVE_QUEUES, consuming.wait_for(|state| state.link().is_some()))
                    .await,
            );
        }
    }

    /// One bad queue must not stop the rest of the app, so the link is announced, and the topology tried again.
    async fn repair_topology(&self, link: &Link, error: Option<String>) {
        let Some(reason) = error else { return };
        tracing::error!(role = %self.role, reason, "part of the topology cannot be declared; trying again with back-off");
        self.context.emit(Event::TopologyFailed { reason });
        let mut backoff = Backoff::default();
        loop {
            backoff.pause().await;
            if self.redeclare(link).await.is_ok() {
                tracing::info!(role = %self.role, "the topology is whole again");
                self.state.send_replace(State::Up { link: link.clone(), topology_error: None });
                return;
            }
        }
    }

    async fn report_blocking(&self, link: &Link) {
        let mut blocked = link.blocked();
        while self.role == ConnectionRole::Publishing && blocked.changed().await.is_ok() {
            let reason = blocked.borrow_and_update().clone();
            if let Some(reason) = reason {
                tracing::warn!(
                    "{}; sends wait until it stops, or until their deadline",
                    BrokerError::Blocked(reason.clone())
                );
                self.context.emit(Event::Blocked { reason });
            } else {
                tracing::info!("the broker takes publishes again");
                self.context.emit(Event::Unblocked);
            }
        }
    }
}
