//! The headers that a message carries down the ladder. They are a stored format.
//!
//! None starts with `x-`, which a headers exchange would ignore.

use std::time::{Duration, SystemTime};

use amqp_core::{DEFAULT_DELAY_LADDER, Destination, Message, Table, Value, wire::Incoming};

use super::layout::Layout;
use crate::draft::Route;

pub(crate) const PLUGIN_HEADER: &str = "x-delay";
const PREFIX: &str = "amqp-rabbit-delay-";
const TO_EXCHANGE: &str = "amqp-rabbit-delay-exchange";
const TO_QUEUE: &str = "amqp-rabbit-delay-queue";
/// A policy's dead-letter key replaces the real one.
const KEY: &str = "amqp-rabbit-delay-key";
/// In milliseconds since 1970.
const DUE: &str = "amqp-rabbit-delay-due";
const LADDER: &str = "amqp-rabbit-delay-ladder";
/// The user whose exit it takes.
pub(super) const EXIT: &str = "amqp-rabbit-delay-exit";
const ALLOWS_UNROUTABLE: &str = "amqp-rabbit-delay-allow-unroutable";
/// These two properties would act inside the ladder, so they travel as headers.
const PRIORITY: &str = "amqp-rabbit-delay-priority";
const EXPIRATION: &str = "amqp-rabbit-delay-expiration";
/// The broker may remove these two headers on the way, so each has a twin.
const CC: (&str, &str) = ("CC", "amqp-rabbit-delay-cc");
const BCC: (&str, &str) = ("BCC", "amqp-rabbit-delay-bcc");

pub(super) fn bit(number: u32) -> String {
    format!("{PREFIX}{number:02}")
}

pub(super) fn destination(route: &Route) -> Destination {
    match route.exchange.as_str() {
        "" => Destination::Queue(route.routing_key.clone()),
        name => Destination::Exchange(name.to_owned()),
    }
}

pub(super) fn destination_header(destination: &Destination) -> &'static str {
    match destination {
        Destination::Exchange(_) => TO_EXCHANGE,
        Destination::Queue(_) => TO_QUEUE,
    }
}

/// Where a delayed message is to go, and when.
#[derive(Clone)]
pub(super) struct Label {
    pub(super) route: Route,
    pub(super) mandatory: bool,
    pub(super) due: SystemTime,
    /// The user whose service is to send it on.
    pub(super) user: String,
}

impl Label {
    /// Readies a message to wait `ticks` in the ladder.
    pub(super) fn put_on(&self, message: &mut Message, layout: &Layout, ticks: u32) {
        let properties = &mut message.properties;
        let headers = &mut properties.headers;
        let levels = (0..u32::BITS).filter(|number| ticks >> number & 1 == 1);
        headers.extend(levels.map(|number| (bit(number), true)));

        let destination = destination(&self.route);
        headers.insert(destination_header(&destination), destination.name());
        headers.insert(KEY, self.route.routing_key.as_str());
        headers.insert(DUE, milliseconds(self.due.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()));
        headers.insert(LADDER, layout.name.as_str());
        headers.insert(EXIT, self.user.as_str());
        if !self.mandatory {
            headers.insert(ALLOWS_UNROUTABLE, true);
        }

        if let Some(priority) = properties.priority.take() {
            headers.insert(PRIORITY, i64::from(priority));
        }
        if let Some(expiration) = properties.expiration.take() {
            headers.insert(EXPIRATION, milliseconds(expiration));
        }
        for (name, twin) in [CC, BCC] {
            if let Some(keys) = headers.get(name).cloned() {
                headers.insert(twin, keys);
            }
        }
    }

    /// Makes a message from the ladder what it was when it was sent. One with no whole label is left as it is.
    pub(super) fn take_off(message: &mut Message) -> Option<Self> {
        let headers = &message.properties.headers;
        let label = Self {
            route: Route { exchange: named_exchange(headers)?, routing_key: text(headers, KEY)? },
            mandatory: !headers.contains_key(ALLOWS_UNROUTABLE),
            due: SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(number(headers, DUE)?))?,
            user: text(headers, EXIT)?,
        };
        restore_properties(message);
        restore_keys(message, BCC);
        erase(message);
        message.properties.headers.retain(|name, _| !matches!(name, "x-delivery-count" | "x-acquired-count"));
        Some(label)
    }
}

