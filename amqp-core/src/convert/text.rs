use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};

use super::{ConversionError, content_type};
use crate::message::Message;

/// The body as text, without its byte order mark. UTF-8 is borrowed.
pub(super) fn read(message: &Message) -> Result<Cow<'_, str>, ConversionError> {
    let (encoding, mark) = match Encoding::for_bom(&message.body) {
        Some(marked) => marked,
        None => (declared_encoding(message)?, 0),
    };
    encoding.decode_without_bom_handling_and_without_replacement(&message.body[mark..]).ok_or_else(|| {
        let hint = if message.body.starts_with(&[0x1f, 0x8b]) {
            "it looks compressed, so the sender should set content_encoding to gzip"
        } else {
            "the sender should name its charset in content_encoding"
        };
        ConversionError::new(format_args!("the body is not valid {}; {hint}", encoding.name()))
    })
}

fn declared_encoding(message: &Message) -> Result<&'static Encoding, ConversionError> {
    match content_type::charset(&message.properties) {
        None | Some(content_type::UTF_8) => Ok(UTF_8),
        Some(label) => Encoding::for_label_no_replacement(label.as_bytes())
            .ok_or_else(|| ConversionError::new(format_args!("the charset {label:?} is not supported"))),
    }
}
