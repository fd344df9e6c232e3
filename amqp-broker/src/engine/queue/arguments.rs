//! Which arguments each type of queue takes, and what values, in RabbitMQ's order and words.

use crate::engine::equivalence::check_argument;
use crate::engine::message::check_expiry;
use crate::engine::vhost::Resource;
use crate::wire::{Code, Failure, Result};
use crate::{QueueKind, Table, Value};

const TYPE: &str = "x-queue-type";

#[derive(Clone, Copy)]
enum Takes {
    Anything,
    Expiry,
    Ttl,
    Name,
    DeadLetterKey,
    /// An integer in a range, and the error above it.
    Count(i64, i64, &'static str),
    Flag,
    /// The allowed words, and the error for another, where `{}` stands for it.
    OneOf(&'static [&'static str], &'static str),
}

#[derive(Clone, Copy, PartialEq)]
enum For {
    Both,
    Classic,
    Quorum,
    Streams,
}

const ANY_COUNT: Takes = Takes::Count(0, i64::MAX, "");

const ARGUMENTS: &[(&str, For, Takes)] = &[
    ("x-expires", For::Both, Takes::Expiry),
    ("x-message-ttl", For::Both, Takes::Ttl),
    ("x-dead-letter-exchange", For::Both, Takes::Name),
    ("x-dead-letter-routing-key", For::Both, Takes::DeadLetterKey),
    ("x-dead-letter-strategy", For::Quorum, Takes::OneOf(&["at-most-once", "at-least-once"], "invalid_dlx_strategy")),
    ("x-max-length", For::Both, ANY_COUNT),
    ("x-max-length-bytes", For::Both, ANY_COUNT),
    ("x-max-in-memory-length", For::Quorum, ANY_COUNT),
    ("x-max-in-memory-bytes", For::Quorum, ANY_COUNT),
    ("x-max-priority", For::Classic, Takes::Count(0, 255, "{max_value_exceeded,{}}")),
    ("x-overflow", For::Both, Takes::OneOf(&["drop-head", "reject-publish", "reject-publish-dlx"], "invalid_overflow")),
    ("x-queue-mode", For::Classic, Takes::OneOf(&["default", "lazy"], "\"unsupported queue mode '{}'\"")),
    ("x-queue-version", For::Classic, Takes::Count(1, 2, "\"unsupported queue version '{}'\"")),
    ("x-single-active-consumer", For::Both, Takes::Flag),
    (TYPE, For::Both, Takes::Anything),
    ("x-quorum-initial-group-size", For::Quorum, Takes::Count(1, i64::MAX, "")),
    ("x-delivery-limit", For::Quorum, Takes::Anything),
    ("x-queue-master-locator", For::Classic, Takes::Anything),
    (
        "x-queue-leader-locator",
        For::Both,
        Takes::OneOf(&["client-local", "balanced", "random", "least-leaders"], "invalid_queue_locator_arg"),
    ),
    ("x-max-age", For::Streams, Takes::Anything),
    ("x-stream-max-segment-size-bytes", For::Streams, Takes::Anything),
    ("x-stream-filter-size-bytes", For::Streams, Takes::Anything),
    ("x-initial-cluster-size", For::Streams, Takes::Anything),
];

impl For {
    fn includes(self, kind: QueueKind) -> bool {
        matches!(
            (self, kind),
            (Self::Both, _) | (Self::Classic, QueueKind::Classic) | (Self::Quorum, QueueKind::Quorum)
        )
    }
}

impl Takes {
    fn check(self, value: &Value, all: &Table) -> std::result::Result<(), String> {
        let wrong_type = || format!("{{unacceptable_type,{}}}", value.type_name());
        let integer = || value.as_i64().ok_or_else(|| not_an_integer(value));
        let text = || value.as_str().ok_or_else(wrong_type);
        match self {
            Self::Anything => Ok(()),
            Self::Expiry if integer()? == 0 => Err("{value_zero,0}".into()),
            Self::Expiry | Self::Ttl => check_expiry(integer()?).map(drop),
            Self::Name => text().map(drop),
            Self::DeadLetterKey => {
                text()?;
                all.get("x-dead-letter-exchange").map(drop).ok_or_else(|| "routing_key_but_no_dlx_defined".into())
            }
            Self::Count(least, most, too_large) => match integer()? {
                count @ ..0 => Err(format!("{{value_negative,{count}}}")),
                count if (least..=most).contains(&count) => Ok(()),
                _ if too_large.is_empty() => Err("{value_zero,0}".into()),
                count => Err(too_large.replace("{}", &count.to_string())),
            },
            Self::Flag => matches!(value, Value::Bool(_)).then_some(()).ok_or_else(wrong_type),
            Self::OneOf(words, _) if words.contains(&text()?) => Ok(()),
            Self::OneOf(_, error) => Err(error.replace("{}", text()?)),
        }
    }
}

fn not_an_integer(value: &Value) -> String {
    format!("\"expected integer, got {}\"", value.type_name())
}

fn invalid(queue: Resource<'_>, name: &str, error: &str) -> Failure {
    Failure::precondition(format!("invalid arg '{name}' for {queue}: {error}"))
}

fn not_for_kind(queue: Resource<'_>, name: &str, kind: QueueKind) -> Failure {
    let kind = if kind == QueueKind::Quorum { "quorum" } else { "classic" };
    Failure::precondition(format!("invalid arg '{name}' for {queue} of queue type rabbit_{kind}_queue"))
}

pub(super) fn with_default_type(arguments: Table) -> Table {
    if arguments.get(TYPE).is_some() { arguments } else { arguments.with(TYPE, "classic") }
}

pub(super) fn check_may_be_server_named(arguments: &Table) -> Result {
    match arguments.text(TYPE) {
        Some(kind @ ("quorum" | "stream")) => {
            Err(Failure::precondition(format!("Cannot declare a server-named queue for type rabbit_{kind}_queue")))
        }
        _ => Ok(()),
    }
}

/// Checks the arguments of a new queue, and gives its type.
pub(super) fn check(queue: Resource<'_>, arguments: &Table) -> Result<QueueKind> {
    if let Some(kind) = arguments.get(TYPE) {
        Takes::OneOf(&["classic", "quorum", "stream"], "\"unsupported queue type '{}'\"")
            .check(kind, arguments)
            .map_err(|error| invalid(queue, TYPE, &error))?;
    }
    let kind = match arguments.text(TYPE) {
        Some("stream") => {
            return Err(Code::NOT_IMPLEMENTED.because(format!("cannot declare {queue}: amqp-broker has no streams")));
        }
        Some("quorum") => QueueKind::Quorum,
        _ => QueueKind::Classic,
    };
    let given = ARGUMENTS.iter().filter_map(|(name, kinds, takes)| Some((name, kinds, takes, arguments.get(name)?)));
    for (name, _, takes, value) in given.clone().filter(|(_, kinds, ..)| kinds.includes(kind)) {
        takes.check(value, arguments).map_err(|error| invalid(queue, name, &error))?;
    }
    match given.into_iter().find(|(_, kinds, ..)| !kinds.includes(kind)) {
        Some((name, ..)) => Err(not_for_kind(queue, name, kind)),
        None => Ok(kind),
    }
}

pub(super) fn check_equivalent(queue: Resource<'_>, kind: QueueKind, current: &Table, received: &Table) -> Result {
    let mut names = ARGUMENTS.iter().filter(|(_, kinds, _)| kinds.includes(kind));
    names.try_for_each(|(name, ..)| check_argument(queue, name, current, received))
}

/// Checks the arguments of a consumer, and gives its priority.
pub(super) fn check_consumer(queue: Resource<'_>, kind: QueueKind, arguments: &Table) -> Result<i64> {
    let priority = match arguments.get("x-priority") {
        Some(value) => value.as_i64().ok_or_else(|| invalid(queue, "x-priority", &not_an_integer(value)))?,
        None => 0,
    };
    match arguments
        .iter()
        .find(|(name, _)| matches!(*name, "x-stream-offset" | "x-stream-filter" | "x-stream-match-unfiltered"))
    {
        Some((name, _)) => Err(not_for_kind(queue, name, kind)),
        None => Ok(priority),
    }
}
