//! Where a failed message goes.

use std::time::Duration;

use amqp_core::{
    AdminError, BrokerError, DeliveryInfo, Message, Queue, QueueBuilder, Topology, TopologyMode,
    connection::{Connections, QueueType, refusal_ends_connection},
};

use super::{
    copy::{EXCEPTION_MESSAGE, EXCEPTION_STACKTRACE, RETRY_COUNT, copy_of, send_copy},
    rounds::{MOST_ROUNDS, has_died_in, rejections, rounds, set_rounds},
};
use crate::{RabbitTemplate, SendError, error::Failure};

/// The parking queue of all exclusive queues, which get a new name in each run.
pub const ANONYMOUS_PARKING: &str = "amqp-rabbit.anonymous.dlq";
const PARKING_SUFFIX: &str = ".dlq";
const LAST_RESORT_SUFFIX: &str = ".parked";
pub(super) const MAX_REASON: usize = 1024;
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

    fn rounds(&self) -> u64 {
        rounds(&self.message, &self.info.queue)
    }

    fn copy(&self, rounds: u64) -> Message {
        let mut copy = copy_of(&self.message, &self.info);
        set_rounds(&mut copy, rounds);
        let headers = &mut copy.properties.headers;
        headers.insert(EXCEPTION_MESSAGE, cut(&self.reason, MAX_REASON));
        headers.extend(self.detail.as_ref().map(|detail| (EXCEPTION_STACKTRACE, cut(detail, MAX_DETAIL))));
        headers.insert(RETRY_COUNT, i64::from(self.info.attempt));
        copy
    }

    /// Sends a copy with Spring's failure headers. `Ok` means that it is confirmed and routed. If this is cancelled,
    /// the copy may still arrive.
    ///
    /// A message that has come back from five such copies is in a loop, and goes to its parking queue instead.
    pub async fn republish(
        &self,
        template: &RabbitTemplate,
        exchange: &str,
        routing_key: &str,
    ) -> Result<(), SendError> {
        let rounds = self.rounds();
        if rounds >= MOST_ROUNDS {
            return self.park_in_queue(template).await;
        }
        send_copy(template, exchange, routing_key, self.copy(rounds + 1)).await
    }

    /// Sends a copy that comes back to the same queue, and no other, after `delay`. If this is cancelled, the copy may
    /// still arrive.
    pub async fn retry_after(&self, template: &RabbitTemplate, delay: Duration) -> Result<(), SendError> {
        send_copy(template, "", &self.info.queue, self.copy(self.rounds()).with_delay(delay)).await
    }

    /// Sends a copy to the dead-letter exchange that this app declared for the queue. If there is none, if it does not
    /// take the copy, or if the message has come back from it five times, the copy goes to `<queue>.dlq`, which is
    /// declared if it is missing. If this is cancelled, the copy may still arrive.
    pub async fn park(&self, template: &RabbitTemplate) -> Result<(), SendError> {
        if let Some(source) = template.connections().declared_queue(&self.info.queue)
            && let Some(exchange) = source.dead_letter_exchange()
        {
            let routing_key = source.dead_letter_routing_key().unwrap_or(&self.info.routing_key);
            match self.republish(template, exchange, routing_key).await {
                Err(error) if !error.is_transient() => {}
                sent => return sent,
            }
        }
        self.park_in_queue(template).await
    }

    /// Makes it safe to reject the message, whether or not its queue has a dead-letter exchange: a client cannot see
    /// one that a policy or another service has set. If this is cancelled, a copy may still arrive.
    ///
    /// Returns whether to reject it. If not, it is [parked](Self::park) and is to be acked: this app declared the
    /// exchange itself, the queue is a stream, or the message has come back five times.
    pub async fn prepare_to_reject(&self, template: &RabbitTemplate) -> Result<bool, SendError> {
        let (connections, queue) = (template.connections(), &*self.info.queue);
        let declares_exchange = connections.declared_queue(queue).is_some_and(|it| it.dead_letter_exchange().is_some());
        let should_reject = !declares_exchange
            && self.rounds() < MOST_ROUNDS
            && connections.queue_type(queue).await != Ok(QueueType::Stream);
        // One that is back from a rejection shows that there is an exchange, and needs no copy for each round.
        if !should_reject || rejections(&self.message, queue) == 0 {
            self.park(template).await?;
        }
        Ok(should_reject)
    }

    async fn park_in_queue(&self, template: &RabbitTemplate) -> Result<(), SendError> {
        let source = template.connections().declared_queue(&self.info.queue);
        let mut name = parking_queue(&self.info.queue, source.as_ref());
        let mut rounds = self.rounds();
        // The parking queue may itself be the one that sends its messages back.
        if has_died_in(&self.message, &name) {
            if rounds >= MOST_ROUNDS {
                name = last_resort_queue(name.strip_suffix(PARKING_SUFFIX).unwrap_or(&name));
            }
            rounds = rounds.saturating_add(1);
        }
        send_to_parking_queue(template, &name, is_replicated(source.as_ref()), self.copy(rounds)).await
    }
}

