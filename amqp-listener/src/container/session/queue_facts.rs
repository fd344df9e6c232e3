//! What a session knows of its queue. It knows little of one that another app has declared.

use amqp_core::{Queue, Value, connection::QueueType};
use amqp_template::LOWEST_LIMIT;
use amqp_transport::Connection;

use crate::listener::Plan;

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
}

impl QueueFacts {
    pub(super) fn declared(queue: &Queue) -> Self {
        let limit = queue.arguments.get("x-delivery-limit").and_then(|limit| limit.as_i64()?.try_into().ok());
        Self {
            has_ranked_standbys: false,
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

    /// Whether to start with the widest window: where the user has asked for it, or a new consumer would cost more than
    /// the deliveries that may have to go back.
    pub(super) fn needs_wide_start(&self, plan: &Plan) -> bool {
        let cannot_change_window = self.single_active == Some(true) && !self.has_ranked_standbys;
        let is_classic_single_active = self.single_active == Some(true) && self.is(QueueType::Classic);
        plan.has_own_prefetch()
            || plan.acks_first
            || plan.exclusive
            || is_classic_single_active
            // One slow key can fill any smaller window, and is then in the way of changing it.
            || (plan.key_of.is_some() && cannot_change_window)
    }
}
