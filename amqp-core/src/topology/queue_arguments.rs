//! The queue arguments that RabbitMQ checks: the values they take and the queue types that take them.

use std::ops::RangeInclusive;

use super::Queue;
use super::queue::{DEAD_LETTER_EXCHANGE, DEAD_LETTER_ROUTING_KEY, QUEUE_TYPE};
use crate::message::Value;

enum Takes {
    Integer(RangeInclusive<i64>),
    OneOf(&'static [&'static str]),
    Name,
    Flag,
}

const TEN_YEARS_IN_MS: i64 = 315_360_000_000;
const COUNT: Takes = Takes::Integer(0..=i64::MAX);

const ANY: &[&str] = &["classic", "quorum", "stream"];
const NOT_STREAM: &[&str] = &["classic", "quorum"];

const RULES: &[(&str, Takes, &[&str])] = &[
    ("x-message-ttl", Takes::Integer(0..=TEN_YEARS_IN_MS), NOT_STREAM),
    ("x-expires", Takes::Integer(1..=TEN_YEARS_IN_MS), NOT_STREAM),
    ("x-max-length", COUNT, NOT_STREAM),
    ("x-max-length-bytes", COUNT, ANY),
    ("x-overflow", Takes::OneOf(&["drop-head", "reject-publish", "reject-publish-dlx"]), NOT_STREAM),
    (DEAD_LETTER_EXCHANGE, Takes::Name, NOT_STREAM),
    (DEAD_LETTER_ROUTING_KEY, Takes::Name, NOT_STREAM),
    ("x-dead-letter-strategy", Takes::OneOf(&["at-most-once", "at-least-once"]), &["quorum"]),
    ("x-delivery-limit", Takes::Integer(i64::MIN..=i64::MAX), &["quorum"]),
    ("x-max-priority", Takes::Integer(0..=255), &["classic"]),
    ("x-queue-mode", Takes::OneOf(&["default", "lazy"]), &["classic"]),
    ("x-single-active-consumer", Takes::Flag, NOT_STREAM),
];

impl Takes {
    /// What was expected, if this value is not it.
    fn refusal(&self, value: &Value) -> Option<String> {
        match self {
            Self::Integer(range) if value.as_i64().is_some_and(|number| range.contains(&number)) => None,
            Self::Integer(range) if *range.start() == i64::MIN => Some("an integer".into()),
            Self::Integer(range) if *range.end() == i64::MAX => Some(format!("an integer from {}", range.start())),
            Self::Integer(range) => Some(format!("an integer from {} to {}", range.start(), range.end())),
            Self::OneOf(words) if value.as_str().is_some_and(|word| words.contains(&word)) => None,
            Self::OneOf(words) => Some(format!("one of {}", words.join(", "))),
            Self::Name if value.as_str().is_some_and(|name| name.len() <= 255) => None,
            Self::Name => Some("text of up to 255 bytes".into()),
            Self::Flag => value.as_bool().is_none().then(|| "true or false".into()),
        }
    }
}

pub(super) fn problems(queue: &Queue) -> Vec<String> {
    let mut problems = Vec::new();
    // With no type declared, the virtual host's default decides, and it is not known here.
    let declared_type = queue.text(QUEUE_TYPE).filter(|kind| ANY.contains(kind));
    for (name, takes, types) in RULES {
        let Some(value) = queue.arguments.get(name) else { continue };
        if let Some(expected) = takes.refusal(value) {
            problems.push(format!("{name} must be {expected}, not {}", value.to_json()));
        }
        if let Some(kind) = declared_type.filter(|kind| !types.contains(kind)) {
            problems.push(format!("a {kind} queue does not take {name}"));
        }
    }
    if queue.arguments.contains_key(DEAD_LETTER_ROUTING_KEY) && !queue.arguments.contains_key(DEAD_LETTER_EXCHANGE) {
        problems.push(format!("{DEAD_LETTER_ROUTING_KEY} needs {DEAD_LETTER_EXCHANGE}"));
    }
    if let Some(kind @ ("quorum" | "stream")) = declared_type {
        let flags =
            [(!queue.durable, "non-durable"), (queue.exclusive, "exclusive"), (queue.auto_delete, "auto-delete")];
        problems
            .extend(flags.iter().filter(|(set, _)| *set).map(|(_, flag)| format!("a {kind} queue cannot be {flag}")));
    }
    problems
}
