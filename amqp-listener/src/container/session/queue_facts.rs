//! What a session knows of its queue. It knows little of one that another app has declared.

use amqp_core::{BrokerError, Queue, Value, connection::QueueType};
use amqp_template::{LOWEST_LIMIT, SharedParts};
use amqp_transport::Connection;

use crate::{
    container::subscription::Subscription,
    listener::{Plan, STREAM_OFFSET},
};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct QueueFacts {
    pub(super) queue_type: Option<QueueType>,
    /// Whether the broker deletes it with its last consumer.
    pub(super) auto_delete: Option<bool>,
    /// Whether the broker delivers to one consumer only. It turns to the next as soon as that one is cancelled, even
    /// while its handlers run.
    pub(super) single_active: Option<bool>,
    /// Whether a consumer of a higher priority comes before the standbys, as on a quorum queue from RabbitMQ 4.
    pub(super) has_ranked_standbys: bool,
    /// The delivery limit, if the app has declared both that and a dead-letter exchange.
    pub(super) most_requeues: Option<u32>,
    /// The `max_priority` that the app has declared, or else zero.
    max_priority: u8,
}

impl QueueFacts {
    /// Asks the broker for the queue's type only where the first window depends on it.
    pub(super) async fn learn(subscription: &Subscription, connection: &Connection) -> Result<Self, BrokerError> {
        let (plan, queue) = (&subscription.container.plan, subscription.queue());
        let connections = plan.template.connections();
        let mut facts = connections.declared_queue(queue).as_ref().map(Self::declared).unwrap_or_default();
        if !plan.exclusive && subscription.arguments().contains_key(STREAM_OFFSET) {
            facts.queue_type = Some(QueueType::Stream);
        } else if facts.single_active == Some(true) || facts.wants_wide_window(plan) {
            facts.note_type(connections.queue_type(queue).await?, connection);
        }
        if plan.exclusive && !facts.is(QueueType::Classic) {
            let reason = "only a classic queue can have an exclusive consumer, and this one would let a second \
                          instance in. Declare the queue with single_active_consumer() instead";
            return Err(BrokerError::Invalid(reason.into()));
        }
        // An exclusive consumer has to leave before another can come, so its window depends on this.
        let is_unsure = plan.exclusive && !plan.has_own_prefetch() && facts.auto_delete.is_none();
        if is_unsure && connections.outlives_its_consumers(connection, queue).await {
            facts.auto_delete = Some(false);
        }
        Ok(facts)
    }

    fn declared(queue: &Queue) -> Self {
        let number = |name| queue.arguments.get(name).and_then(Value::as_i64);
        let limit = number("x-delivery-limit").and_then(|limit| limit.try_into().ok());
        Self {
            has_ranked_standbys: false,
            max_priority: number("x-max-priority").and_then(|max| max.try_into().ok()).unwrap_or(0),
            most_requeues: queue.dead_letter_exchange().and(limit),
            queue_type: QueueType::declared(queue),
            auto_delete: Some(queue.auto_delete),
            single_active: Some(queue.arguments.get("x-single-active-consumer") == Some(&Value::Bool(true))),
        }
    }

    pub(super) fn note_type(&mut self, queue_type: QueueType, connection: &Connection) {
        self.queue_type = Some(queue_type);
        self.has_ranked_standbys = queue_type == QueueType::Quorum && connection.major_version() >= Some(4);
    }

    pub(super) fn is(&self, queue_type: QueueType) -> bool {
        self.queue_type == Some(queue_type)
    }

    pub(super) fn may_be_quorum(&self) -> bool {
        self.queue_type.is_none_or(|queue_type| queue_type == QueueType::Quorum)
    }

    /// A limit that leaves no room for a renewal is left to the broker, if the app has given it a dead-letter exchange.
    pub(super) fn needs_renewals(&self) -> bool {
        self.may_be_quorum() && self.most_requeues.is_none_or(|limit| limit >= LOWEST_LIMIT)
    }

    /// Whether it may be deleted if it has no consumer for a moment. Only a classic queue can be.
    pub(super) fn may_vanish(&self) -> bool {
        self.auto_delete != Some(false) && self.queue_type.is_none_or(|queue_type| queue_type == QueueType::Classic)
    }

    /// Senders may set priorities that the queue ignores, so only those that the app has declared change the order.
    pub(super) fn highest_priority(&self) -> u8 {
        self.max_priority
    }

    /// Whether replacing the consumer would put another instance in charge.
    pub(super) fn would_give_way(&self, plan: &Plan) -> bool {
        plan.exclusive || (self.single_active == Some(true) && !self.has_ranked_standbys)
    }

    /// Where the user has asked for the widest window, or a new consumer would cost more than what may have to go back.
    pub(super) fn wants_wide_window(&self, plan: &Plan) -> bool {
        // One slow key can fill any smaller window, and is then in the way of changing it.
        let is_worth_the_returns = !self.may_be_quorum() || plan.key_of.is_some() || plan.exclusive;
        plan.has_own_prefetch() || plan.acks_first || (self.would_give_way(plan) && is_worth_the_returns)
    }
}
