//! What a queue's arguments mean, worked out once.

use super::ready::Priorities;
use crate::config::Config;
use crate::engine::clock::{Micros, NEVER, from_millis, micros};
use crate::{QueueKind, Table};

const DEFAULT_DELIVERY_LIMIT: i64 = 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Overflow {
    DropHead,
    Reject,
    RejectToDeadLetters,
}

/// The back-off that a 4.3 quorum queue applies to a requeued message.
#[derive(Clone, Copy)]
pub(super) struct DelayedRetry {
    /// Applies only when the delivery failed, or only when it did not; `None` for both.
    pub(super) when_failed: Option<bool>,
    pub(super) step: Micros,
    pub(super) longest: Micros,
}

pub(in crate::engine) struct Rules {
    pub(in crate::engine) kind: QueueKind,
    pub(in crate::engine) dead_letter_exchange: Option<String>,
    pub(in crate::engine) dead_letter_key: Option<String>,
    pub(in crate::engine) at_least_once: bool,
    pub(in crate::engine) single_active_consumer: bool,
    pub(super) ttl: Micros,
    pub(super) expires: Option<Micros>,
    pub(super) max_length: usize,
    pub(super) max_bytes: usize,
    pub(super) overflow: Overflow,
    pub(super) priorities: Priorities,
    pub(super) delivery_limit: u32,
    /// Without a delivery limit, a 4.2 quorum queue treats a nacked message as a new one.
    pub(super) requeues_to_back: bool,
    pub(super) consumer_timeout: Micros,
    pub(super) delayed_retry: Option<DelayedRetry>,
}

pub(super) fn span(arguments: &Table, name: &str) -> Option<Micros> {
    arguments.integer(name).and_then(|millis| millis.try_into().ok()).map(from_millis)
}

impl DelayedRetry {
    fn new(arguments: &Table) -> Option<Self> {
        let when_failed = match arguments.text("x-delayed-retry-type")? {
            "all" => None,
            "failed" => Some(true),
            "returned" => Some(false),
            _ => return None,
        };
        let positive = |name| span(arguments, name).filter(|&span| span > 0);
        let step = positive("x-delayed-retry-min")?;
        Some(Self { when_failed, step, longest: positive("x-delayed-retry-max").unwrap_or(step) })
    }
}

impl Rules {
    /// `arguments` have been checked for this kind of queue.
    pub(super) fn new(kind: QueueKind, arguments: &Table, config: &Config) -> Self {
        let quorum = kind == QueueKind::Quorum;
        let limit = |name| arguments.integer(name).and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX);
        let overflow = match arguments.text("x-overflow") {
            Some("reject-publish") => Overflow::Reject,
            Some("reject-publish-dlx") if !quorum => Overflow::RejectToDeadLetters,
            _ => Overflow::DropHead,
        };
        let delivery_limit = arguments.integer("x-delivery-limit").unwrap_or(DEFAULT_DELIVERY_LIMIT);
        let consumer_timeout = span(arguments, "x-consumer-timeout").unwrap_or(micros(config.consumer_timeout));
        Self {
            kind,
            dead_letter_exchange: arguments.text("x-dead-letter-exchange").map(String::from),
            dead_letter_key: arguments.text("x-dead-letter-routing-key").map(String::from),
            at_least_once: overflow == Overflow::Reject
                && arguments.text("x-dead-letter-strategy") == Some("at-least-once"),
            single_active_consumer: arguments.is_true("x-single-active-consumer"),
            ttl: span(arguments, "x-message-ttl").unwrap_or(NEVER),
            expires: span(arguments, "x-expires"),
            max_length: limit("x-max-length"),
            max_bytes: limit("x-max-length-bytes"),
            overflow,
            priorities: match kind {
                QueueKind::Classic => {
                    Priorities::Strict { highest: arguments.integer("x-max-priority").unwrap_or(0) as u8, default: 0 }
                }
                QueueKind::Quorum if config.rules_4_3 => Priorities::Strict { highest: 31, default: 4 },
                QueueKind::Quorum => Priorities::TwoToOne,
            },
            delivery_limit: delivery_limit.try_into().ok().filter(|_| quorum).unwrap_or(u32::MAX),
            requeues_to_back: quorum && delivery_limit < 0 && !config.rules_4_3,
            // From 4.3 on, only quorum queues time their consumers.
            consumer_timeout: if config.rules_4_3 && !quorum { NEVER } else { consumer_timeout },
            delayed_retry: DelayedRetry::new(arguments).filter(|_| quorum && config.rules_4_3),
        }
    }
}
