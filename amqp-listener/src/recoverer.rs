//! What becomes of a message that a listener gives up on.

use std::sync::Arc;

use amqp_core::{BoxError, RecovererSetting};
use amqp_template::{FailedMessage, RabbitTemplate, prepare_parking};
use async_trait::async_trait;

/// Takes the messages that have no attempt left.
///
/// While it fails, the delivery stays unacked, it is called again with back-off, and the listener is unhealthy.
///
/// ```
/// # use {amqp_core::*, amqp_listener::*, amqp_template::*};
/// struct AlertAndPark;
///
/// #[async_trait]
/// impl Recoverer for AlertAndPark {
///     async fn recover(&self, failed: &FailedMessage, template: &RabbitTemplate) -> Result<Recovered, BoxError> {
///         template.convert_and_send("alerts", &*failed.info.queue, &failed.reason).await?;
///         Park.recover(failed, template).await
///     }
///
///     async fn prepare(&self, queue: &str, template: &RabbitTemplate) {
///         Park.prepare(queue, template).await;
///     }
/// }
/// ```
#[async_trait]
pub trait Recoverer: Send + Sync + 'static {
    /// Returns `Ok` only once the message is safe, or is meant to be dropped.
    async fn recover(&self, failed: &FailedMessage, template: &RabbitTemplate) -> Result<Recovered, BoxError>;

    /// Called once for each queue of a new listener, in the background, to declare what [`recover`](Self::recover) will
    /// need. A message can fail before this has ended. By default it does nothing.
    async fn prepare(&self, _queue: &str, _template: &RabbitTemplate) {}
}

/// How a recovered delivery is settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Recovered {
    /// The recoverer has kept what is to be kept.
    Ack,
    /// The broker dead-letters it, or drops it if its queue has no dead-letter exchange.
    Reject,
}

/// The default recoverer: see [`FailedMessage::park`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Park;

#[async_trait]
impl Recoverer for Park {
    async fn recover(&self, failed: &FailedMessage, template: &RabbitTemplate) -> Result<Recovered, BoxError> {
        failed.park(template).await?;
        Ok(Recovered::Ack)
    }

    async fn prepare(&self, queue: &str, template: &RabbitTemplate) {
        prepare_parking(template, queue).await;
    }
}

/// Parks a copy and then rejects the delivery. A dead-letter exchange that a policy or another service has set gets
/// the message, and nothing is lost if there is none. See [`FailedMessage::prepare_to_reject`].
#[derive(Clone, Copy, Debug, Default)]
pub struct ParkAndReject;

#[async_trait]
impl Recoverer for ParkAndReject {
    async fn recover(&self, failed: &FailedMessage, template: &RabbitTemplate) -> Result<Recovered, BoxError> {
        let should_reject = failed.prepare_to_reject(template).await?;
        Ok(if should_reject { Recovered::Reject } else { Recovered::Ack })
    }

    async fn prepare(&self, queue: &str, template: &RabbitTemplate) {
        prepare_parking(template, queue).await;
    }
}

/// Rejects the delivery, for a dead-letter exchange that is set by policy. Without one, the message is lost.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reject;

#[async_trait]
impl Recoverer for Reject {
    async fn recover(&self, _: &FailedMessage, _: &RabbitTemplate) -> Result<Recovered, BoxError> {
        Ok(Recovered::Reject)
    }
}

/// Sends a copy with the failure headers to an exchange, as Spring's `RepublishMessageRecoverer` does.
#[derive(Clone, Debug)]
pub struct Republish {
    exchange: String,
    routing_key: Option<String>,
}

impl Republish {
    /// The routing key is `error.` and the original key.
    pub fn to(exchange: impl AsRef<str>) -> Self {
        Self { exchange: exchange.as_ref().to_owned(), routing_key: None }
    }

    /// Uses one routing key for all.
    #[must_use]
    pub fn routing_key(self, routing_key: impl Into<String>) -> Self {
        Self { routing_key: Some(routing_key.into()), ..self }
    }
}

#[async_trait]
impl Recoverer for Republish {
    async fn recover(&self, failed: &FailedMessage, template: &RabbitTemplate) -> Result<Recovered, BoxError> {
        let routing_key = self.routing_key.clone().unwrap_or_else(|| format!("error.{}", failed.info.routing_key));
        failed.republish(template, &self.exchange, &routing_key[..routing_key.floor_char_boundary(255)]).await?;
        Ok(Recovered::Ack)
    }
}

/// The recoverer that the configuration names.
pub(crate) fn configured(setting: Option<&RecovererSetting>) -> Arc<dyn Recoverer> {
    match setting {
        Some(RecovererSetting::ParkAndReject) => Arc::new(ParkAndReject),
        Some(RecovererSetting::Reject) => Arc::new(Reject),
        Some(RecovererSetting::Republish { exchange, routing_key }) => {
            Arc::new(Republish { exchange: exchange.clone(), routing_key: routing_key.clone() })
        }
        _ => Arc::new(Park),
    }
}
