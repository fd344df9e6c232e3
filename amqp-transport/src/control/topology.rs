//! Each [`TopologyCall`] as a call of lapin's.

use lapin::{
    Channel, ExchangeKind,
    options::{ExchangeDeclareOptions, QueueDeclareOptions},
    types::{FieldTable, ShortString, parsing::parse_field_table},
};

use super::lapin_control::broker_error;
use crate::{BindingCall, BrokerError, QueueCounts, TopologyCall, frame};

pub(super) async fn call(
    channel: &Channel,
    call: TopologyCall<'_>,
    frame_max: usize,
) -> Result<QueueCounts, BrokerError> {
    let no_counts = |()| QueueCounts::default();
    let only_messages = |messages| QueueCounts { messages, consumers: 0 };
    let queue_counts =
        |queue: lapin::Queue| QueueCounts { messages: queue.message_count(), consumers: queue.consumer_count() };

    let answer = match call {
        TopologyCall::DeclareExchange { name, kind, passive, durable, auto_delete, internal, arguments } => {
            let kind = ExchangeKind::Custom(short("exchange type", kind)?.into());
            let options = ExchangeDeclareOptions { passive, durable, auto_delete, internal, nowait: false };
            let arguments = table(arguments, frame_max)?;
            channel.exchange_declare(exchange_name(name)?, kind, options, arguments).await.map(no_counts)
        }
        TopologyCall::DeclareQueue { name, durable, exclusive, auto_delete, arguments } => {
            let options = QueueDeclareOptions { passive: false, durable, exclusive, auto_delete, nowait: false };
            channel.queue_declare(queue_name(name)?, options, table(arguments, frame_max)?).await.map(queue_counts)
        }
        TopologyCall::CountQueue(name) => {
            let options = QueueDeclareOptions::default().passive();
            channel.queue_declare(queue_name(name)?, options, FieldTable::default()).await.map(queue_counts)
        }
        TopologyCall::BindQueue(binding) => {
            let (source, key, arguments) = parts(binding, frame_max)?;
            let queue = queue_name(binding.destination)?;
            channel.queue_bind(queue, source, key, Default::default(), arguments).await.map(no_counts)
        }
        TopologyCall::UnbindQueue(binding) => {
            let (source, key, arguments) = parts(binding, frame_max)?;
            channel.queue_unbind(queue_name(binding.destination)?, source, key, arguments).await.map(no_counts)
        }
        TopologyCall::BindExchange(binding) => {
            let (source, key, arguments) = parts(binding, frame_max)?;
            let exchange = exchange_name(binding.destination)?;
            channel.exchange_bind(exchange, source, key, Default::default(), arguments).await.map(no_counts)
        }
        TopologyCall::UnbindExchange(binding) => {
            let (source, key, arguments) = parts(binding, frame_max)?;
            let exchange = exchange_name(binding.destination)?;
            channel.exchange_unbind(exchange, source, key, Default::default(), arguments).await.map(no_counts)
        }
        TopologyCall::DeleteExchange(name) => {
            channel.exchange_delete(exchange_name(name)?, Default::default()).await.map(no_counts)
        }
        TopologyCall::DeleteQueue(name) => {
            channel.queue_delete(queue_name(name)?, Default::default()).await.map(only_messages)
        }
        TopologyCall::PurgeQueue(name) => {
            channel.queue_purge(queue_name(name)?, Default::default()).await.map(only_messages)
        }
    };
    answer.map_err(broker_error)
}

/// The source, the routing key and the arguments.
fn parts(binding: BindingCall<'_>, frame_max: usize) -> Result<(ShortString, ShortString, FieldTable), BrokerError> {
    let source = exchange_name(binding.source)?;
    let routing_key = short("routing key", binding.routing_key)?;
    Ok((source, routing_key, table(binding.arguments, frame_max)?))
}

fn exchange_name(name: &str) -> Result<ShortString, BrokerError> {
    short("exchange name", name)
}

fn queue_name(name: &str) -> Result<ShortString, BrokerError> {
    frame::check_queue_name(name)?;
    Ok(ShortString::truncated(name))
}

fn short(what: &str, name: &str) -> Result<ShortString, BrokerError> {
    frame::check_name(what, name)?;
    Ok(ShortString::truncated(name))
}

fn table(entries: &[u8], frame_max: usize) -> Result<FieldTable, BrokerError> {
    frame::check_arguments(entries, frame_max)?;
    let sized = [&(entries.len() as u32).to_be_bytes(), entries].concat();
    match parse_field_table(&sized[..]) {
        Ok((_, table)) => Ok(table),
        Err(_) => Err(BrokerError::Invalid("an argument is nested too deep, or its name is not UTF-8".into())),
    }
}
