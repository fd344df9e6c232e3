//! A message that is checked, encoded and ready to be written.

use lapin::{BasicProperties, PublisherConfirm, options::BasicPublishOptions, types::ShortString};

use super::{Channel, check_short};
use crate::{
    BrokerError, Message, MessageProperties, Returned,
    wire::{HEADER_FRAME_OVERHEAD, decode_properties, encode_content},
};

/// Room for the properties of a message without headers.
const USUAL_PROPERTIES: usize = 72;

#[derive(Debug)]
#[doc(hidden)]
pub struct Publication {
    /// The exchange, the routing key and the content. Thousands may be waiting, so each is one allocation.
    bytes: Vec<u8>,
    exchange_end: u16,
    routing_key_end: u16,
    body_size: usize,
    mandatory: bool,
    user_id: Option<Box<str>>,
}

impl Publication {
    pub fn new(exchange: &str, routing_key: &str, message: &Message, mandatory: bool) -> Result<Self, BrokerError> {
        check_short("exchange name", exchange)?;
        check_short("routing key", routing_key)?;
        let (names, body_size) = (exchange.len() + routing_key.len(), message.body.len());
        let mut bytes = Vec::with_capacity(names + USUAL_PROPERTIES + body_size);
        bytes.extend_from_slice(exchange.as_bytes());
        bytes.extend_from_slice(routing_key.as_bytes());
        encode_content(message, &mut bytes).map_err(BrokerError::Invalid)?;
        Ok(Self {
            bytes,
            exchange_end: exchange.len() as u16,
            routing_key_end: names as u16,
            body_size,
            mandatory,
            user_id: message.properties.user_id.as_deref().map(Box::from),
        })
    }

    pub fn exchange(&self) -> &str {
        str::from_utf8(&self.bytes[..self.exchange_end.into()]).unwrap_or_default()
    }

    pub fn routing_key(&self) -> &str {
        str::from_utf8(&self.bytes[self.exchange_end.into()..self.routing_key_end.into()]).unwrap_or_default()
    }

    fn content(&self) -> &[u8] {
        &self.bytes[self.routing_key_end.into()..]
    }

    fn properties_and_body(&self) -> (&[u8], &[u8]) {
        let unsized_content = &self.content()[size_of::<u32>()..];
        unsized_content.split_at(unsized_content.len() - self.body_size)
    }

    pub fn user_id(&self) -> Option<&str> {
        self.user_id.as_deref()
    }

    pub fn body_size(&self) -> usize {
        self.body_size
    }

    /// The bytes of memory that it holds.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Whether `returned` may be this message. `exactly` compares all properties, not the id alone.
    pub fn matches(&self, returned: &Returned, exactly: bool) -> bool {
        let (properties, body) = self.properties_and_body();
        let same_address = self.exchange() == returned.exchange && self.routing_key() == returned.routing_key;
        if !(self.mandatory && same_address && body == returned.message.body) {
            return false;
        }
        let (sent, _) = decode_properties(properties);
        let back = &returned.message.properties;
        // The broker may have removed BCC, or added a header or a timestamp.
        let kept = |(name, value): (&String, _)| name == "BCC" || back.headers.get(name) == Some(value);
        let ids = |properties: &'_ MessageProperties| (properties.correlation_id.clone(), properties.kind.clone());
        sent.message_id == back.message_id
            && (!exactly
                || ids(&sent) == ids(back)
                    && sent.headers.iter().all(kept)
                    && back
                        .headers
                        .iter()
                        .all(|(name, _)| sent.headers.contains_key(name) || name == "timestamp_in_ms"))
    }
}

impl Channel {
    /// The frames are queued at the future's first poll, and it resolves once they are written.
    pub(super) fn write(
        &self,
        publication: &Publication,
    ) -> Result<impl Future<Output = lapin::Result<PublisherConfirm>>, BrokerError> {
        let size = publication.properties_and_body().0.len();
        let limit = self.0.frame_max.saturating_sub(HEADER_FRAME_OVERHEAD);
        if size > limit {
            let reason = format!("the properties and headers are {size} bytes, over the frame limit of {limit}");
            return Err(BrokerError::Invalid(reason));
        }
        let exchange = ShortString::truncated(publication.exchange());
        let routing_key = ShortString::truncated(publication.routing_key());
        let options = BasicPublishOptions { mandatory: publication.mandatory, immediate: false };
        Ok(self.0.inner.basic_publish(
            exchange,
            routing_key,
            options,
            publication.content(),
            BasicProperties::default(),
        ))
    }
}
