use std::any::type_name;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde::de::value::{self, BytesDeserializer, StringDeserializer};

use super::raw::{self, Raw};
use super::type_ids::{TYPE_ID_HEADER, TypeIds};
use super::{ConversionError, Encodable, MessageConverter, content_type, custom, text};
use crate::message::Message;

/// Turns values into messages and back, by content type. Cheap to clone.
///
/// | Rust type | Sent as | Read from |
/// |---|---|---|
/// | `str`, `String`, `Cow<str>` | `text/plain` in UTF-8 | any text, in the charset that it names; a JSON string loses its quotes |
/// | `[u8]`, `Vec<u8>`, `[u8; N]`, `Bytes` | `application/octet-stream` | any body, as it is |
/// | anything else | `application/json` | JSON, also when labelled `+json`, plain text, bytes or not at all |
///
/// ```
/// use amqp_core::Converters;
///
/// #[derive(serde::Serialize, serde::Deserialize, Debug, PartialEq)]
/// struct Order {
///     id: u64,
/// }
///
/// let converters = Converters::default().with_type_id::<Order>("com.example.Order");
/// let message = converters.encode(&Order { id: 1 })?;
/// assert_eq!(message.body, r#"{"id":1}"#);
/// assert_eq!(message.header::<String>("__TypeId__")?.as_deref(), Some("com.example.Order"));
/// assert_eq!(converters.decode::<Order>(&message)?, Order { id: 1 });
/// # Ok::<(), amqp_core::ConversionError>(())
/// ```
#[derive(Clone, Default)]
pub struct Converters(Arc<Settings>);

#[derive(Clone, Default)]
struct Settings {
    custom: Vec<Arc<dyn MessageConverter>>,
    sending_as: Option<String>,
    type_ids: TypeIds,
}

impl Converters {
    /// Text, bytes and JSON.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a format. It outranks the built-in ones, and those added earlier, for the content types that it supports.
    #[must_use]
    pub fn with(mut self, converter: impl MessageConverter) -> Self {
        Arc::make_mut(&mut self.0).custom.push(Arc::new(converter));
        self
    }

