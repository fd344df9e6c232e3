//! The parked copy of a delayed message that its destination did not take, and the way back from it.

use std::time::Duration;

use amqp_core::{DeliveryMode, Message, Value};

use super::{
    copy::{
        EXCEPTION_MESSAGE, ORIGINAL_CC, ORIGINAL_EXCHANGE, ORIGINAL_EXPIRATION, ORIGINAL_QUEUE, ORIGINAL_ROUTING_KEY,
        set_aside_addressing, set_aside_timers, uncounted_copy,
    },
    parking::{MAX_REASON, cut},
    renewal::RENEWALS,
};
use crate::{SendError, draft::Route};

/// Marks a copy that has been in no queue of its own, so that a replay sends it as its sender did. It is a stored format.
pub(super) const UNDELIVERED: &str = "amqp-rabbit-undelivered";
const ORIGINAL_BCC: &str = "x-original-bcc";

pub(crate) fn undelivered_copy(message: &Message, route: &Route, error: &SendError) -> Message {
    let mut copy = message.clone();
    set_aside_addressing(&mut copy);
    set_aside_timers(&mut copy);
    copy.properties.delivery_mode = DeliveryMode::Persistent;
    let headers = &mut copy.properties.headers;
    if let Some(keys) = headers.remove("BCC") {
        headers.insert(ORIGINAL_BCC, keys);
    }
    let reason = format!("not delivered after its delay: {error}");
    headers.insert(EXCEPTION_MESSAGE, cut(&reason, MAX_REASON));

    let is_to_queue = route.exchange.is_empty();
    let is_retry = is_to_queue && headers.get(ORIGINAL_QUEUE).and_then(Value::as_str) == Some(&route.routing_key);
    if is_retry {
        // It has its origin already.
        return copy;
    }
    headers.insert(ORIGINAL_EXCHANGE, route.exchange.as_str());
    headers.insert(ORIGINAL_ROUTING_KEY, route.routing_key.as_str());
    headers.insert(UNDELIVERED, true);
    headers.remove(ORIGINAL_QUEUE);
    copy
}

/// Whether it is a parked delayed message, other than a retry.
pub(super) fn is_undelivered(message: &Message) -> bool {
    message.properties.headers.contains_key(UNDELIVERED)
}

/// The message that such a copy was made from. Its `user_id` stays aside, since another user may replay it.
pub(super) fn as_sent(copy: &Message) -> Message {
    let mut message = uncounted_copy(copy);
    let expiration = message.header::<u64>(ORIGINAL_EXPIRATION).ok().flatten();
    message.properties.expiration = expiration.map(Duration::from_millis);
    let headers = &mut message.properties.headers;
    for (name, aside) in [("CC", ORIGINAL_CC), ("BCC", ORIGINAL_BCC)] {
        if let Some(keys) = headers.remove(aside) {
            headers.insert(name, keys);
        }
    }
    let of_the_copy = [EXCEPTION_MESSAGE, ORIGINAL_EXCHANGE, ORIGINAL_ROUTING_KEY, ORIGINAL_EXPIRATION];
    headers.retain(|name, _| !of_the_copy.contains(&name) && !matches!(name, UNDELIVERED | RENEWALS));
    message
}
