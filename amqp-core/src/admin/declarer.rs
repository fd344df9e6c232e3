//! Puts a topology on the broker: exchanges, then queues, then bindings.

use amqp_transport::{TopologyCall, TopologyChannel};

use super::{AdminError, calls};
use crate::{
    Binding, BrokerError, Destination, Exchange, Queue, Refusal, Topology, TopologyMode,
    connection::{Context, open_connection, refusal_ends_connection},
};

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

pub(crate) struct Declarer<'a> {
    context: &'a Context,
    channel: &'a mut TopologyChannel,
    /// It is on a connection of its own, for what a broker may answer by closing the connection.
    spare: Option<TopologyChannel>,
}

impl<'a> Declarer<'a> {
    pub(crate) fn new(context: &'a Context, channel: &'a mut TopologyChannel) -> Self {
        Self { context, channel, spare: None }
    }

    /// Stops at the first failure.
    pub(crate) async fn apply(mut self, topology: &Topology, mode: TopologyMode) -> Result<(), AdminError> {
        let mut result = Ok(());
        for item in items(topology, Scope::All) {
            result = self.apply_item(&item, topology, mode).await;
            if result.is_err() {
                break;
            }
        }
        self.close_spare().await;
        result
    }

    /// Declares again all that was declared. It carries on past a failure, and returns the first.
    pub(crate) async fn restore(mut self, scope: Scope) -> Result<(), AdminError> {
        let declared = self.context.declared.lock().clone();
        let mut result = Ok(());
        for item in items(&declared, scope) {
            let restored = self.apply_item(&item, &declared, self.context.config.topology_mode).await;
            result = result.and(restored);
            if !self.channel.connection().is_open() {
                return result;
            }
        }
        self.close_spare().await;
        result
    }

    async fn apply_item(&mut self, item: &Item<'_>, all: &Topology, mode: TopologyMode) -> Result<(), AdminError> {
        // An exclusive queue lives only as long as our connection, so nobody else can have made it.
        let mode = if is_exclusive(item, all) { TopologyMode::Declare } else { mode };
        let applied = match mode {
            TopologyMode::Leave => Ok(()),
            TopologyMode::Declare => self.declare(item).await,
            TopologyMode::Verify => self.verify(item).await,
        };
        applied.map_err(|cause| AdminError::new(item.subject(), cause))
    }

    async fn declare(&mut self, item: &Item<'_>) -> Result<(), BrokerError> {
        match item {
            Item::Exchange(exchange) => self.declare_exchange(exchange).await,
            Item::Queue(queue) if queue.durable || queue.exclusive => self.declare_queue(queue).await,
            // RabbitMQ 4.3 refuses such a queue by closing the connection.
            Item::Queue(queue) => calls::declare_queue(self.spare().await?, queue).await,
            Item::Binding(binding) => calls::bind(self.channel, binding).await,
        }
    }

    async fn verify(&mut self, item: &Item<'_>) -> Result<(), BrokerError> {
        match item {
            Item::Exchange(exchange) => calls::declare_exchange(self.channel, exchange, true).await?,
            Item::Queue(queue) => drop(self.channel.call(TopologyCall::CountQueue(&queue.name)).await?),
            // AMQP has no way to ask whether a binding exists.
            Item::Binding(_) => return Ok(()),
        }
        // Declaring what exists changes nothing and compares its settings, but takes the configure permission.
        match self.declare(item).await {
            Err(error) if error.refusal() == Some(Refusal::AccessRefused) => Ok(()),
            declared => declared,
        }
    }

    async fn declare_queue(&mut self, queue: &Queue) -> Result<(), BrokerError> {
        if let Some(unlimited) = queue.if_quorum() {
            let needs_spare = refusal_ends_connection(&queue.name, &self.context.config.connection.vhost);
            let channel = if needs_spare { self.spare().await? } else { &mut *self.channel };
            match calls::declare_queue(channel, &unlimited).await {
                // The default type is not quorum, or the queue exists with another limit.
                Err(error) if needs_spare || error.code() == Some(406) => {}
                declared => return declared,
            }
        }
        calls::declare_queue(self.channel, queue).await
    }

    async fn declare_exchange(&mut self, exchange: &Exchange) -> Result<(), BrokerError> {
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
        calls::declare_exchange(self.channel, exchange, built_in).await
    }

    /// `false` if the broker has no delay plugin, or has the exchange as a plain one. RabbitMQ 3 answers an unknown
    /// type by closing the connection.
    async fn declare_with_plugin(&mut self, exchange: &Exchange) -> Result<bool, BrokerError> {
        let Err(error) = calls::declare_exchange(self.spare().await?, &exchange.for_plugin(), false).await else {
            return Ok(true);
        };
        match error.refusal() {
            Some(Refusal::UnknownExchangeType | Refusal::Inequivalent { argument: "type", .. }) => Ok(false),
            _ => Err(error),
        }
    }

    async fn spare(&mut self) -> Result<&mut TopologyChannel, BrokerError> {
        let spare = match self.spare.take() {
            Some(spare) if spare.connection().is_open() => spare,
            _ => {
                let address = self.channel.connection().address();
                let opened = open_connection(&self.context.config.connection, address, "declaring").await;
                let (connection, _) = opened.map_err(|error| BrokerError::Disconnected(error.to_string()))?;
                connection.topology_channel()
            }
        };
        Ok(self.spare.insert(spare))
    }

    async fn close_spare(&mut self) {
        if let Some(spare) = self.spare.take() {
            spare.connection().close(self.context.config.connection.connect_timeout).await;
        }
    }
}

impl Item<'_> {
    fn subject(&self) -> String {
        match self {
            Self::Exchange(exchange) => format!("exchange '{}'", exchange.name),
            Self::Queue(queue) => format!("queue '{}'", queue.name),
            Self::Binding(binding) => binding_subject(binding),
        }
    }
}

fn items(topology: &Topology, scope: Scope) -> Vec<Item<'_>> {
    let exchanges = topology.exchanges().map(Item::Exchange);
    let all = exchanges.chain(topology.queues().map(Item::Queue)).chain(topology.bindings().map(Item::Binding));
    all.filter(|item| scope == Scope::All || !is_exclusive(item, topology)).collect()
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

pub(super) fn binding_subject(binding: &Binding) -> String {
    let (kind, name) = match &binding.destination {
        Destination::Queue(name) => ("queue", name),
        Destination::Exchange(name) => ("exchange", name),
    };
    format!("the binding of {kind} '{name}' to exchange '{}'", binding.source)
}
