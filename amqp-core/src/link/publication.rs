//! A message that is checked, encoded and ready to be written.

use std::sync::Arc;

use bytes::Bytes;
use lapin::{
    BasicProperties, PublisherConfirm,
    options::BasicPublishOptions,
    types::{AMQPValue, FieldTable, ShortString},
};

use super::{Channel, check_short};
use crate::{
    BrokerError, Message, MessageProperties, Returned,
    wire::{CARRIED_PROPERTIES, HEADER_FRAME_OVERHEAD, decode_properties, encode_properties},
};

#[derive(Debug)]
#[doc(hidden)]
pub struct Publication {
    exchange: Arc<str>,
    routing_key: Arc<str>,
    mandatory: bool,
    properties: Vec<u8>,
    body: Bytes,
    user_id: Option<String>,
}

impl Publication {
    pub fn new(
        exchange: Arc<str>,
        routing_key: Arc<str>,
        message: Message,
        mandatory: bool,
    ) -> Result<Self, BrokerError> {
        check_short("exchange name", &exchange)?;
        check_short("routing key", &routing_key)?;
        Ok(Self {
            exchange,
            routing_key,
            mandatory,
            properties: encode_properties(&message.properties).map_err(BrokerError::Invalid)?,
            body: message.body,
            user_id: message.properties.user_id,
        })
    }

    pub fn exchange(&self) -> &str {
        &self.exchange
    }

    pub fn routing_key(&self) -> &str {
        &self.routing_key
    }

    pub fn user_id(&self) -> Option<&str> {
        self.user_id.as_deref()
    }

    pub fn body_size(&self) -> usize {
        self.body.len()
    }

    /// The bytes of memory that it holds.
    pub fn size(&self) -> usize {
        self.body.len() + self.properties.len()
    }

    /// Whether `returned` may be this message. `exactly` compares all properties, not the id alone.
    pub fn matches(&self, returned: &Returned, exactly: bool) -> bool {
        let same_address = *self.exchange == returned.exchange && *self.routing_key == returned.routing_key;
        if !(self.mandatory && same_address && self.body == returned.message.body) {
            return false;
        }
        let (sent, _) = decode_properties(&self.properties);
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
        let (size, limit) = (publication.properties.len(), self.0.frame_max.saturating_sub(HEADER_FRAME_OVERHEAD));
        if size > limit {
            let reason = format!("the properties and headers are {size} bytes, over the frame limit of {limit}");
            return Err(BrokerError::Invalid(reason));
        }
        let mut carrier = FieldTable::default();
        carrier.insert(CARRIED_PROPERTIES.into(), AMQPValue::ByteArray(publication.properties.clone().into()));
        let exchange = ShortString::truncated(&*publication.exchange);
        let routing_key = ShortString::truncated(&*publication.routing_key);
        let options = BasicPublishOptions { mandatory: publication.mandatory, immediate: false };
        let properties = BasicProperties::default().with_headers(carrier);
        Ok(self.0.inner.basic_publish(exchange, routing_key, options, &publication.body, properties))
    }
}
