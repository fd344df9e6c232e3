//! Messages that failed: their copies for parking, retry and replay, and reading them back.

mod copy;
mod dead_letters;
mod folding;
mod parking;
mod renewal;

use amqp_core::{ConversionError, DeliveryInfo, Message, connection::Connections, time::Backoff};
pub(crate) use copy::{restore, set_aside_timers};
pub use dead_letters::{DeadLetter, DeadLetters, Replayed};
pub use parking::{ANONYMOUS_PARKING, FailedMessage, parking_queue};
pub(crate) use renewal::restore_route;
pub use renewal::{History, renew};

use crate::{RabbitTemplate, SendError};

/// Whether a quorum queue may drop the message if it is put back once more.
fn nears_delivery_limit(connections: &Connections, message: &Message, info: &DeliveryInfo) -> bool {
    /// Half of RabbitMQ's default limit, since a policy may have lowered it.
    const ASSUMED_LIMIT: i64 = 10;
    let declared =
        connections.declared_queue(&info.queue).and_then(|queue| queue.arguments.get("x-delivery-limit")?.as_i64());
    let put_back = message.header::<i64>("x-delivery-count").ok().flatten().unwrap_or(0);
    (0..=put_back).contains(&declared.unwrap_or(ASSUMED_LIMIT))
}

/// Looking counts as a delivery, and a quorum queue drops what has had too many: a fresh copy has had none.
///
/// Returns whether such a copy is now at the back of the queue, so that the original is to be acked.
pub(crate) async fn renew_near_limit(template: &RabbitTemplate, mut message: Message, info: &DeliveryInfo) -> bool {
    if !nears_delivery_limit(template.connections(), &message, info) {
        return false;
    }
    message.properties.headers.remove("x-delivery-count");
    copy::set_aside_addressing(&mut message);
    copy::send_copy(template, "", &info.queue, message).await.is_ok()
}

/// Returns whether a message that does not convert was parked, because putting it back could have it dropped.
pub(crate) async fn park_near_limit(
    template: &RabbitTemplate,
    message: &Message,
    info: &DeliveryInfo,
    cause: &ConversionError,
) -> bool {
    /// A parking queue that another task is just declaring refuses copies for a moment.
    const TRIES: usize = 6;
    if !nears_delivery_limit(template.connections(), message, info) {
        return false;
    }
    let (failed, mut backoff) =
        (FailedMessage::new(message.clone(), info.clone(), cause.to_string()), Backoff::default());
    for _ in 0..TRIES {
        match failed.park(template).await {
            Ok(()) => return true,
            // It has waited out a whole deadline already.
            Err(SendError::NotSent { .. }) => break,
            Err(_) => backoff.pause().await,
        }
    }
    false
}
