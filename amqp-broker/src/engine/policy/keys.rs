//! The keys that a policy may have, their values, and how an operator policy's value meets a policy's.

use super::Level;
use crate::engine::equivalence::show;
use crate::engine::queue::{Combine, MAX_SEGMENT_BYTES, parse_age};
use crate::wire::{Failure, Result};
use crate::{Table, Value};

#[derive(Clone, Copy)]
enum Takes {
    Anything,
    Text,
    Integer(i64, i64),
    OneOf(&'static [&'static str]),
    Age,
}

struct Key {
    name: &'static str,
    takes: Takes,
    /// What RabbitMQ's error calls the value.
    called: &'static str,
    /// `None` if an operator policy may not have the key.
    with_operator: Option<Combine>,
}

const fn key(name: &'static str, takes: Takes, called: &'static str, with_operator: Option<Combine>) -> Key {
    Key { name, takes, called, with_operator }
}

const COUNT: Takes = Takes::Integer(0, i64::MAX);
const POSITIVE: Takes = Takes::Integer(1, i64::MAX);
const SMALLER: Option<Combine> = Some(Combine::Smaller);
const OPERATOR_WINS: Option<Combine> = Some(Combine::Imposed);
const OVERFLOWS: &[&str] = &["drop-head", "reject-publish", "reject-publish-dlx"];
const LOCATORS: &[&str] = &["client-local", "balanced", "random", "least-leaders"];
const OLD_LOCATORS: &[&str] = &["client-local", "balanced", "random", "min-masters"];

const KEYS: &[Key] = &[
    key("alternate-exchange", Takes::Text, "alternate exchange name", None),
    key("consumer-timeout", COUNT, "consumer timeout", None),
    key("dead-letter-exchange", Takes::Text, "dead letter exchange name", None),
    key("dead-letter-routing-key", Takes::Text, "dead letter routing key", None),
    key("dead-letter-strategy", Takes::OneOf(&["at-most-once", "at-least-once"]), "dead letter strategy", None),
    key("delivery-limit", Takes::Integer(i64::MIN, i64::MAX), "delivery limit", Some(Combine::Smaller)),
    key("expires", POSITIVE, "queue expiry", SMALLER),
    key("max-age", Takes::Age, "max age", None),
    key("max-length", COUNT, "maximum length", SMALLER),
    key("max-length-bytes", COUNT, "maximum length in bytes", SMALLER),
    key("message-ttl", COUNT, "message TTL", SMALLER),
    key("overflow", Takes::OneOf(OVERFLOWS), "overflow value", OPERATOR_WINS),
    key("stream-max-segment-size-bytes", Takes::Integer(0, MAX_SEGMENT_BYTES), "segment size", None),
    // These place replicas or tune storage. They have no effect here, but decide which queues a policy matches.
    key("initial-cluster-size", COUNT, "cluster size", None),
    key("max-in-memory-bytes", COUNT, "maximum memory in bytes", SMALLER),
    key("max-in-memory-length", COUNT, "maximum memory in bytes", SMALLER),
    key("queue-leader-locator", Takes::OneOf(LOCATORS), "queue leader locator value", None),
    key("queue-master-locator", Takes::OneOf(OLD_LOCATORS), "master locator", OPERATOR_WINS),
    key("queue-mode", Takes::OneOf(&["default", "lazy"]), "queue-mode value", None),
    key("queue-version", Takes::Integer(1, 2), "queue-version value", OPERATOR_WINS),
    key("stream-filter-size-bytes", Takes::Integer(16, 255), "filter size. Valid range is 16-255", None),
    key("target-group-size", POSITIVE, "qq target count value", SMALLER),
    // The federation plugin's, which production files often have.
    key("federation-upstream", Takes::Anything, "", None),
    key("federation-upstream-pattern", Takes::Anything, "", None),
    key("federation-upstream-set", Takes::Anything, "", None),
];

impl Takes {
    fn accepts(self, value: &Value) -> bool {
        match self {
            Self::Anything => true,
            Self::Text => value.as_str().is_some(),
            Self::Integer(least, most) => value.as_i64().is_some_and(|number| (least..=most).contains(&number)),
            Self::OneOf(words) => value.as_str().is_some_and(|word| words.contains(&word)),
            Self::Age => value.as_str().and_then(parse_age).is_some(),
        }
    }
}

fn find(name: &str, level: Level) -> Option<&'static Key> {
    KEYS.iter().find(|key| key.name == name && (level == Level::Regular || key.with_operator.is_some()))
}

/// How the operator policy's value for a key is combined with the policy's.
pub(super) fn with_operator(name: &str) -> Combine {
    find(name, Level::Operator).and_then(|key| key.with_operator).unwrap_or(Combine::Imposed)
}

/// A value as Erlang prints it.
fn term(value: &Value) -> String {
    value.as_str().map_or_else(|| show(value), |text| format!("<<{text:?}>>"))
}

pub(super) fn invalid(why: &str) -> Failure {
    Failure::precondition(format!("Validation failed\n\n{why}\n"))
}

pub(super) fn check(definition: &Table, level: Level) -> Result {
    if definition.is_empty() {
        return Err(invalid("no policy provided"));
    }
    let mut unknown = Vec::new();
    for (name, value) in definition.iter() {
        match find(name, level) {
            Some(key) if key.takes.accepts(value) => {}
            Some(key) => return Err(invalid(&format!("{} is not a valid {}", term(value), key.called))),
            None => unknown.push(format!("{{<<{name:?}>>,{}}}", term(value))),
        }
    }
    if unknown.is_empty() {
        return Ok(());
    }
    Err(invalid(&format!("[{}] are not recognised policy settings", unknown.join(","))))
}
