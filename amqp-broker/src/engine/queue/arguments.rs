//! Which arguments each type of queue takes, and what values, in RabbitMQ's order and words.

use super::stream::Start;
use super::{MAX_SEGMENT_BYTES, describe, parse_age};
use crate::engine::equivalence::{check_argument, show};
use crate::engine::message::check_expiry;
use crate::engine::vhost::Resource;
use crate::wire::{Failure, Result};
use crate::{QueueKind, QueueSpec, Table, Value};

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
    Age,
    /// The allowed words, and the error for another, where `{}` stands for it.
    OneOf(&'static [&'static str], &'static str),
}

const ALL: &[QueueKind] = &[QueueKind::Classic, QueueKind::Quorum, QueueKind::Stream];
const NO_STREAM: &[QueueKind] = &[QueueKind::Classic, QueueKind::Quorum];
const CLASSIC: &[QueueKind] = &[QueueKind::Classic];
const QUORUM: &[QueueKind] = &[QueueKind::Quorum];
const STREAM: &[QueueKind] = &[QueueKind::Stream];

const ANY_COUNT: Takes = Takes::Count(0, i64::MAX, "");

const ARGUMENTS: &[(&str, &[QueueKind], Takes)] = &[
    ("x-expires", NO_STREAM, Takes::Expiry),
    ("x-message-ttl", NO_STREAM, Takes::Ttl),
    ("x-dead-letter-exchange", NO_STREAM, Takes::Name),
    ("x-dead-letter-routing-key", NO_STREAM, Takes::DeadLetterKey),
    ("x-dead-letter-strategy", QUORUM, Takes::OneOf(&["at-most-once", "at-least-once"], "invalid_dlx_strategy")),
    ("x-max-length", NO_STREAM, ANY_COUNT),
    ("x-max-length-bytes", ALL, ANY_COUNT),
    ("x-max-in-memory-length", QUORUM, ANY_COUNT),
    ("x-max-in-memory-bytes", QUORUM, ANY_COUNT),
    ("x-max-priority", CLASSIC, Takes::Count(0, 255, "{max_value_exceeded,{}}")),
    ("x-overflow", NO_STREAM, Takes::OneOf(&["drop-head", "reject-publish", "reject-publish-dlx"], "invalid_overflow")),
    ("x-queue-mode", CLASSIC, Takes::OneOf(&["default", "lazy"], "\"unsupported queue mode '{}'\"")),
    ("x-queue-version", CLASSIC, Takes::Count(1, 2, "\"unsupported queue version '{}'\"")),
    ("x-single-active-consumer", NO_STREAM, Takes::Flag),
    (TYPE, ALL, Takes::Anything),
    ("x-quorum-initial-group-size", QUORUM, Takes::Count(1, i64::MAX, "")),
    ("x-delivery-limit", QUORUM, Takes::Anything),
    ("x-queue-master-locator", CLASSIC, Takes::Anything),
    (
        "x-queue-leader-locator",
        ALL,
        Takes::OneOf(&["client-local", "balanced", "random", "least-leaders"], "invalid_queue_locator_arg"),
    ),
    ("x-max-age", STREAM, Takes::Age),
    ("x-stream-max-segment-size-bytes", STREAM, ANY_COUNT),
    ("x-initial-cluster-size", STREAM, Takes::Count(1, i64::MAX, "")),
];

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
            Self::Age => parse_age(text()?).map(drop).ok_or_else(|| "invalid_max_age".into()),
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
    Failure::precondition(format!("invalid arg '{name}' for {queue} of queue type {}", describe(kind).module))
}

/// The first property of a queue that only a classic one may have.
fn classic_property(spec: &QueueSpec, is_exclusive: bool) -> Option<&'static str> {
    let properties =
        [("auto-delete", spec.auto_delete), ("exclusive-owner", is_exclusive), ("non-durable", !spec.durable)];
    properties.into_iter().find(|(_, is_set)| *is_set).map(|(name, _)| name)
}

