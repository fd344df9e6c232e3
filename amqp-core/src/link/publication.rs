//! A message that is checked, encoded and ready to be written.

use std::borrow::Cow;

use bytes::Bytes;
use lapin::{BasicProperties, PublisherConfirm, options::BasicPublishOptions, types::ShortString};

use super::{Channel, check_short};
use crate::{
    BrokerError, Message, MessageProperties, Returned,
    wire::{HEADER_FRAME_OVERHEAD, decode_properties, encode_content},
};

/// Room for the properties of a message without headers.
const USUAL_PROPERTIES: usize = 72;
/// A larger body is not copied until it is written, since any number of sends may wait for the window with one body.
const LARGEST_COPIED_BODY: usize = 4096;

#[derive(Debug)]
#[doc(hidden)]
pub struct Publication {
    /// The exchange, the routing key and the content. Thousands may be waiting, so each is one allocation.
    bytes: Vec<u8>,
    /// The body, if it is too large to be in `bytes`.
    shared_body: Option<Bytes>,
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
        let shared_body = (body_size > LARGEST_COPIED_BODY).then(|| message.body.clone());
        let copied_body: &[u8] = if shared_body.is_some() { &[] } else { &message.body };
        let mut bytes = Vec::with_capacity(names + USUAL_PROPERTIES + copied_body.len());
        bytes.extend_from_slice(exchange.as_bytes());
        bytes.extend_from_slice(routing_key.as_bytes());
        encode_content(&message.properties, copied_body, &mut bytes).map_err(BrokerError::Invalid)?;
        Ok(Self {
            bytes,
            shared_body,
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

    fn content(&self) -> Cow<'_, [u8]> {
        let start = &self.bytes[self.routing_key_end.into()..];
        self.shared_body.as_ref().map_or(start.into(), |body| [start, body].concat().into())
    }

    fn properties_and_body(&self) -> (&[u8], &[u8]) {
        let rest = &self.bytes[usize::from(self.routing_key_end) + size_of::<u32>()..];
        match &self.shared_body {
            Some(body) => (rest, body),
            None => rest.split_at(rest.len() - self.body_size),
        }
    }

    pub fn user_id(&self) -> Option<&str> {
        self.user_id.as_deref()
    }

    pub fn body_size(&self) -> usize {
        self.body_size
    }

    /// The bytes of memory that it holds.
    pub fn size(&self) -> usize {
        self.bytes.len() + self.shared_body.as_ref().map_or(0, Bytes::len)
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
        Ok(async move {
            let content = publication.content();
            self.0.inner.basic_publish(exchange, routing_key, options, &content, BasicProperties::default()).await
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_small_body_is_copied_and_either_kind_is_written_counted_and_recognised() {
        for (size, is_shared) in [(LARGEST_COPIED_BODY, false), (LARGEST_COPIED_BODY + 1, true)] {
            let message = Message::new(vec![7; size]);
            let publication = Publication::new("orders", "new", &message, true).unwrap();
            assert_eq!(publication.properties_and_body().1.as_ptr() == message.body.as_ptr(), is_shared);
            assert_eq!(publication.bytes.capacity() < size, is_shared);

            let mut content = Vec::new();
            encode_content(&message.properties, &message.body, &mut content).unwrap();
            assert_eq!(publication.content(), content);
            assert_eq!(publication.size(), "ordersnew".len() + content.len());

            let returned = |message| Returned::no_route("orders", "new", message);
            assert!(publication.matches(&returned(message), true));
            assert!(!publication.matches(&returned(Message::new(vec![8; size])), true));
        }
    }
}
