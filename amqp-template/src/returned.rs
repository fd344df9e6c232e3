//! A message that came back, and how to tell which send it was.

use amqp_core::{
    Message, MessageProperties,
    wire::{decode_properties, own_body},
};
use amqp_transport::{Publication, Return};

/// A mandatory message that the broker could not route, as it came back.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Returned {
    /// The message.
    pub message: Message,
    /// The broker's reply code: 312 for no route.
    pub code: u16,
    /// The broker's reply text.
    pub text: String,
    /// The exchange that it was sent to.
    pub exchange: String,
    /// The routing key that it was sent with.
    pub routing_key: String,
}

impl Returned {
    pub(crate) fn decode(Return { code, text, exchange, routing_key, properties, body }: Return) -> Self {
        let (properties, _) = decode_properties(&properties);
        Self { message: Message { body: own_body(body), properties }, code, text, exchange, routing_key }
    }

    /// A message for the default exchange whose queue is known to be missing.
    pub(crate) fn no_queue(queue: &str, message: Message) -> Self {
        Self { message, code: 312, text: "NO_ROUTE".into(), exchange: String::new(), routing_key: queue.into() }
    }

    /// Whether it has the address, the body and the id of `sent`.
    pub(crate) fn may_be(&self, sent: &Publication) -> bool {
        self.properties_if_alike(sent).is_some()
    }

    /// Whether it also has the other properties that can tell two sends apart.
    pub(crate) fn is_exactly(&self, sent: &Publication) -> bool {
        let Some(sent) = self.properties_if_alike(sent) else { return false };
        let back = &self.message.properties;
        // The broker removes BCC, and a plugin may add the time.
        let has_all_headers =
            sent.headers.iter().all(|(name, value)| name == "BCC" || back.headers.get(name) == Some(value));
        let has_no_others =
            back.headers.keys().all(|name| name == "timestamp_in_ms" || sent.headers.contains_key(name));
        sent.correlation_id == back.correlation_id && sent.kind == back.kind && has_all_headers && has_no_others
    }

    fn properties_if_alike(&self, sent: &Publication) -> Option<MessageProperties> {
        let has_address = sent.exchange() == self.exchange && sent.routing_key() == self.routing_key;
        if !sent.is_mandatory() || !has_address || *sent.body() != self.message.body {
            return None;
        }
        let (properties, _) = decode_properties(sent.properties());
        (properties.message_id == self.message.properties.message_id).then_some(properties)
    }
}
