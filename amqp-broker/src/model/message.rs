use bytes::Bytes;

use super::Table;

/// The AMQP properties of a message. Text that is not UTF-8 is shown with replacement characters.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Properties {
    /// The MIME type of the body.
    pub content_type: Option<String>,
    /// How the body is compressed or encoded.
    pub content_encoding: Option<String>,
    /// The application's headers, and those that the broker added.
    pub headers: Table,
    /// 2 for a persistent message.
    pub delivery_mode: Option<u8>,
    /// The priority, for queues that have priorities.
    pub priority: Option<u8>,
    /// Ties a reply to its request.
    pub correlation_id: Option<String>,
    /// Where a reply should go.
    pub reply_to: Option<String>,
    /// The time to live in milliseconds, as text.
    pub expiration: Option<String>,
    /// The id that the publisher gave it.
    pub message_id: Option<String>,
    /// Seconds since the Unix epoch.
    pub timestamp: Option<u64>,
    /// The `type` property.
    pub kind: Option<String>,
    /// The user who published it.
    pub user_id: Option<String>,
    /// The application that published it.
    pub app_id: Option<String>,
    /// Unused by RabbitMQ, and passed on.
    pub cluster_id: Option<String>,
}

/// A message with its address.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    /// The exchange it is published to; empty for the default exchange.
    pub exchange: String,
    /// The routing key.
    pub routing_key: String,
    /// The properties and headers.
    pub properties: Properties,
    /// The body.
    pub body: Bytes,
}

impl Message {
    /// A message with no properties.
    pub fn new(exchange: impl Into<String>, routing_key: impl Into<String>, body: impl Into<Bytes>) -> Self {
        Self { exchange: exchange.into(), routing_key: routing_key.into(), body: body.into(), ..Self::default() }
    }
}

/// A message in a queue, as a consumer would receive it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct QueuedMessage {
    /// The broker's number for it, as in [`Event::serial`](super::Event::serial).
    pub serial: u64,
    /// Whether it has been delivered before.
    pub redelivered: bool,
    /// The message.
    pub message: Message,
}
