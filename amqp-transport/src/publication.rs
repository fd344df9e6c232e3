//! A message on its way out, and what the broker says about it.

use bytes::{Buf, BufMut, Bytes};

use crate::{
    BrokerError,
    frame::{BEFORE_PROPERTIES, Malformed, method, put_name, take_text},
};

/// The class of the only content that AMQP has.
const BASIC_CLASS: u16 = 60;
/// `basic.publish` starts with its method id and an unused field.
const BEFORE_EXCHANGE: usize = 6;
/// Room for both payloads, apart from the names, if the message has no headers.
const USUAL_SIZE: usize = 96;

/// A message that is checked and encoded. It can be published on any channel, any number of times.
#[derive(Clone, Debug)]
pub struct Publication {
    /// The payloads of the method frame and of the content header.
    head: Vec<u8>,
    method_size: usize,
    body: Bytes,
}

impl Publication {
    /// `write_properties` appends the property flags and values, or says why it cannot. The body is not copied.
    ///
    /// With `mandatory`, the broker [returns](Notice::Returned) the message if no queue takes it.
    pub fn new(
        exchange: &str,
        routing_key: &str,
        mandatory: bool,
        write_properties: impl FnOnce(&mut Vec<u8>) -> Result<(), String>,
        body: Bytes,
    ) -> Result<Self, BrokerError> {
        let mut head = Vec::with_capacity(exchange.len() + routing_key.len() + USUAL_SIZE);
        head.put_u32(method::PUBLISH);
        head.put_u16(0);
        put_name(&mut head, "exchange name", exchange)?;
        put_name(&mut head, "routing key", routing_key)?;
        head.put_u8(mandatory.into());
        let method_size = head.len();

        head.put_u16(BASIC_CLASS);
        head.put_u16(0);
        head.put_u64(body.len() as u64);
        write_properties(&mut head).map_err(BrokerError::Invalid)?;
        Ok(Self { head, method_size, body })
    }

    /// A mandatory message that is a body and nothing else.
    pub fn without_properties(exchange: &str, routing_key: &str, body: Bytes) -> Result<Self, BrokerError> {
        let no_flags = |out: &mut Vec<u8>| {
            out.put_u16(0);
            Ok(())
        };
        Self::new(exchange, routing_key, true, no_flags, body)
    }

    /// The exchange that it goes to.
    pub fn exchange(&self) -> &str {
        self.name_at(BEFORE_EXCHANGE)
    }

    /// Its routing key.
    pub fn routing_key(&self) -> &str {
        self.name_at(BEFORE_EXCHANGE + 1 + usize::from(self.head[BEFORE_EXCHANGE]))
    }

    fn name_at(&self, offset: usize) -> &str {
        let size = usize::from(self.head[offset]);
        str::from_utf8(&self.head[offset + 1..][..size]).unwrap_or_default()
    }

    /// Whether the broker returns it if no queue takes it.
    pub fn is_mandatory(&self) -> bool {
        self.head[self.method_size - 1] == 1
    }

    /// Its properties, as they were written.
    pub fn properties(&self) -> &[u8] {
        &self.content_header()[BEFORE_PROPERTIES..]
    }

    /// Its body.
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// About how many bytes it takes, in memory and on the wire.
    pub fn size(&self) -> usize {
        self.head.len() + self.body.len()
    }

    pub(crate) fn method(&self) -> &[u8] {
        &self.head[..self.method_size]
    }

    pub(crate) fn content_header(&self) -> &[u8] {
        &self.head[self.method_size..]
    }
}

/// What the broker tells a publisher. A channel gives these in the broker's own order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// A mandatory message had no route. This comes before the confirm of that message.
    Returned(Box<Return>),
    /// The broker has answered for the publishes with these numbers. Some may have had their answer before.
    Confirmed {
        /// The numbers. A channel counts its publishes from 1.
        numbers: std::ops::RangeInclusive<u64>,
        /// Whether it took them. If not, this is a nack.
        ack: bool,
    },
}

impl Notice {
    /// Reads the fields of a `basic.ack` or a `basic.nack`.
    pub(crate) fn read_confirm(mut fields: &[u8], ack: bool) -> Result<Self, Malformed> {
        let number = fields.try_get_u64()?;
        let multiple = fields.try_get_u8()? & 1 == 1;
        let numbers = match (multiple, number) {
            (false, _) => number..=number,
            (true, 0) => 1..=u64::MAX,
            (true, _) => 1..=number,
        };
        Ok(Self::Confirmed { numbers, ack })
    }
}

/// A message that came back. AMQP does not say which publish it was, so a publisher has to recognise it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Return {
    /// The broker's reply code: 312 for no route.
    pub code: u16,
    /// The broker's reply text.
    pub text: String,
    /// The exchange that it was sent to.
    pub exchange: String,
    /// The routing key that it was sent with.
    pub routing_key: String,
    /// Its property flags and values.
    pub properties: Bytes,
    /// Its body.
    pub body: Bytes,
}

impl Return {
    /// Reads the fields of a `basic.return`.
    pub(crate) fn read(mut fields: &[u8], properties: Bytes, body: Bytes) -> Result<Self, Malformed> {
        Ok(Self {
            code: fields.try_get_u16()?,
            text: take_text(&mut fields)?,
            exchange: take_text(&mut fields)?,
            routing_key: take_text(&mut fields)?,
            properties,
            body,
        })
    }
}
