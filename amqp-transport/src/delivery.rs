//! A message on its way in, and what becomes of it.

use bytes::{Buf, Bytes};

use crate::frame::{Malformed, take_short};

/// A message from a queue, as the bytes that came. Its parts are slices of the connection's read buffer, except that a
/// large body has a buffer of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delivery {
    /// Its number on its channel, by which it is settled.
    pub tag: u64,
    /// Whether the broker may have delivered it before.
    pub redelivered: bool,
    /// Its property flags and values.
    pub properties: Bytes,
    /// Its body.
    pub body: Bytes,
    /// The exchange and the routing key, as two short strings.
    route: Bytes,
}

impl Delivery {
    /// Reads the fields that `basic.deliver` and `basic.get-ok` have in common, which start at the delivery tag.
    pub(crate) fn read(mut fields: Bytes, properties: Bytes, body: Bytes) -> Result<Self, Malformed> {
        let tag = fields.try_get_u64()?;
        let redelivered = fields.try_get_u8()? & 1 == 1;
        let mut names = &fields[..];
        take_short(&mut names)?;
        take_short(&mut names)?;
        Ok(Self { tag, redelivered, properties, body, route: fields })
    }

    /// The exchange that it was sent to. Another client may have used bytes that are not UTF-8.
    pub fn exchange(&self) -> &[u8] {
        take_short(&mut &self.route[..]).unwrap_or_default()
    }

    /// The key that it was sent with. Another client may have used bytes that are not UTF-8.
    pub fn routing_key(&self) -> &[u8] {
        let mut after_exchange = &self.route[1 + self.exchange().len()..];
        take_short(&mut after_exchange).unwrap_or_default()
    }
}

/// What becomes of a delivery. The later ones are the graver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Settlement {
    /// It is done with.
    Ack,
    /// The broker drops or dead-letters it.
    Reject,
    /// Back to the queue, never handled. As a nack, it does not count toward a delivery limit on RabbitMQ 4.3.
    HandBack,
    /// Back to the queue after a failure. As a reject, it counts.
    Requeue,
}

/// How to [consume](crate::Channel::consume).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ConsumeOptions {
    /// Whether the broker forgets each message as it sends it. Such a delivery must not be settled.
    pub no_ack: bool,
    /// Whether to be the queue's only consumer.
    pub exclusive: bool,
    /// The entries of a field table, without the size that precedes them.
    pub arguments: Vec<u8>,
}
