//! Puts a topology on the broker: exchanges, then queues, then bindings.

use std::sync::Arc;

use super::AdminError;
use crate::{
    Binding, BrokerError, Destination, Exchange, Queue, Topology, TopologyMode,
    connection::Context,
    link::{Channel, Link},
};

const ACCESS_REFUSED: u16 = 403;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    All,
    /// Without exclusive queues and their bindings, which belong to the consuming connection.
    Shared,
}

enum Item<'a> {
    Exchange(&'a Exchange),
    Queue(&'a Queue),
    Binding(&'a Binding),
}

pub(crate) struct Declarer {
    context: Arc<Context>,
    link: Link,
    channel: Option<Channel>,
    /// For what a broker may answer by closing the connection.
    spare: Option<Link>,
}

impl Declarer {
    pub(crate) fn new(context: Arc<Context>, link: Link) -> Self {
        Self { context, link, channel: None, spare: None }
    }

    pub(crate) fn on(mut self, channel: Channel) -> Self {
        self.channel = Some(channel);
        self
    }

    /// Stops at the first failure.
    pub(crate) async fn apply(&mut self, topology: &Topology, mode: TopologyMode) -> Result<(), AdminError> {
        let applied = async {
            for item in items(topology).collect::<Vec<_>>() {
                self.apply_item(&item, topology, mode).await?;
            }
            Ok(())
        };
        let applied = applied.await;
        self.close_spare().await;
        applied
    }

    /// Declares again all that was declared. It carries on past a failure, and returns the first.
    pub(crate) async fn restore(&mut self, scope: Scope) -> Result<(), AdminError> {
        let declared = self.context.declared.lock().clone();
        let mut result = Ok(());
        let in_scope = |item: &Item<'_>| scope == Scope::All || !is_exclusive(item, &declared.app);
        for item in items(&declared.app).filter(in_scope).collect::<Vec<_>>() {
            result = result.and(self.apply_item(&item, &declared.app, self.context.config.topology_mode).await);
            if !self.link.is_open() {
                return result;
            }
        }
        self.close_spare().await;
        for item in items(&declared.best_effort).filter(in_scope).collect::<Vec<_>>() {
            let restored = self.apply_item(&item, &declared.app, TopologyMode::Declare).await;
            if let (Item::Binding(binding), Err(AdminError::NotFound { .. })) = (item, restored) {
                self.context.declared.lock().best_effort.remove_binding(binding);
            }
        }
        result
    }

    async fn apply_item(&mut self, item: &Item<'_>, all: &Topology, mode: TopologyMode) -> Result<(), AdminError> {
        // An exclusive queue lives only as long as our connection, so nobody else can have made it.
        let mode = if is_exclusive(item, all) { TopologyMode::Declare } else { mode };
        match (item, mode) {
            (_, TopologyMode::Leave) => Ok(()),
            (Item::Exchange(exchange), TopologyMode::Declare) => self.declare_exchange(exchange).await,
            (Item::Queue(queue), TopologyMode::Declare) => self.declare_queue(queue).await,
            (Item::Binding(binding), TopologyMode::Declare) => self.bind(binding).await,
            (Item::Exchange(exchange), _) => {
                self.run(subject_of(exchange), async |channel| channel.declare_exchange(exchange, true).await).await?;
                unless_forbidden(self.declare_exchange(exchange).await)
            }
            (Item::Queue(queue), _) => {
                self.run(format!("queue '{}'", queue.name), async |channel| channel.queue_info(&queue.name).await)
                    .await?;
                unless_forbidden(self.declare_queue(queue).await)
            }
            // AMQP has no way to ask whether a binding exists.
            (Item::Binding(_), _) => Ok(()),
        }
    }

    async fn run<T, F: Future<Output = Result<T, BrokerError>>>(
        &mut self,
        subject: String,
        call: impl FnOnce(Channel) -> F,
    ) -> Result<T, AdminError> {
        let result = async {
            let channel = match self.channel.take().filter(Channel::is_open) {
                Some(channel) => channel,
                None => self.link.channel().await?,
            };
            call(self.channel.insert(channel).clone()).await
        };
        result.await.map_err(|cause| AdminError::new(subject, cause))
    }

    async fn run_on_spare<F: Future<Output = Result<(), BrokerError>>>(
        &mut self,
        call: impl FnOnce(Channel) -> F,
    ) -> Result<(), BrokerError> {
        let spare = match self.spare.take().filter(Link::is_open) {
            Some(spare) => spare,
            None => Link::open(&self.context.config.connection, self.link.address(), crate::link::Purpose::Declaring)
                .await
                .map_err(|error| BrokerError::Disconnected(error.to_string()))?,
        };
        call(self.spare.insert(spare).channel().await?).await
    }

    async fn close_spare(&mut self) {
        if let Some(spare) = self.spare.take() {
            spare.close(self.context.config.connection.connect_timeout).await;
        }
    }

    async fn declare_queue(&mut self, queue: &Queue) -> Result<(), AdminError> {
        let (subject, declare) =
            (format!("queue '{}'", queue.name), async |channel: Channel| channel.declare_queue(queue).await);
        if queue.durable || queue.exclusive {
            return self.run(subject, declare).await;
        }
        // RabbitMQ 4.3 refuses such a queue by closing the connection.
        self.run_on_spare(declare).await.map_err(|cause| AdminError::new(subject, cause))
    }

    async fn bind(&mut self, binding: &Binding) -> Result<(), AdminError> {
        self.run(binding_subject(binding), async |channel| channel.set_binding(binding, true).await).await
    }

    async fn declare_exchange(&mut self, exchange: &Exchange) -> Result<(), AdminError> {
        if exchange.name.is_empty() {
            return Ok(());
        }
        if exchange.delayed {
            if self.declare_with_plugin(exchange).await? {
                self.context.plugin_exchanges.write().insert(exchange.name.clone());
                return Ok(());
            }
            self.context.plugin_exchanges.write().remove(&exchange.name);
        }
        let built_in = exchange.name.starts_with("amq.");
        self.run(subject_of(exchange), async |channel| channel.declare_exchange(exchange, built_in).await).await
    }

    /// `false` if the broker has no delay plugin, or has the exchange as a plain one. RabbitMQ 3 answers an unknown
    /// type by closing the connection.
    async fn declare_with_plugin(&mut self, exchange: &Exchange) -> Result<bool, AdminError> {
        let delayed = exchange.for_plugin();
        match self.run_on_spare(async |channel| channel.declare_exchange(&delayed, false).await).await {
            Ok(()) => Ok(true),
            Err(BrokerError::Refused { code: 406 | 503, text })
                if text.contains("exchange type") || text.contains("inequivalent arg 'type'") =>
            {
                Ok(false)
            }
            Err(cause) => Err(AdminError::new(subject_of(exchange), cause)),
        }
    }
}

fn items(topology: &Topology) -> impl Iterator<Item = Item<'_>> {
    let exchanges = topology.exchanges().map(Item::Exchange);
    exchanges.chain(topology.queues().map(Item::Queue)).chain(topology.bindings().map(Item::Binding))
}

fn is_exclusive(item: &Item<'_>, topology: &Topology) -> bool {
    match item {
        Item::Queue(queue) => queue.exclusive,
        Item::Binding(Binding { destination: Destination::Queue(name), .. }) => {
            topology.queue(name).is_some_and(|queue| queue.exclusive)
        }
        _ => false,
    }
}

/// Declaring what exists changes nothing and compares its settings, but takes the configure permission.
fn unless_forbidden(result: Result<(), AdminError>) -> Result<(), AdminError> {
    match result {
        Err(AdminError::Broker { cause, .. }) if cause.code() == Some(ACCESS_REFUSED) => Ok(()),
        other => other,
    }
}

fn subject_of(exchange: &Exchange) -> String {
    format!("exchange '{}'", exchange.name)
}

pub(super) fn binding_subject(binding: &Binding) -> String {
    let (kind, name) = match &binding.destination {
        Destination::Queue(name) => ("queue", name),
        Destination::Exchange(name) => ("exchange", name),
    };
    format!("the binding of {kind} '{name}' to exchange '{}'", binding.source)
}
