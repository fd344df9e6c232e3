//! Exchanges, queues and bindings.

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{lenient, read_table, table};
use crate::{Binding, Destination, ExchangeSpec, QueueSpec, Table, Value};

/// The settings of a queue or an exchange. What a request leaves out is off, as on RabbitMQ 4.2.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Settings {
    #[serde(rename = "type")]
    pub(crate) kind: Option<String>,
    #[serde(deserialize_with = "lenient")]
    durable: bool,
    #[serde(deserialize_with = "lenient")]
    auto_delete: bool,
    #[serde(deserialize_with = "lenient")]
    internal: bool,
    #[serde(deserialize_with = "read_table")]
    pub(crate) arguments: Table,
}

impl Settings {
    pub(crate) fn exchange(self, name: &str) -> ExchangeSpec {
        let Self { kind, durable, auto_delete, internal, arguments } = self;
        ExchangeSpec {
            name: name.into(),
            kind: kind.unwrap_or_else(|| "direct".into()),
            durable,
            auto_delete,
            internal,
            arguments,
        }
    }

    pub(crate) fn queue(self, name: &str) -> QueueSpec {
        QueueSpec { name: name.into(), durable: self.durable, auto_delete: self.auto_delete, arguments: self.arguments }
    }
}

pub(crate) fn exchange(spec: &ExchangeSpec) -> Json {
    json!({
        "name": spec.name,
        "type": spec.kind,
        "durable": spec.durable,
        "auto_delete": spec.auto_delete,
        "internal": spec.internal,
        "arguments": table(&spec.arguments),
    })
}

pub(crate) fn queue(spec: &QueueSpec) -> Json {
    json!({
        "name": spec.name,
        "type": spec.arguments.get("x-queue-type").and_then(Value::as_str),
        "durable": spec.durable,
        "auto_delete": spec.auto_delete,
        "arguments": table(&spec.arguments),
    })
}

pub(crate) fn binding(binding: &Binding) -> Json {
    let (destination_type, destination) = match &binding.destination {
        Destination::Queue(name) => ("queue", name),
        Destination::Exchange(name) => ("exchange", name),
    };
    json!({
        "source": binding.source,
        "destination": destination,
        "destination_type": destination_type,
        "routing_key": binding.routing_key,
        "arguments": table(&binding.arguments),
    })
}