/// Gives a queue that names no type the virtual host's default, or the classic one if it cannot have that.
pub(crate) fn with_default_type(mut spec: QueueSpec, is_exclusive: bool, default: QueueKind) -> QueueSpec {
    if spec.arguments.get(TYPE).is_none() {
        let kind = if classic_property(&spec, is_exclusive).is_some() { QueueKind::Classic } else { default };
        spec.arguments = spec.arguments.with(TYPE, kind.as_str());
    }
    spec
}

pub(crate) fn kind_named_in(arguments: &Table) -> Option<QueueKind> {
    arguments.text(TYPE).and_then(QueueKind::named)
}

/// Checks the declaration of a new queue, and gives its type.
///
/// The type `undefined`, which some versions of RabbitMQ wrote into their exports, stands for `default`. The argument
/// itself stays as it is, so a redeclaration has to say `undefined` too.
pub(crate) fn check_new(
    queue: Resource<'_>,
    spec: &QueueSpec,
    is_exclusive: bool,
    default: QueueKind,
) -> Result<QueueKind> {
    let arguments = &spec.arguments;
    if let Some(kind) = arguments.get(TYPE) {
        Takes::OneOf(&["classic", "quorum", "stream", "undefined"], "\"unsupported queue type '{}'\"")
            .check(kind, arguments)
            .map_err(|error| invalid(queue, TYPE, &error))?;
    }
    let kind = kind_named_in(arguments).unwrap_or(default);
    let given = ARGUMENTS.iter().filter_map(|(name, kinds, takes)| Some((name, kinds, takes, arguments.get(name)?)));
    for (name, _, takes, value) in given.clone().filter(|(_, kinds, ..)| kinds.contains(&kind)) {
        takes.check(value, arguments).map_err(|error| invalid(queue, name, &error))?;
    }
    if let Some((name, ..)) = given.into_iter().find(|(_, kinds, ..)| !kinds.contains(&kind)) {
        return Err(not_for_kind(queue, name, kind));
    }
    if describe(kind).is_replicated
        && let Some(property) = classic_property(spec, is_exclusive)
    {
        return Err(Failure::precondition(format!("invalid property '{property}' for {queue}")));
    }
    if kind == QueueKind::Stream {
        check_stream_sizes(arguments)?;
    }
    Ok(kind)
}

fn check_stream_sizes(arguments: &Table) -> Result {
    if arguments.integer("x-stream-max-segment-size-bytes").is_some_and(|size| size > MAX_SEGMENT_BYTES) {
        return Err(Failure::precondition("Exceeded max value for x-stream-max-segment-size-bytes"));
    }
    match arguments.get("x-stream-filter-size-bytes").map(Value::as_i64) {
        None | Some(Some(16..=255)) => Ok(()),
        Some(_) => Err(Failure::precondition("Invalid value for  x-stream-filter-size-bytes")),
    }
}

pub(crate) fn check_equivalent(queue: Resource<'_>, kind: QueueKind, current: &Table, received: &Table) -> Result {
    let mut own = ARGUMENTS.iter().filter(|(_, kinds, _)| kinds.contains(&kind));
    own.try_for_each(|(name, ..)| check_argument(queue, name, current, received))
}

const CONSUMER_ARGUMENTS: &[(&str, &[QueueKind])] = &[
    ("x-priority", NO_STREAM),
    ("x-stream-offset", STREAM),
    ("x-stream-filter", STREAM),
    ("x-stream-match-unfiltered", STREAM),
];

pub(super) fn check_consumer(queue: Resource<'_>, kind: QueueKind, arguments: &Table) -> Result {
    for (name, kinds) in CONSUMER_ARGUMENTS {
        let Some(value) = arguments.get(name) else { continue };
        if !kinds.contains(&kind) {
            return Err(not_for_kind(queue, name, kind));
        }
        if *name == "x-priority" && value.as_i64().is_none() {
            return Err(invalid(queue, name, &not_an_integer(value)));
        }
        if *name == "x-stream-offset" && Start::parse(value).is_none() {
            let error = format!("{{invalid_stream_offset_arg,{{{},<<{:?}>>}}}}", value.type_name(), show(value));
            return Err(invalid(queue, name, &error));
        }
    }
    Ok(())
}
