//! The one way a received message is copied, and the headers that the copy carries. They are a stored format.

use amqp_core::{DeliveryInfo, DeliveryMode, Message, Value, wire::Incoming};

use super::{
    folding::{fold_headers, unfold_headers},
    renewal::RENEWALS,
    undelivered::UNDELIVERED,
};
use crate::{
    RabbitTemplate, SendBuilder, SendError,
    delay::{PLUGIN_HEADER, restore_delayed},
};

pub(crate) const EXCEPTION_MESSAGE: &str = "x-exception-message";
pub(super) const EXCEPTION_STACKTRACE: &str = "x-exception-stacktrace";
pub(super) const ORIGINAL_EXCHANGE: &str = "x-original-exchange";
pub(super) const ORIGINAL_ROUTING_KEY: &str = "x-original-routingKey";
pub(super) const ORIGINAL_QUEUE: &str = "x-original-queue";
/// How many attempts the message has had.
pub(super) const RETRY_COUNT: &str = "retry-count";
pub(super) const ORIGINAL_DEATH: &str = "x-original-death";
pub(super) const ORIGINAL_EXPIRATION: &str = "x-original-expiration";
pub(super) const ORIGINAL_CC: &str = "x-original-cc";
/// How often the message has been sent into what may be a loop.
pub(super) const ROUNDS: &str = "amqp-rabbit-rounds";
pub(super) const DELIVERY_COUNT: &str = "x-delivery-count";

/// What the broker adds to each delivery, and what would steer the copy. No copy has these.
const OF_THE_DELIVERY: [&str; 5] = [DELIVERY_COUNT, "x-acquired-count", "x-stream-offset", PLUGIN_HEADER, "BCC"];
/// What tells of earlier failures and copies. A parked, retried or replayed copy starts without these.
const OF_THE_PAST: [&str; 6] = [EXCEPTION_MESSAGE, EXCEPTION_STACKTRACE, RETRY_COUNT, ROUNDS, RENEWALS, UNDELIVERED];

/// Keeps under other names what would let a message expire early, or have it dropped as a dead-letter cycle.
pub(super) fn set_aside_timers(message: &mut Message) {
    if let Some(expiration) = message.properties.expiration.take() {
        message.properties.headers.insert(ORIGINAL_EXPIRATION, expiration.as_millis().to_string());
    }
    set_aside_deaths(message);
}

pub(crate) fn set_aside_deaths(message: &mut Message) {
    if let Some(deaths) = message.properties.headers.remove("x-death") {
        message.properties.headers.insert(ORIGINAL_DEATH, deaths);
    }
}

/// Keeps under other names what would send a copy to more queues, or have the broker refuse it.
pub(super) fn set_aside_addressing(message: &mut Message) {
    let properties = &mut message.properties;
    let cc = properties.headers.remove("CC");
    properties.headers.extend(cc.map(|keys| (ORIGINAL_CC, keys)));
    properties.headers.extend(properties.user_id.take().map(|user| ("x-original-user-id", user)));
}

/// A copy to take the message's place in its own queue, which starts to count its returns from zero.
pub(super) fn uncounted_copy(message: &Message) -> Message {
    let mut copy = message.clone();
    set_aside_addressing(&mut copy);
    copy.properties.delay = None;
    copy.properties.headers.retain(|name, _| !OF_THE_DELIVERY.contains(&name));
    copy
}

/// A persistent copy that goes only where it is sent, stays there, and says where it came from.
pub(super) fn copy_of(message: &Message, origin: &DeliveryInfo) -> Message {
    let mut copy = uncounted_copy(message);
    set_aside_timers(&mut copy);
    copy.properties.delivery_mode = DeliveryMode::Persistent;
    copy.properties.headers.retain(|name, _| !OF_THE_PAST.contains(&name));
    let headers = &mut copy.properties.headers;
    headers.insert(ORIGINAL_EXCHANGE, origin.exchange.as_str());
    headers.insert(ORIGINAL_ROUTING_KEY, origin.routing_key.as_str());
    headers.insert(ORIGINAL_QUEUE, &*origin.queue);
    copy
}

/// Sends a copy, mandatory and confirmed, even if its headers do not fit a frame.
pub(super) async fn send_copy(
    template: &RabbitTemplate,
    exchange: &str,
    routing_key: &str,
    mut copy: Message,
) -> Result<(), SendError> {
    let _awaited = template.0.shared.awaited_copies.subscribe();
    match SendBuilder::copy(template, exchange, routing_key, copy.clone()).await {
        Err(SendError::Invalid { .. }) if fold_headers(&mut copy).is_ok() => {
            SendBuilder::copy(template, exchange, routing_key, copy).await
        }
        sent => sent,
    }
}

/// Makes a delivery that came by delay, retry or replay look as it was first sent.
pub(crate) fn restore(incoming: &mut Incoming) {
    if incoming.message.properties.headers.is_empty() {
        return;
    }
    restore_delayed(incoming);
    let Incoming { message, info, .. } = incoming;
    unfold_headers(message);
    let text = |name| message.properties.headers.get(name).and_then(Value::as_str);
    if info.exchange.is_empty() && text(ORIGINAL_QUEUE) == Some(&info.queue) {
        info.exchange = text(ORIGINAL_EXCHANGE).unwrap_or_default().to_owned();
        info.routing_key = text(ORIGINAL_ROUTING_KEY).unwrap_or(&info.queue).to_owned();
        info.attempt = message.header::<u32>(RETRY_COUNT).ok().flatten().unwrap_or(0).saturating_add(1);
    }
}
