//! Declaring, deleting and inspecting topology.

mod calls;
mod declarer;
mod error;

use std::sync::atomic::Ordering;

use amqp_transport::{QueueCounts, TopologyCall};
pub(crate) use declarer::{Declarer, Scope};
pub use error::AdminError;
use tokio::time::Instant;
use tracing::Instrument;

use crate::{
    Binding, BrokerError, ConnectError, RabbitConfig, RawChannel, Refusal, Topology, TopologyMode,
    connection::{Connections, open_raw_channel},
    time::{Backoff, deadline},
};

/// A queue's depth at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueInfo {
    /// The queue's name.
    pub name: String,
    /// The messages that are ready. Those that a consumer holds unacked are not counted.
    pub messages: u32,
    /// The number of consumers.
    pub consumers: u32,
}

/// Declares, deletes and inspects exchanges, queues and bindings. Cheap to clone.
///
/// What it declares is declared again after each reconnect, until it is deleted here. During an outage a call waits
/// for up to the configured `rpc_timeout`. A cancelled call may still take effect.
///
/// ```
/// # use amqp_core::*;
/// # #[tokio::main] async fn main() -> Result<(), BoxError> {
/// # let broker = amqp_broker::Broker::start().await?;
/// let admin = RabbitAdmin::connect(RabbitConfig::from_url(broker.url())?).await?;
/// admin.declare(QueueBuilder::durable("invoices").build()).await?;
///
/// let invoices = admin.queue_info("invoices").await?;
/// assert_eq!(invoices.map(|queue| queue.messages), Some(0));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct RabbitAdmin {
    connections: Connections,
}