/// Whether the message was to wait in any level.
pub(super) fn names_a_level(message: &Message) -> bool {
    let mut names = message.properties.headers.keys();
    names.any(|name| name.strip_prefix(PREFIX).is_some_and(|rest| rest.parse::<u8>().is_ok()))
}

/// Tells our listeners that a message which comes by the ladder's direct exchange was sent by the default one.
pub(super) fn mark_as_direct(message: &mut Message, layout: &Layout, queue: &str) {
    message.properties.headers.insert(TO_QUEUE, queue);
    message.properties.headers.insert(LADDER, layout.name.as_str());
}

/// Makes a delivery that the broker has brought from the ladder by itself look as it was sent.
pub(crate) fn restore_delayed(Incoming { message, info, .. }: &mut Incoming) {
    let headers = &message.properties.headers;
    let Some(exchange) = named_exchange(headers) else { return };
    if is_of_ladder(&info.exchange, &layout_of(headers)) {
        info.exchange = exchange;
        if let Some(key) = text(headers, KEY) {
            info.routing_key = key;
        }
        restore_properties(message);
    }
    erase(message);
}

fn restore_properties(message: &mut Message) {
    let properties = &mut message.properties;
    if let Some(priority) = number(&properties.headers, PRIORITY) {
        properties.priority = priority.try_into().ok();
    }
    if let Some(expiration) = number(&properties.headers, EXPIRATION) {
        properties.expiration = Some(Duration::from_millis(expiration));
    }
    restore_keys(message, CC);
}

fn restore_keys(message: &mut Message, (name, twin): (&str, &str)) {
    if let Some(keys) = message.properties.headers.remove(twin) {
        message.properties.headers.insert(name, keys);
    }
}

/// Removes every trace of the ladder, so that nobody takes its dead-lettering for a failure.
pub(super) fn erase(message: &mut Message) {
    let headers = &mut message.properties.headers;
    let Some(named) = named_exchange(headers) else { return };
    let layout = layout_of(headers);
    headers.retain(|name, _| !name.starts_with(PREFIX));

    let Some(Value::Array(mut deaths)) = headers.remove("x-death") else { return };
    let field = |death: &Value, name: &str| death.as_table()?.get(name).cloned();
    let names_ladder = |value: &Value| value.as_str().is_some_and(|name| is_of_ladder(name, &layout));
    deaths.retain(|death| !field(death, "queue").as_ref().is_some_and(names_ladder));
    for death in &mut deaths {
        if let Value::Table(death) = death
            && death.get("exchange").is_some_and(names_ladder)
        {
            death.insert("exchange", named.as_str());
        }
    }
    for (which, death) in [("first", deaths.last()), ("last", deaths.first())] {
        for name in ["queue", "reason", "exchange"] {
            let header = format!("x-{which}-death-{name}");
            let was_set = headers.remove(&header).is_some();
            if was_set && let Some(value) = death.and_then(|death| field(death, name)) {
                headers.insert(header, value);
            }
        }
    }
    if !deaths.is_empty() {
        headers.insert("x-death", Value::Array(deaths));
    }
}

/// The exchange that the sender named, if the message has been in a ladder.
fn named_exchange(headers: &Table) -> Option<String> {
    text(headers, TO_EXCHANGE).or_else(|| headers.contains_key(TO_QUEUE).then(String::new))
}

fn layout_of(headers: &Table) -> Layout {
    Layout { name: text(headers, LADDER).unwrap_or_else(|| DEFAULT_DELAY_LADDER.to_owned()) }
}

fn is_of_ladder(name: &str, layout: &Layout) -> bool {
    layout.has_part(name) || super::first_format::has_part(name)
}

fn text(headers: &Table, name: &str) -> Option<String> {
    Some(headers.get(name)?.as_str()?.to_owned())
}

fn number(headers: &Table, name: &str) -> Option<u64> {
    headers.get(name)?.as_i64()?.try_into().ok()
}

/// Rounded up, so that nothing happens sooner than it was asked to.
fn milliseconds(duration: Duration) -> i64 {
    duration.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(i64::MAX)
}
