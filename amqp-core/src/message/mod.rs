//! Messages: a body, its properties and its headers.

mod death;
mod from_value;
mod properties;
mod table;
mod value;

use std::fmt;
use std::time::{Duration, SystemTime};

use bytes::Bytes;

pub use death::Death;
pub use from_value::FromValue;
pub use properties::{DeliveryInfo, DeliveryMode, MessageProperties};
pub use table::Table;
pub use value::Value;

use crate::convert::{ConversionError, content_type};

/// Any error that can cross threads.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A body and its properties. Clones share the body.
///
/// ```
/// use amqp_core::Message;
///
/// let message = Message::text("hello").with_header("tenant", 7).with_priority(3);
/// assert_eq!(message.header::<u64>("tenant")?, Some(7));
/// assert_eq!(message.properties.content_type.as_deref(), Some("text/plain"));
/// # Ok::<(), amqp_core::ConversionError>(())
/// ```
#[derive(Clone, Default, PartialEq)]
pub struct Message {
    /// The bytes that travel.
    pub body: Bytes,
    /// The AMQP properties, headers included.
    pub properties: MessageProperties,
}

macro_rules! text_setters {
    ($($(#[$doc:meta])* $setter:ident => $field:ident,)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $setter(mut self, $field: impl Into<String>) -> Self {
            self.properties.$field = Some($field.into());
            self
        }
    )*};
}

impl Message {
    /// A persistent message with this body and no content type.
    pub fn new(body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), properties: MessageProperties::default() }
    }

    /// A persistent `text/plain` message in UTF-8.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new(text.into()).with_content_type(content_type::TEXT).with_content_encoding(content_type::UTF_8)
    }

    /// Reads a header as `T`. A header that is absent or void is `None`; one that is not a `T` is an error.
    pub fn header<T: FromValue>(&self, name: &str) -> Result<Option<T>, ConversionError> {
        match self.properties.headers.get(name) {
            None | Some(Value::Void) => Ok(None),
            Some(value) => T::from_value(value).map(Some).map_err(|why| why.within(format_args!("header {name:?}"))),
        }
    }

    /// Where and why the broker dead-lettered this message, latest first. Malformed entries are left out.
    pub fn deaths(&self) -> Vec<Death> {
        let entries = self.properties.headers.get("x-death").and_then(Value::as_array).unwrap_or_default();
        entries.iter().filter_map(Death::parse).collect()
    }

    /// How many tries this message has behind it, read as Spring reads it: the `retry-count` header, or else the count
    /// of its latest [death](Self::deaths), or else 0.
    pub fn retry_count(&self) -> u64 {
        let stated = self.header::<u64>("retry-count").ok().flatten().filter(|count| *count > 0);
        stated.or_else(|| Some(self.deaths().first()?.count)).unwrap_or(0)
    }

    /// Sets one header.
    #[must_use]
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.properties.headers.insert(name, value);
        self
    }

    /// Sets several headers and keeps the others.
    #[must_use]
    pub fn with_headers(mut self, headers: impl IntoIterator<Item = (impl Into<String>, impl Into<Value>)>) -> Self {
        self.properties.headers.extend(headers);
        self
    }

    /// Replaces all the properties.
    #[must_use]
    pub fn with_properties(mut self, properties: MessageProperties) -> Self {
        self.properties = properties;
        self
    }

    text_setters! {
        /// Sets the media type of the body.
        with_content_type => content_type,
        /// Sets the charset or compression of the body.
        with_content_encoding => content_encoding,
        /// Sets the id that ties a reply to its request.
        with_correlation_id => correlation_id,
        /// Sets where a reply goes.
        with_reply_to => reply_to,
        /// Sets the id of the message.
        with_message_id => message_id,
        /// Sets the AMQP `type` property.
        #[doc(alias = "with_type")]
        with_kind => kind,
        /// Sets the sending user, which RabbitMQ checks against the login.
        with_user_id => user_id,
        /// Sets the name of the sending application.
        with_app_id => app_id,
        /// Sets the AMQP `cluster-id` property.
        with_cluster_id => cluster_id,
    }

    /// Sets whether the message survives a broker restart.
    #[must_use]
    pub fn with_delivery_mode(mut self, mode: DeliveryMode) -> Self {
        self.properties.delivery_mode = mode;
        self
    }

    /// Sets the priority; higher goes first.
    #[must_use]
    pub fn with_priority(mut self, priority: u8) -> Self {
        self.properties.priority = Some(priority);
        self
    }

    /// Sets how long the message may wait in a queue.
    #[must_use]
    pub fn with_expiration(mut self, expiration: Duration) -> Self {
        self.properties.expiration = Some(expiration);
        self
    }

    /// Sets the timestamp, which travels in whole seconds.
    #[must_use]
    pub fn with_timestamp(mut self, timestamp: SystemTime) -> Self {
        self.properties.timestamp = Some(timestamp);
        self
    }

    /// Sets how long the broker holds the message before it routes it.
    #[must_use]
    pub fn with_delay(mut self, delay: Duration) -> Self {
        self.properties.delay = Some(delay);
        self
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message").field("body", &Preview(&self.body)).field("properties", &self.properties).finish()
    }
}

/// Shows the start of some bytes, for logs and errors.
struct Preview<'a>(&'a [u8]);

impl fmt::Debug for Preview<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 128;
        f.write_str("\"")?;
        for chunk in self.0[..self.0.len().min(SHOWN)].utf8_chunks() {
            write!(f, "{}{}", chunk.valid().escape_debug(), chunk.invalid().escape_ascii())?;
        }
        f.write_str("\"")?;
        if self.0.len() > SHOWN {
            write!(f, "... ({} bytes)", self.0.len())?;
        }
        Ok(())
    }
}