/// What the admin asks of the broker. Each can be repeated.
#[derive(Clone, Copy)]
enum Request<'a> {
    Apply(&'a Topology, TopologyMode),
    Call(TopologyCall<'a>),
}

impl RabbitAdmin {
    pub(crate) fn on(connections: Connections) -> Self {
        Self { connections }
    }

    /// Connects on its own. An app and a template each have an admin already.
    pub async fn connect(config: RabbitConfig) -> Result<Self, ConnectError> {
        let connections = Connections::new(config, |_, _| {})?;
        connections.consuming().open(connections.config().connection.startup_timeout).await?;
        Ok(Self { connections })
    }

    /// Declares an exchange, a queue, a binding or a whole [`Topology`], as the configured [`TopologyMode`] says.
    pub async fn declare(&self, topology: impl Into<Topology>) -> Result<(), AdminError> {
        let topology = topology.into();
        topology.validate()?;
        self.apply(&topology, self.connections.config().topology_mode).await?;
        self.connections.context().declared.lock().overwrite(topology);
        Ok(())
    }

    /// Deletes a queue with its messages, and returns how many there were. A missing queue is no error.
    pub async fn delete_queue(&self, name: &str) -> Result<u32, AdminError> {
        self.forget(|topology| topology.remove_queue(name));
        Ok(self.on_queue(name, TopologyCall::DeleteQueue(name)).await?.messages)
    }

    /// Deletes an exchange. A missing exchange is no error.
    pub async fn delete_exchange(&self, name: &str) -> Result<(), AdminError> {
        self.forget(|topology| topology.remove_exchange(name));
        self.connections.context().plugin_exchanges.write().remove(name);
        let request = Request::Call(TopologyCall::DeleteExchange(name));
        self.until_answered(&format!("exchange '{name}'"), request).await.map(drop)
    }

    /// Removes a binding.
    pub async fn unbind(&self, binding: &Binding) -> Result<(), AdminError> {
        self.forget(|topology| topology.remove_binding(binding));
        let subject = declarer::binding_subject(binding);
        let arguments =
            calls::arguments(&binding.arguments).map_err(|cause| AdminError::new(subject.clone(), cause))?;
        self.until_answered(&subject, Request::Call(calls::unbind(binding, &arguments))).await.map(drop)
    }

    /// Drops a queue's ready messages, and returns how many there were.
    pub async fn purge_queue(&self, name: &str) -> Result<u32, AdminError> {
        Ok(self.on_queue(name, TopologyCall::PurgeQueue(name)).await?.messages)
    }

    /// A queue's depth and consumer count, or `None` if there is no such queue.
    pub async fn queue_info(&self, name: &str) -> Result<Option<QueueInfo>, AdminError> {
        match self.on_queue(name, TopologyCall::CountQueue(name)).await {
            Ok(QueueCounts { messages, consumers }) => Ok(Some(QueueInfo { name: name.into(), messages, consumers })),
            Err(error) if error.refusal() == Some(Refusal::NoQueue) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(crate) async fn has_exchange(&self, name: &str) -> Result<bool, AdminError> {
        let call = TopologyCall::DeclareExchange {
            name,
            kind: "direct",
            passive: true,
            durable: false,
            auto_delete: false,
            internal: false,
            arguments: &[],
        };
        match self.until_answered(&format!("exchange '{name}'"), Request::Call(call)).await {
            Err(AdminError::NotFound { .. }) => Ok(false),
            found => found.map(|_| true),
        }
    }

    /// Opens a plain lapin channel, for what this crate does not offer.
    pub async fn raw_channel(&self) -> Result<RawChannel, ConnectError> {
        let settings = &self.connections.config().connection;
        match self.connections.consuming().connected_by(deadline(settings.rpc_timeout)).await {
            Ok(connection) => open_raw_channel(settings, connection.address()).await,
            Err(error) => Err(ConnectError::Unreachable { address: "any address".into(), cause: error.cause() }),
        }
    }

    fn forget<T>(&self, remove: impl Fn(&mut Topology) -> T) {
        let context = self.connections.context();
        remove(&mut context.declared.lock());
        context.epoch.fetch_add(1, Ordering::Relaxed);
    }

    /// It runs to its end even if this is cancelled, so no queue is left without its bindings.
    pub(crate) async fn apply(&self, topology: &Topology, mode: TopologyMode) -> Result<(), AdminError> {
        if topology.is_empty() {
            return Ok(());
        }
        const SUBJECT: &str = "the topology";
        let (admin, topology) = (self.clone(), topology.clone());
        let applying = async move { admin.until_answered(SUBJECT, Request::Apply(&topology, mode)).await.map(drop) };
        let applied = tokio::spawn(applying.in_current_span()).await;
        applied.unwrap_or_else(|_| Err(AdminError::new(SUBJECT.into(), BrokerError::Closed)))
    }

    async fn on_queue(&self, name: &str, call: TopologyCall<'_>) -> Result<QueueCounts, AdminError> {
        self.until_answered(&format!("queue '{name}'"), Request::Call(call)).await
    }

    /// A request that loses its connection is made again on the next.
    async fn until_answered(&self, subject: &str, request: Request<'_>) -> Result<QueueCounts, AdminError> {
        let context = self.connections.context();
        let deadline = deadline(context.config.connection.rpc_timeout);
        let failed = |cause| AdminError::new(subject.into(), cause);
        let mut backoff = Backoff::default();
        loop {
            let connection = self.connections.consuming().connected_by(deadline).await.map_err(failed)?;
            let (slot, idle) = context.admin_channels.take().await;
            let mut channel = match idle {
                Some(channel) if channel.connection().is_open() => channel,
                _ => connection.topology_channel(),
            };
            let answer = match request {
                Request::Call(call) => channel.call(call).await.map_err(failed),
                Request::Apply(topology, mode) => {
                    let applied = Declarer::new(context, &mut channel).apply(topology, mode).await;
                    applied.map(|()| QueueCounts::default())
                }
            };
            slot.put_back(channel);
            match answer {
                Err(error) if error.is_transient() && Instant::now() < deadline => backoff.pause().await,
                answer => return answer,
            }
        }
    }
}
