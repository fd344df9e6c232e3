//! What is left of a message once a stream has stored it. RabbitMQ stores it as AMQP 1.0, which cannot hold all of it.

use std::rc::Rc;

use crate::engine::message::{Head, Message};
use crate::wire::properties::Field;
use crate::wire::{ConnectionError, Result, table};
use crate::{Table, Value};

/// RabbitMQ's channel crashes on a decimal in a header that it has to store, and that ends the connection.
pub(crate) fn check_fits_stream(message: &Message) -> Result {
    let headers = table::decode_checked(message.head.properties().headers());
    let is_unfit = |(name, value): &(&str, &Value)| {
        matches!(value, Value::Decimal { .. }) || name.starts_with("x-") && has_decimal(value)
    };
    match headers.iter().find(is_unfit) {
        Some((name, _)) => {
            Err(ConnectionError::Internal.because(format!("a stream cannot store the decimal in header '{name}'")))
        }
        None => Ok(()),
    }
}

fn has_decimal(value: &Value) -> bool {
    match value {
        Value::Decimal { .. } => true,
        Value::Array(items) => items.iter().any(has_decimal),
        Value::Table(table) => table.iter().any(|(_, item)| has_decimal(item)),
        _ => false,
    }
}

/// The message as every consumer of the stream gets it.
pub(super) fn as_stored(message: &Message, offset: u64) -> Rc<Message> {
    let properties = message.head.properties();
    let headers = table::decode_checked(properties.headers());
    let kept = headers.iter().filter(|(name, value)| survives(name, value));
    let kept: Table = kept.map(|(name, value)| (name, as_string(value))).collect();
    let mut encoded = Vec::new();
    table::encode(&kept.with("x-stream-offset", offset as i64), &mut encoded);

    let delivery_mode = if message.traits.persistent { [2] } else { [1] };
    let properties = properties
        .with(Field::Headers, Some(&encoded))
        .with(Field::DeliveryMode, Some(&delivery_mode))
        .with(Field::ClusterId, None);
    let head = Head::encode(message.head.exchange(), message.head.routing_key(), &properties);
    message.derive(head, message.traits.clone())
}

/// A table or an array survives only under a name that starts with `x-`.
fn survives(name: &str, value: &Value) -> bool {
    let is_nested = matches!(value, Value::Array(_) | Value::Table(_));
    let is_reserved = name.starts_with("x-basic-") || matches!(name, "x-exchange" | "x-routing-key");
    !is_reserved && (!is_nested || name.starts_with("x-") || name == "CC")
}

/// A byte array comes back as a string.
fn as_string(value: &Value) -> Value {
    match value {
        Value::Bytes(bytes) => str::from_utf8(bytes).map_or_else(|_| value.clone(), Value::from),
        other => other.clone(),
    }
}

pub(super) fn filter_value(message: &Message) -> Option<Box<[u8]>> {
    table::find(message.head.properties().headers(), "x-stream-filter-value")?.bytes().map(Box::from)
}
