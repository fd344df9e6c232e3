//! Each [`TopologyCall`] as an AMQP method.

use amq_protocol::{
    protocol::{AMQPClass, exchange, queue},
    types::{FieldTable, parsing::parse_field_table},
};
use amqp_transport::{QueueCounts, TopologyCall};

pub(super) fn request(call: TopologyCall<'_>) -> AMQPClass {
    match call {
        TopologyCall::DeclareExchange { name, kind, passive, durable, auto_delete, internal, arguments } => {
            AMQPClass::Exchange(exchange::AMQPMethod::Declare(exchange::Declare {
                exchange: name.into(),
                kind: kind.into(),
                passive,
                durable,
                auto_delete,
                internal,
                nowait: false,
                arguments: table(arguments),
            }))
        }
        TopologyCall::DeclareQueue { name, durable, exclusive, auto_delete, arguments } => {
            AMQPClass::Queue(queue::AMQPMethod::Declare(queue::Declare {
                queue: name.into(),
                passive: false,
                durable,
                exclusive,
                auto_delete,
                nowait: false,
                arguments: table(arguments),
            }))
        }
        TopologyCall::CountQueue(name) => {
            let declare = queue::Declare { queue: name.into(), passive: true, ..Default::default() };
            AMQPClass::Queue(queue::AMQPMethod::Declare(declare))
        }
        TopologyCall::BindQueue(binding) => AMQPClass::Queue(queue::AMQPMethod::Bind(queue::Bind {
            queue: binding.destination.into(),
            exchange: binding.source.into(),
            routing_key: binding.routing_key.into(),
            nowait: false,
            arguments: table(binding.arguments),
        })),
        TopologyCall::UnbindQueue(binding) => AMQPClass::Queue(queue::AMQPMethod::Unbind(queue::Unbind {
            queue: binding.destination.into(),
            exchange: binding.source.into(),
            routing_key: binding.routing_key.into(),
            arguments: table(binding.arguments),
        })),
        TopologyCall::BindExchange(binding) => AMQPClass::Exchange(exchange::AMQPMethod::Bind(exchange::Bind {
            destination: binding.destination.into(),
            source: binding.source.into(),
            routing_key: binding.routing_key.into(),
            nowait: false,
            arguments: table(binding.arguments),
        })),
        TopologyCall::UnbindExchange(binding) => AMQPClass::Exchange(exchange::AMQPMethod::Unbind(exchange::Unbind {
            destination: binding.destination.into(),
            source: binding.source.into(),
            routing_key: binding.routing_key.into(),
            nowait: false,
            arguments: table(binding.arguments),
        })),
        TopologyCall::DeleteExchange(name) => {
            let delete = exchange::Delete { exchange: name.into(), ..Default::default() };
            AMQPClass::Exchange(exchange::AMQPMethod::Delete(delete))
        }
        TopologyCall::DeleteQueue(name) => {
            AMQPClass::Queue(queue::AMQPMethod::Delete(queue::Delete { queue: name.into(), ..Default::default() }))
        }
        TopologyCall::PurgeQueue(name) => {
            AMQPClass::Queue(queue::AMQPMethod::Purge(queue::Purge { queue: name.into(), nowait: false }))
        }
    }
}

pub(super) fn counts(answer: AMQPClass) -> QueueCounts {
    let AMQPClass::Queue(answer) = answer else { return QueueCounts::default() };
    match answer {
        queue::AMQPMethod::DeclareOk(ok) => QueueCounts { messages: ok.message_count, consumers: ok.consumer_count },
        queue::AMQPMethod::DeleteOk(ok) => QueueCounts { messages: ok.message_count, consumers: 0 },
        queue::AMQPMethod::PurgeOk(ok) => QueueCounts { messages: ok.message_count, consumers: 0 },
        _ => QueueCounts::default(),
    }
}

fn table(entries: &[u8]) -> FieldTable {
    let sized = [&(entries.len() as u32).to_be_bytes(), entries].concat();
    let (_, table) = parse_field_table(&sized[..]).expect("the client writes readable arguments");
    table
}
