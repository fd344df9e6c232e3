use serde::de::DeserializeOwned;
use serde::{Deserializer, Serialize, Serializer};

use super::ConversionError;
use crate::message::{BoxError, Message};

/// A body format besides JSON. Add one with [`Converters::with`](crate::Converters::with).
///
/// ```
/// use amqp_core::{BoxError, Converters, DecodeTarget, Encodable, Message, MessageConverter};
///
/// struct MessagePack;
///
/// impl MessageConverter for MessagePack {
///     fn content_type(&self) -> &str {
///         "application/msgpack"
///     }
///
///     fn encode(&self, value: Encodable<'_>) -> Result<Vec<u8>, BoxError> {
///         Ok(rmp_serde::to_vec_named(&value)?)
///     }
///
///     fn decode(&self, message: &Message, target: DecodeTarget<'_>) -> Result<(), BoxError> {
///         target.read_from(&mut rmp_serde::Deserializer::from_read_ref(&message.body))
///     }
/// }
///
/// let converters = Converters::default().with(MessagePack).sending_as("application/msgpack");
/// let message = converters.encode(&(1, true))?;
/// assert_eq!(message.body, [0x92, 0x01, 0xc3][..]);
/// assert_eq!(converters.decode::<(u8, bool)>(&message)?, (1, true));
/// # Ok::<(), BoxError>(())
/// ```
pub trait MessageConverter: Send + Sync + 'static {
    /// The media type of this format, without parameters.
    fn content_type(&self) -> &str;

    /// Whether this converter handles a media type, which is given without parameters. Override it to accept aliases.
    fn supports(&self, content_type: &str) -> bool {
        content_type.eq_ignore_ascii_case(self.content_type())
    }

    /// Serializes a value as a body.
    fn encode(&self, value: Encodable<'_>) -> Result<Vec<u8>, BoxError>;

    /// Hands the body to [`DecodeTarget::read_from`] as a serde deserializer.
    fn decode(&self, message: &Message, target: DecodeTarget<'_>) -> Result<(), BoxError>;
}

/// The value that a [`MessageConverter`] is to encode. Pass it to any serde serializer.
#[derive(Clone, Copy)]
pub struct Encodable<'a>(pub(super) &'a dyn erased_serde::Serialize);

impl Serialize for Encodable<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        erased_serde::serialize(self.0, serializer)
    }
}

type Fill<'a> = dyn FnMut(&mut dyn erased_serde::Deserializer<'_>) -> Result<(), erased_serde::Error> + 'a;

/// The value that a [`MessageConverter`] is to decode, of a type that only the caller knows.
pub struct DecodeTarget<'a>(&'a mut Fill<'a>);

impl DecodeTarget<'_> {
    /// Reads the value from a deserializer.
    ///
    /// If a format's crate keeps its deserializer private, parse into a `serde_json::Value` and pass that.
    pub fn read_from<'de>(self, deserializer: impl Deserializer<'de>) -> Result<(), BoxError> {
        Ok((self.0)(&mut <dyn erased_serde::Deserializer>::erase(deserializer))?)
    }
}

pub(super) fn decode<T: DeserializeOwned>(
    converter: &dyn MessageConverter,
    message: &Message,
) -> Result<T, ConversionError> {
    let mut decoded = None;
    let mut fill = |source: &mut dyn erased_serde::Deserializer<'_>| {
        erased_serde::deserialize(source).map(|value| decoded = Some(value))
    };
    converter.decode(message, DecodeTarget(&mut fill)).map_err(ConversionError::new)?;
    decoded.ok_or_else(|| ConversionError::new("the converter returned without a value from DecodeTarget::read_from"))
}
