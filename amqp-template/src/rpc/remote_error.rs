//! A handler's error, sent as its reply.

use amqp_core::{ConversionError, Converters, Message};
use serde::de::DeserializeOwned;

/// Its presence marks a reply as an error. Its value is the error's text.
const HEADER: &str = "x-remote-error";
const MAX_TEXT: usize = 1024;

/// The error of the handler that a request went to.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the handler failed: {text}")]
pub struct RemoteError {
    text: String,
    reply: Message,
    converters: Converters,
}

impl RemoteError {
    /// The error's text, cut at 1 KiB.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The typed error that the handler sent with `HandlerError::reply`.
    pub fn detail<E: DeserializeOwned>(&self) -> Result<E, ConversionError> {
        self.converters.decode(&self.reply)
    }

    /// Makes the reply that a caller gets as this error. Its body is `detail`, or else the text.
    pub fn to_reply(text: &str, detail: Option<Message>) -> Message {
        let text = &text[..text.floor_char_boundary(MAX_TEXT)];
        detail.unwrap_or_else(|| Message::text(text)).with_header(HEADER, text)
    }

    pub(super) fn is_in(reply: &Message) -> bool {
        reply.properties.headers.contains_key(HEADER)
    }

    pub(super) fn from_reply(converters: &Converters, reply: Message) -> Result<Self, ConversionError> {
        Ok(Self { text: reply.header(HEADER)?.unwrap_or_default(), reply, converters: converters.clone() })
    }
}
