//! RabbitMQ's definitions file: users, rights, virtual hosts, policies and topology as JSON.

mod entries;
#[cfg(feature = "console")]
mod export;
mod import;
mod review;

#[cfg(feature = "console")]
pub(crate) use self::export::{export_all, export_one};
pub(crate) use self::import::Definitions;
use crate::handle::Effect;
use crate::{BrokerHandle, ControlError};

fn is_built_in(exchange: &str) -> bool {
    exchange.is_empty() || exchange.starts_with("amq.")
}

/// Why definitions were not loaded, or not all of them.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DefinitionsError {
    /// The text is not a definitions file. Nothing was loaded.
    #[error("not a RabbitMQ definitions file: {0}")]
    Invalid(String),
    /// The broker refused one entry. Those before it were loaded.
    #[error("cannot load {entry}: {reason}")]
    Refused {
        /// The entry, such as `queue "orders"`.
        entry: String,
        /// What the broker said.
        reason: ControlError,
    },
}

/// Definitions.
impl BrokerHandle {
    /// Loads a file that RabbitMQ exported: users, virtual hosts, permissions, policies, limits and topology.
    ///
    /// An entry that names no virtual host goes to this handle's. As on RabbitMQ, an exchange or queue that exists is
    /// left as it is. Gives a warning for each thing in the file that this broker does not apply, such as a shovel,
    /// and for each entry that it loads though RabbitMQ would refuse it.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let broker = amqp_broker::Broker::start().await?;
    /// let skipped = broker.import_definitions(r#"{"queues": [{"name": "orders", "durable": true}]}"#).await?;
    /// assert!(skipped.is_empty() && broker.queue("orders").await.is_some());
    /// # Ok(()) }
    /// ```
    pub async fn import_definitions(&self, json: impl AsRef<[u8]>) -> Result<Vec<String>, DefinitionsError> {
        let definitions = Definitions::parse(json.as_ref())?;
        let vhost = self.vhost.clone();
        let loaded = self.try_call(Effect::Change, move |engine| Ok(definitions.apply(engine, &vhost, None))).await;
        loaded.map_err(|reason| DefinitionsError::Refused { entry: "the file".into(), reason })?
    }
}
