use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::Table;

/// Whether a message in a durable queue survives a broker restart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum DeliveryMode {
    /// Written to disk.
    #[default]
    Persistent,
    /// Lost when the broker restarts.
    Transient,
}

/// The AMQP properties of a message.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct MessageProperties {
    /// The media type of the body, such as `application/json`.
    pub content_type: Option<String>,
    /// The compression and charset of the body, such as `UTF-8` or `gzip, UTF-8`.
    pub content_encoding: Option<String>,
    /// Ties a reply to its request.
    pub correlation_id: Option<String>,
    /// Where a reply goes: `exchange/key` or a bare key.
    pub reply_to: Option<String>,
    /// Identifies the message.
    pub message_id: Option<String>,
    /// The AMQP `type` property.
    #[doc(alias = "type")]
    pub kind: Option<String>,
    /// The sending user, which RabbitMQ checks against the login.
    pub user_id: Option<String>,
    /// The name of the sending application.
    pub app_id: Option<String>,
    /// The AMQP `cluster-id` property, which RabbitMQ only passes on.
    pub cluster_id: Option<String>,
    /// The application's headers.
    pub headers: Table,
    /// Whether the message survives a broker restart.
    pub delivery_mode: DeliveryMode,
    /// Higher goes first, in a queue that has priorities.
    pub priority: Option<u8>,
    /// How long the message may wait in a queue.
    pub expiration: Option<Duration>,
    /// A time of the sender's choice. It travels in whole seconds.
    pub timestamp: Option<SystemTime>,
    /// How long the broker holds the message before it routes it. The template acts on this; it does not travel.
    pub delay: Option<Duration>,
}

/// How a message reached a consumer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeliveryInfo {
    /// The queue that it was taken from.
    pub queue: Arc<str>,
    /// The exchange that it was sent to.
    pub exchange: String,
    /// The key that it was sent with.
    pub routing_key: String,
    /// Whether it may have been delivered before.
    pub redelivered: bool,
    /// Its number on the channel that received it.
    pub delivery_tag: u64,
    /// Which try at handling it this is, from 1.
    pub attempt: u32,
}

impl DeliveryInfo {
    /// A first delivery, on its first attempt.
    pub fn new(queue: impl Into<Arc<str>>, exchange: impl Into<String>, routing_key: impl Into<String>) -> Self {
        Self {
            queue: queue.into(),
            exchange: exchange.into(),
            routing_key: routing_key.into(),
            redelivered: false,
            delivery_tag: 0,
            attempt: 1,
        }
    }
}
