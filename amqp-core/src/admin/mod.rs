//! Declaring, deleting and inspecting topology.

mod declarer;
mod error;
mod framework;

use std::sync::atomic::Ordering;

pub(crate) use declarer::{Declarer, Scope};
pub use error::AdminError;

use crate::{
    Backoff, Binding, BrokerError, ConnectError, Connections, RabbitConfig, RawChannel, Topology, TopologyMode,
    connection::Declared,
    deadline,
    link::{Channel, Errand, Link},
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

impl RabbitAdmin {
    /// Connects on its own. An app and a template each have an admin already.
    pub async fn connect(config: RabbitConfig) -> Result<Self, ConnectError> {
        let connections = Connections::new(config)?;
        connections.consuming().open(connections.config().connection.startup_timeout).await?;
        Ok(Self { connections })
    }

    /// Declares an exchange, a queue, a binding or a whole [`Topology`], as the configured [`TopologyMode`] says.
    pub async fn declare(&self, topology: impl Into<Topology>) -> Result<(), AdminError> {
        let topology = topology.into();
        topology.validate()?;
        self.apply(&topology, self.connections.config().topology_mode).await?;
        self.connections.context().declared.lock().app.overwrite(topology);
        Ok(())
    }

    /// Deletes a queue with its messages, and returns how many there were. A missing queue is no error.
    pub async fn delete_queue(&self, name: &str) -> Result<u32, AdminError> {
        self.forget(|topology| topology.remove_queue(name));
        self.on_queue(name, |channel, name| async move { channel.delete_queue(&name).await }).await
    }

    /// Deletes an exchange. A missing exchange is no error.
    pub async fn delete_exchange(&self, name: &str) -> Result<(), AdminError> {
        self.forget(|topology| topology.remove_exchange(name));
        self.connections.context().plugin_exchanges.write().remove(name);
        self.call(format!("exchange '{name}'"), name.to_owned(), |channel, name| async move {
            channel.delete_exchange(&name).await
        })
        .await
    }

    /// Removes a binding.
    pub async fn unbind(&self, binding: &Binding) -> Result<(), AdminError> {
        self.forget(|topology| topology.remove_binding(binding));
        let subject = declarer::binding_subject(binding);
        self.call(
            subject,
            binding.clone(),
            |channel, binding| async move { channel.set_binding(&binding, false).await },
        )
        .await
    }

    /// Drops a queue's ready messages, and returns how many there were.
    pub async fn purge_queue(&self, name: &str) -> Result<u32, AdminError> {
        self.on_queue(name, |channel, name| async move { channel.purge_queue(&name).await }).await
    }

    /// A queue's depth and consumer count, or `None` if there is no such queue.
    pub async fn queue_info(&self, name: &str) -> Result<Option<QueueInfo>, AdminError> {
        match self.on_queue(name, |channel, name| async move { channel.queue_info(&name).await }).await {
            // RabbitMQ also answers 404 for a queue whose node is down.
            Err(AdminError::NotFound { text, .. }) if text.contains("no queue") => Ok(None),
            other => other.map(Some),
        }
    }

    /// Opens a plain lapin channel, for what this crate does not offer.
    pub async fn raw_channel(&self) -> Result<RawChannel, ConnectError> {
        let settings = &self.connections.config().connection;
        let link = self.connections.consuming().link_by(deadline(settings.rpc_timeout)).await;
        let link =
            link.map_err(|error| ConnectError::Unreachable { address: "any address".into(), cause: error.cause() })?;
        RawChannel::open(settings, link.address()).await
    }

    fn forget<T>(&self, remove: impl Fn(&mut Topology) -> T) {
        let context = self.connections.context();
        let Declared { app, best_effort } = &mut *context.declared.lock();
        remove(app);
        remove(best_effort);
        context.epoch.fetch_add(1, Ordering::Relaxed);
    }

    async fn apply(&self, topology: &Topology, mode: TopologyMode) -> Result<(), AdminError> {
        if topology.is_empty() {
            return Ok(());
        }
        self.until_answered("the topology", async |link| {
            let (topology, declarer) =
                (topology.clone(), Declarer::new(self.connections.context().clone(), link.clone()));
            link.with_channel(Errand::Admin, async move |channel| Ok(declarer.on(channel).apply(&topology, mode).await))
                .await
        })
        .await
    }

    async fn on_queue<T, F>(&self, name: &str, call: fn(Channel, String) -> F) -> Result<T, AdminError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, BrokerError>> + Send + 'static,
    {
        self.call(format!("queue '{name}'"), name.to_owned(), call).await
    }

    async fn call<A, T, F>(&self, subject: String, argument: A, call: fn(Channel, A) -> F) -> Result<T, AdminError>
    where
        A: Clone + Send + Sync + 'static,
        T: Send + 'static,
        F: Future<Output = Result<T, BrokerError>> + Send + 'static,
    {
        self.until_answered(&subject, async |link| {
            let argument = argument.clone();
            link.with_channel(Errand::Admin, move |channel| call(channel, argument)).await.map(Ok)
        })
        .await
    }

    /// Every call here can be repeated, so one that loses its connection is made again on the next.
    async fn until_answered<T, F>(&self, subject: &str, attempt: impl Fn(Link) -> F) -> Result<T, AdminError>
    where
        F: Future<Output = Result<Result<T, AdminError>, BrokerError>>,
    {
        let deadline = deadline(self.connections.config().connection.rpc_timeout);
        let failed = |cause| AdminError::new(subject.into(), cause);
        let mut backoff = Backoff::default();
        loop {
            let link = self.connections.consuming().link_by(deadline).await.map_err(failed)?;
            match attempt(link).await.unwrap_or_else(|cause| Err(failed(cause))) {
                Err(error) if error.is_transient() && tokio::time::Instant::now() < deadline => backoff.pause().await,
                answer => return answer,
            }
        }
    }
}