/// Declares the parking queue of a quorum queue or a stream ahead of its first use, as far as that works.
///
/// RabbitMQ can lose a quorum queue whose node is killed within seconds of its declaration, so that moment should not
/// be the one in which it takes a message. If this is cancelled, the queue may still be declared.
pub async fn prepare_parking(template: &RabbitTemplate, queue: &str) {
    if let Err(error) = declare_ahead(template.connections(), queue).await {
        tracing::debug!(queue, %error, "its parking queue is left to be declared at the first use");
    }
}

async fn declare_ahead(connections: &Connections, queue: &str) -> Result<(), BrokerError> {
    let config = connections.config();
    let source = connections.declared_queue(queue);
    let name = parking_queue(queue, source.as_ref());
    if config.topology_mode != TopologyMode::Declare
        || source.as_ref().is_some_and(|source| source.dead_letter_exchange().is_some())
        || connections.declared_queue(&name).is_some()
        || refusal_ends_connection(&name, &config.connection.vhost)
        || connections.queue_type(queue).await? == QueueType::Classic
    {
        return Ok(());
    }
    // One that exists may have other arguments, or belong to an operator.
    if connections.admin().queue_info(&name).await.map_err(AdminError::into_broker_error)?.is_some() {
        return Ok(());
    }
    let declaration = declaration(&name, is_replicated(source.as_ref()));
    connections.ensure(&declaration).await.map_err(AdminError::into_broker_error)
}

fn is_replicated(source: Option<&Queue>) -> bool {
    source.is_some_and(|source| source.is_quorum() || source.is_stream())
}

/// How a parking queue is declared. It is a stored format.
fn declaration(name: &str, is_replicated: bool) -> Topology {
    let queue = if is_replicated { QueueBuilder::durable(name).quorum() } else { QueueBuilder::durable(name) };
    queue.without_delivery_limit().into()
}

/// Sends `copy` to a queue, which is declared if it is missing.
pub(super) async fn send_to_parking_queue(
    template: &RabbitTemplate,
    name: &str,
    is_replicated: bool,
    copy: Message,
) -> Result<(), SendError> {
    match send_copy(template, "", name, copy.clone()).await {
        Err(SendError::Unroutable(_)) => {}
        sent => return sent,
    }
    match template.connections().ensure(&declaration(name, is_replicated)).await {
        // A conflict means that someone else has just made it.
        Ok(()) | Err(AdminError::Conflict { .. }) => send_copy(template, "", name, copy).await,
        Err(error) => Err(Failure::Stopped(error.into_broker_error()).at("", name)),
    }
}

pub(super) fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// The queue that takes what failed in `queue`, when no dead-letter exchange does.
pub fn parking_queue(queue: &str, declared: Option<&Queue>) -> String {
    match declared {
        Some(queue) if queue.exclusive => ANONYMOUS_PARKING.to_owned(),
        // The broker keeps names that start with "amq." for itself.
        _ if queue.starts_with("amq.") => ANONYMOUS_PARKING.to_owned(),
        _ => with_suffix(queue, PARKING_SUFFIX),
    }
}

/// The queue that takes a message when its usual place would not keep it.
pub(super) fn last_resort_queue(queue: &str) -> String {
    with_suffix(queue, LAST_RESORT_SUFFIX)
}

fn with_suffix(queue: &str, suffix: &str) -> String {
    format!("{}{suffix}", cut(queue, 255 - suffix.len()))
}
