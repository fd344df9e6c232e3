//! The property list of a content header, as slices of the frame.

use super::{ConnectionError, Failure, Reader, Result, Writer, table};
use crate::Properties;

/// A property's place in the list.
#[derive(Clone, Copy)]
pub(crate) enum Field {
    ContentType,
    ContentEncoding,
    Headers,
    DeliveryMode,
    Priority,
    CorrelationId,
    ReplyTo,
    Expiration,
    MessageId,
    Timestamp,
    Type,
    UserId,
    AppId,
    ClusterId,
}

const FIELDS: usize = 14;

enum Shape {
    Short,
    Table,
    Fixed(usize),
}

const fn shape(index: usize) -> Shape {
    match index {
        2 => Shape::Table,
        3 | 4 => Shape::Fixed(1),
        9 => Shape::Fixed(8),
        _ => Shape::Short,
    }
}

const fn flag(index: usize) -> u16 {
    0x8000 >> index
}

/// The bytes of each property that is present, without length prefixes.
#[derive(Clone, Copy, Default)]
pub(crate) struct RawProperties<'a>([Option<&'a [u8]>; FIELDS]);

impl<'a> RawProperties<'a> {
    #[inline]
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut input = Reader(bytes);
        let mut flags = input.u16()?;
        let mut fields = [None; FIELDS];
        while let index @ ..FIELDS = flags.leading_zeros() as usize {
            flags ^= flag(index);
            fields[index] = Some(match shape(index) {
                Shape::Short => input.short_bytes()?,
                Shape::Table => input.long_bytes()?,
                Shape::Fixed(size) => input.take(size)?,
            });
        }
        if flags != 0 || !input.0.is_empty() {
            return Err(ConnectionError::BadFrame.because("cannot decode a content header with unknown properties"));
        }
        Ok(Self(fields))
    }

    #[inline]
    pub(crate) fn get(&self, field: Field) -> Option<&'a [u8]> {
        self.0[field as usize]
    }

    pub(crate) fn with(mut self, field: Field, value: Option<&'a [u8]>) -> Self {
        self.0[field as usize] = value;
        self
    }

    #[inline]
    pub(crate) fn headers(&self) -> &'a [u8] {
        self.get(Field::Headers).unwrap_or_default()
    }

    #[inline]
    pub(crate) fn byte(&self, field: Field) -> Option<u8> {
        self.get(field)?.first().copied()
    }

    pub(crate) fn text(&self, field: Field) -> Option<String> {
        self.get(field).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        let present = || self.0.iter().enumerate().filter_map(|(index, field)| Some((index, (*field)?)));
        out.u16(present().fold(0, |flags, (index, _)| flags | flag(index)));
        for (index, bytes) in present() {
            match shape(index) {
                Shape::Short => out.short(bytes),
                Shape::Table => out.long(bytes),
                Shape::Fixed(_) => out.raw(bytes),
            };
        }
    }

    pub(crate) fn decode(&self) -> Properties {
        Properties {
            content_type: self.text(Field::ContentType),
            content_encoding: self.text(Field::ContentEncoding),
            headers: table::decode_checked(self.headers()),
            delivery_mode: self.byte(Field::DeliveryMode),
            priority: self.byte(Field::Priority),
            correlation_id: self.text(Field::CorrelationId),
            reply_to: self.text(Field::ReplyTo),
            expiration: self.text(Field::Expiration),
            message_id: self.text(Field::MessageId),
            timestamp: self.get(Field::Timestamp).and_then(|bytes| Reader(bytes).u64().ok()),
            kind: self.text(Field::Type),
            user_id: self.text(Field::UserId),
            app_id: self.text(Field::AppId),
            cluster_id: self.text(Field::ClusterId),
        }
    }
}

/// Refuses text that a short string cannot hold.
pub(crate) fn check_short(what: &str, text: &str) -> Result {
    match text.len() {
        ..=255 => Ok(()),
        length => Err(Failure::precondition(format!("{what} is {length} bytes long, and the limit is 255"))),
    }
}

pub(crate) fn encode(properties: &Properties, out: &mut Vec<u8>) -> Result {
    properties.headers.check()?;
    let mut headers = Vec::new();
    table::encode(&properties.headers, &mut headers);
    let timestamp = properties.timestamp.map(u64::to_be_bytes);
    let mut raw = RawProperties::default()
        .with(Field::Headers, (!headers.is_empty()).then_some(&headers))
        .with(Field::DeliveryMode, properties.delivery_mode.as_ref().map(std::slice::from_ref))
        .with(Field::Priority, properties.priority.as_ref().map(std::slice::from_ref))
        .with(Field::Timestamp, timestamp.as_ref().map(|bytes| &bytes[..]));
    for (field, name, text) in [
        (Field::ContentType, "content_type", &properties.content_type),
        (Field::ContentEncoding, "content_encoding", &properties.content_encoding),
        (Field::CorrelationId, "correlation_id", &properties.correlation_id),
        (Field::ReplyTo, "reply_to", &properties.reply_to),
        (Field::Expiration, "expiration", &properties.expiration),
        (Field::MessageId, "message_id", &properties.message_id),
        (Field::Type, "type", &properties.kind),
        (Field::UserId, "user_id", &properties.user_id),
        (Field::AppId, "app_id", &properties.app_id),
        (Field::ClusterId, "cluster_id", &properties.cluster_id),
    ] {
        check_short(name, text.as_deref().unwrap_or_default())?;
        raw = raw.with(field, text.as_deref().map(str::as_bytes));
    }
    raw.encode(out);
    Ok(())
}