    /// Sends everything but text and bytes with this content type, in place of `application/json`.
    #[must_use]
    pub fn sending_as(mut self, content_type: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.0).sending_as = Some(content_type.into());
        self
    }

    /// Sends each `T` with this `__TypeId__`: the Java class, or its alias, that Spring is to read it as.
    ///
    /// A slice or `Vec` of `T`, or a map from `String` to `T`, carries the id as its `__ContentTypeId__`.
    #[must_use]
    pub fn with_type_id<T>(mut self, id: impl AsRef<str>) -> Self {
        Arc::make_mut(&mut self.0).type_ids.register::<T>(id.as_ref());
        self
    }

    /// The `__TypeId__` that a `T` is sent with.
    pub fn type_id_of<T: ?Sized>(&self) -> Option<&str> {
        self.0.type_ids.headers::<T>()?.get(TYPE_ID_HEADER)?.as_str()
    }

    /// Makes a persistent message of a value.
    pub fn encode<T: Serialize + ?Sized>(&self, value: &T) -> Result<Message, ConversionError> {
        let Some(raw) = Raw::of::<T>() else {
            return self.encode_as(self.0.sending_as.as_deref().unwrap_or(content_type::JSON), value);
        };
        let message = Message::new(raw::content(value).map_err(ConversionError::new)?);
        Ok(match raw {
            Raw::Text => message.with_content_type(content_type::TEXT).with_content_encoding(content_type::UTF_8),
            Raw::ByteList | Raw::ByteBlock => message.with_content_type(content_type::BYTES),
        })
    }

    /// Serializes a value, even text or bytes, in the format of this content type.
    ///
    /// A Spring listener with the JSON converter expects a string as JSON, in quotes.
    pub fn encode_as<T: Serialize + ?Sized>(&self, content_type: &str, value: &T) -> Result<Message, ConversionError> {
        let essence = content_type::essence(content_type);
        let body = match self.custom(essence) {
            Some(converter) => converter.encode(Encodable(&value)).map_err(ConversionError::new),
            None if content_type::is_json(essence) => json(value),
            None => Err(no_converter()),
        };
        let body = body.map_err(|why| why.within(format_args!("cannot encode {} as {essence}", type_name::<T>())))?;
        let mut message = Message::new(body).with_content_type(content_type);
        if let Some(headers) = self.0.type_ids.headers::<T>() {
            message.properties.headers = headers.clone();
        }
        Ok(message)
    }

    /// Reads the body as a `T`, whatever its `__TypeId__` says.
    pub fn decode<T: DeserializeOwned>(&self, message: &Message) -> Result<T, ConversionError> {
        let plain = |read: Result<T, value::Error>| read.map_err(ConversionError::new);
        let decoded = match Raw::of::<T>() {
            None => self.read_value(message),
            Some(Raw::Text) => {
                self.read_text(message).and_then(|text| plain(T::deserialize(StringDeserializer::new(text))))
            }
            Some(Raw::ByteList) => plain(raw::byte_list(&message.body)),
            Some(Raw::ByteBlock) => plain(T::deserialize(BytesDeserializer::new(&message.body))),
        };
        decoded.map_err(|why| undecodable(message, type_name::<T>(), why))
    }

    /// Reads the body as text. A JSON string loses its quotes; other JSON is returned as written.
    pub fn decode_text(&self, message: &Message) -> Result<String, ConversionError> {
        self.read_text(message).map_err(|why| undecodable(message, "text", why))
    }

    fn read_value<T: DeserializeOwned>(&self, message: &Message) -> Result<T, ConversionError> {
        match self.format(message)? {
            Format::Custom(converter) => custom::decode(converter, message),
            Format::Json | Format::Unstated => {
                serde_json::from_str(&text::read(message)?).map_err(ConversionError::new)
            }
            Format::Other => Err(no_converter()),
        }
    }

    fn read_text(&self, message: &Message) -> Result<String, ConversionError> {
        let format = self.format(message)?;
        if let Format::Custom(converter) = format {
            return custom::decode(converter, message);
        }
        let text = text::read(message)?;
        if matches!(format, Format::Json) && text.trim_start().starts_with('"') {
            return serde_json::from_str(&text).map_err(ConversionError::new);
        }
        Ok(text.into_owned())
    }

    fn format(&self, message: &Message) -> Result<Format<'_>, ConversionError> {
        if let Some(compression) = content_type::compression(&message.properties) {
            return Err(ConversionError::new(format_args!(
                "the body is still compressed with {compression}; Decompress undoes gzip and deflate"
            )));
        }
        let essence = content_type::essence(message.properties.content_type.as_deref().unwrap_or_default());
        match self.custom(essence) {
            Some(converter) => Ok(Format::Custom(converter)),
            None if content_type::is_json(essence) => Ok(Format::Json),
            None if content_type::is_generic(essence) => Ok(Format::Unstated),
            None if essence.eq_ignore_ascii_case(content_type::JAVA_OBJECT) => Err(ConversionError::new(
                "only Java can read Java serialization; give the sender Spring's JSON message converter",
            )),
            None => Ok(Format::Other),
        }
    }

    fn custom(&self, essence: &str) -> Option<&dyn MessageConverter> {
        self.0.custom.iter().rev().map(Arc::as_ref).find(|converter| converter.supports(essence))
    }
}

#[derive(Clone, Copy)]
enum Format<'a> {
    Custom(&'a dyn MessageConverter),
    Json,
    Unstated,
    Other,
}

fn json<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>, ConversionError> {
    /// Most bodies fit, and growing costs more than the room does.
    const FIRST_GUESS: usize = 1000;
    let mut body = Vec::with_capacity(FIRST_GUESS);
    serde_json::to_writer(&mut body, value).map_err(ConversionError::new)?;
    Ok(body)
}

fn no_converter() -> ConversionError {
    ConversionError::new("no converter supports this content type; add one with Converters::with")
}

#[cold]
fn undecodable(message: &Message, target: &str, why: ConversionError) -> ConversionError {
    match &message.properties.content_type {
        Some(content_type) => why.within(format_args!("cannot decode a body of type {content_type:?} as {target}")),
        None => why.within(format_args!("cannot decode a body with no content type as {target}")),
    }
}

impl fmt::Debug for Converters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let custom: Vec<_> = self.0.custom.iter().map(|converter| converter.content_type()).collect();
        f.debug_struct("Converters")
            .field("custom", &custom)
            .field("sending_as", &self.0.sending_as.as_deref().unwrap_or(content_type::JSON))
            .finish_non_exhaustive()
    }
}
