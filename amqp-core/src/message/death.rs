use std::time::{Duration, SystemTime};

use super::{FromValue, Table, Value};

/// One entry of the `x-death` header: a queue that dead-lettered the message, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Death {
    /// The queue that the message left.
    pub queue: String,
    /// `rejected`, `expired`, `maxlen` or `delivery_limit`.
    pub reason: String,
    /// How often it left this queue for this reason.
    pub count: u64,
    /// The exchange that had routed it to the queue.
    pub exchange: String,
    /// The keys that it was routed with.
    pub routing_keys: Vec<String>,
    /// When it first left this queue for this reason.
    pub time: Option<SystemTime>,
    /// The expiration that the broker took off the message.
    pub original_expiration: Option<Duration>,
}

impl Death {
    pub(super) fn parse(entry: &Value) -> Option<Self> {
        let entry = entry.as_table()?;
        Some(Self {
            queue: field(entry, "queue")?,
            reason: field(entry, "reason")?,
            count: field(entry, "count").unwrap_or(1),
            exchange: field(entry, "exchange").unwrap_or_default(),
            routing_keys: field(entry, "routing-keys").unwrap_or_default(),
            time: field(entry, "time"),
            original_expiration: field(entry, "original-expiration").map(Duration::from_millis),
        })
    }
}

fn field<T: FromValue>(entry: &Table, name: &str) -> Option<T> {
    T::from_value(entry.get(name)?).ok()
}
