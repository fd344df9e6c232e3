//! Between [`Message`] and the bytes that the transport carries.
//!
//! Whatever another client has written can be read, and whatever was read can be written again.

mod decode;
mod encode;
mod reader;
mod short_string;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use amqp_transport::{Delivery, Publication};
use bytes::Bytes;
pub use decode::{decode_properties, decode_table};
pub use encode::encode_table;
use short_string::escape;

use crate::{BrokerError, DeliveryInfo, Message};

/// The header that keeps the bytes of a header table which could not be read.
const UNREADABLE_HEADERS: &str = "x-unreadable-headers";

/// Tables and arrays may be nested this deep.
const MAX_NESTING: usize = 64;

/// The property flags, in wire order.
mod flag {
    pub(super) const CONTENT_TYPE: u16 = 1 << 15;
    pub(super) const CONTENT_ENCODING: u16 = 1 << 14;
    pub(super) const HEADERS: u16 = 1 << 13;
    pub(super) const DELIVERY_MODE: u16 = 1 << 12;
    pub(super) const PRIORITY: u16 = 1 << 11;
    pub(super) const CORRELATION_ID: u16 = 1 << 10;
    pub(super) const REPLY_TO: u16 = 1 << 9;
    pub(super) const EXPIRATION: u16 = 1 << 8;
    pub(super) const MESSAGE_ID: u16 = 1 << 7;
    pub(super) const TIMESTAMP: u16 = 1 << 6;
    pub(super) const KIND: u16 = 1 << 5;
    pub(super) const USER_ID: u16 = 1 << 4;
    pub(super) const APP_ID: u16 = 1 << 3;
    pub(super) const CLUSTER_ID: u16 = 1 << 2;
}

/// Encodes a message for the transport. The body is shared, not copied.
///
/// # Errors
/// [`BrokerError::Invalid`] names what cannot be sent, such as a name of over 255 bytes.
pub fn encode(
    exchange: &str,
    routing_key: &str,
    message: &Message,
    mandatory: bool,
) -> Result<Publication, BrokerError> {
    let write_properties = |out: &mut Vec<u8>| encode::write_properties(out, &message.properties);
    Publication::new(exchange, routing_key, mandatory, write_properties, message.body.clone())
}

/// A delivery whose properties have been read.
#[derive(Clone, Debug)]
pub struct Incoming {
    /// The message.
    pub message: Message,
    /// How it came.
    pub info: DeliveryInfo,
    /// Whether all its properties could be read. If not, a header holds the bytes of those that could not.
    pub readable: bool,
}

impl Incoming {
    /// Reads a delivery from `queue`.
    pub fn decode(delivery: Delivery, queue: Arc<str>) -> Self {
        let (properties, readable) = decode_properties(&delivery.properties);
        let mut info = DeliveryInfo::new(queue, escape(delivery.exchange()), escape(delivery.routing_key()));
        info.redelivered = delivery.redelivered;
        info.delivery_tag = delivery.tag;
        Self { message: Message { body: own_body(delivery.body), properties }, info, readable }
    }
}

/// A small body is a slice of the transport's read buffer, and a user who kept it would keep all 64 KiB of that.
pub fn own_body(body: Bytes) -> Bytes {
    const LARGEST_COPY: usize = 4096;
    if body.len() <= LARGEST_COPY { Bytes::copy_from_slice(&body) } else { body }
}
