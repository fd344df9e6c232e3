//! The headers that steer a message down the ladder. None starts with `x-`, which a headers exchange would ignore.

use amqp_core::{Destination, Message, Value};

use super::layout::PREFIX as LADDER;

pub(crate) const PLUGIN_HEADER: &str = "x-delay";
const PREFIX: &str = "amqp-rabbit-delay-";
const TO_EXCHANGE: &str = "amqp-rabbit-delay-exchange";
const TO_QUEUE: &str = "amqp-rabbit-delay-queue";

pub(super) fn bit(number: u32) -> String {
    format!("{PREFIX}{number:02}")
}

pub(super) fn target(destination: &Destination) -> &'static str {
    match destination {
        Destination::Exchange(_) => TO_EXCHANGE,
        Destination::Queue(_) => TO_QUEUE,
    }
}

pub(super) fn address(message: &mut Message, ticks: u32, destination: &Destination) {
    let headers = &mut message.properties.headers;
    headers.extend((0..u32::BITS).filter(|number| ticks >> number & 1 == 1).map(|number| (bit(number), true)));
    headers.insert(target(destination), destination.name());
}

/// Removes every trace of the ladder, so that nobody takes its dead-lettering for a failure.
///
/// Returns a function from an exchange that the broker reports to the one that the sender named.
pub(crate) fn erase_ladder(message: &mut Message) -> Option<impl Fn(&mut String) + use<>> {
    let headers = &mut message.properties.headers;
    let named = headers.get(TO_EXCHANGE).and_then(Value::as_str).or(headers.get(TO_QUEUE).map(|_| ""))?.to_owned();
    let restore = move |exchange: &mut String| {
        if exchange.starts_with(LADDER) {
            exchange.clone_from(&named);
        }
    };
    headers.retain(|name, _| !name.starts_with(PREFIX));

    let Some(Value::Array(mut deaths)) = headers.remove("x-death") else { return Some(restore) };
    let field = |death: &Value, name: &str| death.as_table()?.get(name).cloned();
    deaths.retain(|death| {
        !field(death, "queue").is_some_and(|queue| queue.as_str().is_some_and(|it| it.starts_with(LADDER)))
    });
    for death in &mut deaths {
        if let Value::Table(death) = death
            && let Some(Value::String(exchange)) = death.get_mut("exchange")
        {
            restore(exchange);
        }
    }
    for (which, death) in [("first", deaths.last()), ("last", deaths.first())] {
        for name in ["queue", "reason", "exchange"] {
            let header = format!("x-{which}-death-{name}");
            let was_set = headers.remove(&header).is_some();
            headers.extend(death.and_then(|death| field(death, name)).filter(|_| was_set).map(|value| (header, value)));
        }
    }
    if !deaths.is_empty() {
        headers.insert("x-death", Value::Array(deaths));
    }
    Some(restore)
}
