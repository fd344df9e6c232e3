//! Exchanges, queues and bindings.

use serde::Deserialize;

use super::{lenient, read_table};
use crate::{ExchangeSpec, QueueSpec, Table};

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
