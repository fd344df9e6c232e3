//! Exchanges, queues and bindings as the transport's topology calls.

use amqp_transport::{BindingCall, TopologyCall, TopologyChannel};

use crate::{Binding, BrokerError, Destination, Exchange, Queue, Table, wire::encode_table};

pub(super) async fn declare_exchange(
    channel: &mut TopologyChannel,
    exchange: &Exchange,
    passive: bool,
) -> Result<(), BrokerError> {
    let call = TopologyCall::DeclareExchange {
        name: &exchange.name,
        kind: exchange.kind.as_str(),
        passive,
        durable: exchange.durable,
        auto_delete: exchange.auto_delete,
        internal: exchange.internal,
        arguments: &arguments(&exchange.arguments)?,
    };
    channel.call(call).await.map(drop)
}

pub(super) async fn declare_queue(channel: &mut TopologyChannel, queue: &Queue) -> Result<(), BrokerError> {
    let call = TopologyCall::DeclareQueue {
        name: &queue.name,
        durable: queue.durable,
        exclusive: queue.exclusive,
        auto_delete: queue.auto_delete,
        arguments: &arguments(&queue.arguments)?,
    };
    channel.call(call).await.map(drop)
}

pub(super) async fn bind(channel: &mut TopologyChannel, binding: &Binding) -> Result<(), BrokerError> {
    let arguments = arguments(&binding.arguments)?;
    let call = match binding.destination {
        Destination::Queue(_) => TopologyCall::BindQueue(binding_call(binding, &arguments)),
        Destination::Exchange(_) => TopologyCall::BindExchange(binding_call(binding, &arguments)),
    };
    channel.call(call).await.map(drop)
}

pub(super) fn unbind<'a>(binding: &'a Binding, arguments: &'a [u8]) -> TopologyCall<'a> {
    match binding.destination {
        Destination::Queue(_) => TopologyCall::UnbindQueue(binding_call(binding, arguments)),
        Destination::Exchange(_) => TopologyCall::UnbindExchange(binding_call(binding, arguments)),
    }
}

pub(super) fn arguments(table: &Table) -> Result<Vec<u8>, BrokerError> {
    encode_table(table).map_err(BrokerError::Invalid)
}

fn binding_call<'a>(binding: &'a Binding, arguments: &'a [u8]) -> BindingCall<'a> {
    let destination = binding.destination.name();
    BindingCall { source: &binding.source, destination, routing_key: &binding.routing_key, arguments }
}
