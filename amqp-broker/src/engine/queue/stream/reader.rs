//! Where one consumer is in a stream, and which chunks it wants.

use super::log::{Log, Record};
use super::parse_age;
use crate::engine::clock::Clock;
use crate::{Table, Value};

/// What `x-stream-offset` asks for.
pub(in crate::engine::queue) enum Start {
    First,
    /// The start of the last chunk.
    Last,
    Next,
    Offset(i64),
    UnixSeconds(u64),
    MicrosAgo(u64),
}

impl Start {
    /// `None` if the value means nothing.
    pub(in crate::engine::queue) fn parse(value: &Value) -> Option<Self> {
        match value {
            Value::Timestamp(seconds) => Some(Self::UnixSeconds(*seconds)),
            Value::Text(_) | Value::Bytes(_) => match str::from_utf8(value.as_bytes()?).ok()? {
                "first" => Some(Self::First),
                "last" => Some(Self::Last),
                "next" => Some(Self::Next),
                _ => parse_age(value.as_str()?).map(Self::MicrosAgo),
            },
            other => other.as_i64().map(Self::Offset),
        }
    }
}

struct Filter {
    values: Vec<Box<[u8]>>,
    takes_unmarked: bool,
    /// The last chunk in which it found something.
    matched_chunk: Option<u64>,
}

impl Filter {
    fn new(arguments: &Table) -> Option<Self> {
        let values = match arguments.get("x-stream-filter")? {
            Value::Array(values) => values.as_slice(),
            value @ Value::Text(_) => std::slice::from_ref(value),
            _ => return None,
        };
        Some(Self {
            values: values.iter().filter_map(Value::as_str).map(|value| value.as_bytes().into()).collect(),
            takes_unmarked: arguments.is_true("x-stream-match-unfiltered"),
            matched_chunk: None,
        })
    }

    /// RabbitMQ filters whole chunks, so a consumer also gets the neighbours of what it asked for.
    fn passes(&mut self, record: &Record) -> bool {
        let is_wanted = record.filter_value.as_ref().map_or(self.takes_unmarked, |value| self.values.contains(value));
        if is_wanted {
            self.matched_chunk = Some(record.chunk);
        }
        self.matched_chunk == Some(record.chunk)
    }
}

pub(super) struct Reader {
    next: u64,
    filter: Option<Filter>,
}

impl Reader {
    pub(super) fn new(arguments: &Table, log: &Log, clock: &Clock) -> Self {
        let next = match arguments.get("x-stream-offset").and_then(Start::parse).unwrap_or(Start::Next) {
            Start::First => 0,
            Start::Last => log.last_chunk(),
            Start::Next => log.next_offset(),
            // It may lie ahead, and the consumer then waits until the stream gets there.
            Start::Offset(offset) => offset.try_into().unwrap_or(0),
            Start::UnixSeconds(seconds) => log.offset_at(clock.at_unix_seconds(seconds)),
            Start::MicrosAgo(age) => log.offset_at(clock.now.saturating_sub(age)),
        };
        Self { next, filter: Filter::new(arguments) }
    }

    pub(super) fn is_at_end(&self, log: &Log) -> bool {
        self.next >= log.next_offset()
    }

    /// Moves on to the next record that it wants, past any that retention has removed.
    pub(super) fn seek<'a>(&mut self, log: &'a Log) -> Option<&'a Record> {
        let found = log.from(self.next).find(|record| self.filter.as_mut().is_none_or(|filter| filter.passes(record)));
        self.next = found.map_or(self.next.max(log.next_offset()), |record| record.offset);
        found
    }

    pub(super) fn step(&mut self) {
        self.next += 1;
    }
}
