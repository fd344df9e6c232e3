//! Where a failed message goes.

use std::time::Duration;

use amqp_core::{AdminError, DeliveryInfo, Message, Queue, QueueBuilder};

use super::copy::{EXCEPTION_MESSAGE, EXCEPTION_STACKTRACE, RETRY_COUNT, copy_of, send_copy};
use crate::{RabbitTemplate, SendError, error::Failure};

/// The parking queue of all exclusive queues, which get a new name in each run.
pub const ANONYMOUS_PARKING: &str = "amqp-rabbit.anonymous.dlq";
const PARKING_SUFFIX: &str = ".dlq";
const MAX_REASON: usize = 1024;
const MAX_DETAIL: usize = 2048;

/// A message that a listener has given up on, as a recoverer gets it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FailedMessage {
    /// The message as it arrived, before any post-processor.
    pub message: Message,
    /// Where it came from, and the number of its last attempt.
    pub info: DeliveryInfo,
    /// Why it failed.
    pub reason: String,
    /// The error's chain of causes, one on each line.
    pub detail: Option<String>,
}

impl FailedMessage {
    /// A message that failed for `reason`.
    pub fn new(message: Message, info: DeliveryInfo, reason: impl Into<String>) -> Self {
        Self { message, info, reason: reason.into(), detail: None }
    }

    fn copy(&self) -> Message {
        let mut copy = copy_of(&self.message, &self.info);
        let headers = &mut copy.properties.headers;
        headers.insert(EXCEPTION_MESSAGE, cut(&self.reason, MAX_REASON));
        headers.extend(self.detail.as_ref().map(|detail| (EXCEPTION_STACKTRACE, cut(detail, MAX_DETAIL))));
        headers.insert(RETRY_COUNT, i64::from(self.info.attempt));
        copy
    }

    /// Sends a copy with Spring's failure headers. `Ok` means that it is confirmed and routed.
    pub async fn republish(
        &self,
        template: &RabbitTemplate,
        exchange: &str,
        routing_key: &str,
    ) -> Result<(), SendError> {
        send_copy(template, exchange, routing_key, self.copy()).await
    }

    /// Sends a copy that comes back to the same queue, and no other, after `delay`.
    pub async fn retry_after(&self, template: &RabbitTemplate, delay: Duration) -> Result<(), SendError> {
        send_copy(template, "", &self.info.queue, self.copy().with_delay(delay)).await
    }

    /// Sends a copy to the dead-letter exchange that this app declared for the queue. If there is none, or it does
    /// not take the copy, to `<queue>.dlq`, which is declared if it is missing.
    pub async fn park(&self, template: &RabbitTemplate) -> Result<(), SendError> {
        let source = template.connections().declared_queue(&self.info.queue);
        if let Some((source, exchange)) = source.as_ref().and_then(|it| Some((it, it.dead_letter_exchange()?))) {
            let routing_key = source.dead_letter_routing_key().unwrap_or(&self.info.routing_key);
            match self.republish(template, exchange, routing_key).await {
                Err(error) if !error.is_transient() => {}
                sent => return sent,
            }
        }
        let name = parking_queue(&self.info.queue, source.as_ref());
        match self.republish(template, "", &name).await {
            Err(SendError::Unroutable(_)) => {}
            sent => return sent,
        }
        let queue = match source {
            // RabbitMQ 3 has no way to say "no limit".
            Some(source) if source.is_quorum() || source.is_stream() => {
                QueueBuilder::durable(&name).quorum().delivery_limit(i32::MAX as u32)
            }
            _ => QueueBuilder::durable(&name),
        };
        match template.connections().ensure(&queue.into()).await {
            // A conflict means that someone else has just made it.
            Ok(()) | Err(AdminError::Conflict { .. }) => self.republish(template, "", &name).await,
            Err(error) => Err(Failure::Stopped(error.into_broker_error()).at("", &name)),
        }
    }
}

fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// The queue that takes what failed in `queue`, when no dead-letter exchange does.
pub fn parking_queue(queue: &str, declared: Option<&Queue>) -> String {
    match declared {
        Some(queue) if queue.exclusive => ANONYMOUS_PARKING.to_owned(),
        // The broker keeps names that start with "amq." for itself.
        _ if queue.starts_with("amq.") => ANONYMOUS_PARKING.to_owned(),
        _ => format!("{}{PARKING_SUFFIX}", cut(queue, 255 - PARKING_SUFFIX.len())),
    }
}
