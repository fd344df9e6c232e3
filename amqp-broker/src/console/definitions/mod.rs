//! RabbitMQ's definitions file: users, virtual hosts and topology as JSON.

mod export;
mod import;
mod users;

pub(super) use self::export::{export_all, export_one};
pub(super) use self::import::Definitions;
use crate::{BrokerHandle, ControlError};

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
    /// Loads the users, virtual hosts, exchanges, queues and bindings of a file that RabbitMQ exported.
    ///
    /// An entry that names no virtual host goes to this handle's. As on RabbitMQ, an exchange or queue that exists is
    /// left as it is. Gives one line for each thing in the file that this broker does not apply, such as a policy.
    /// If the call is cancelled, a part of the file may have been loaded.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let broker = amqp_broker::Broker::start().await?;
    /// let skipped = broker.import_definitions(r#"{"queues": [{"name": "orders", "durable": true}]}"#).await?;
    /// assert!(skipped.is_empty() && broker.queue("orders").await.is_some());
    /// # Ok(()) }
    /// ```
    pub async fn import_definitions(&self, json: impl AsRef<[u8]>) -> Result<Vec<String>, DefinitionsError> {
        let definitions: Definitions =
            super::json::parse(json.as_ref()).map_err(|error| DefinitionsError::Invalid(error.to_string()))?;
        definitions.apply(self).await
    }
}
