//! Reads message properties as any client may have written them.

use std::time::{Duration, SystemTime};

use super::{MAX_NESTING, UNREADABLE_HEADERS, escape, flag, reader::Reader};
use crate::{DeliveryMode, MessageProperties, Table, Value};

/// Reads property flags and values. Also returns whether all could be read: the bytes of the rest are kept in a header.
pub fn decode_properties(bytes: &[u8]) -> (MessageProperties, bool) {
    let mut properties = MessageProperties::default();
    let mut unreadable = None;
    if read_properties(&mut Reader(bytes), &mut properties, &mut unreadable).is_none() {
        unreadable = Some(bytes);
    }
    if let Some(bytes) = unreadable {
        properties.headers.insert(UNREADABLE_HEADERS, Value::Bytes(bytes.to_vec()));
    }
    (properties, unreadable.is_none())
}

fn read_properties<'a>(
    reader: &mut Reader<'a>,
    properties: &mut MessageProperties,
    unreadable: &mut Option<&'a [u8]>,
) -> Option<()> {
    let flags = reader.u16()?;
    let has = |flag: u16| flags & flag != 0;
    let text =
        |reader: &mut Reader<'_>, flag| if has(flag) { reader.short().map(escape).map(Some) } else { Some(None) };

    properties.content_type = text(reader, flag::CONTENT_TYPE)?;
    properties.content_encoding = text(reader, flag::CONTENT_ENCODING)?;
    if has(flag::HEADERS) {
        let bytes = reader.long()?;
        match read_table(bytes, 0) {
            Some(headers) => properties.headers = headers,
            None => *unreadable = Some(bytes),
        }
    }
    let persistent = has(flag::DELIVERY_MODE) && reader.u8()? == 2;
    properties.delivery_mode = if persistent { DeliveryMode::Persistent } else { DeliveryMode::Transient };
    if has(flag::PRIORITY) {
        properties.priority = Some(reader.u8()?);
    }
    properties.correlation_id = text(reader, flag::CORRELATION_ID)?;
    properties.reply_to = text(reader, flag::REPLY_TO)?;
    properties.expiration = text(reader, flag::EXPIRATION)?.and_then(|ms| ms.parse().ok()).map(Duration::from_millis);
    properties.message_id = text(reader, flag::MESSAGE_ID)?;
    if has(flag::TIMESTAMP) {
        properties.timestamp = SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(reader.u64()?));
    }
    properties.kind = text(reader, flag::KIND)?;
    properties.user_id = text(reader, flag::USER_ID)?;
    properties.app_id = text(reader, flag::APP_ID)?;
    properties.cluster_id = text(reader, flag::CLUSTER_ID)?;
    Some(())
}

/// Reads the entries of a field table. `None` if they hold an unknown type, are cut short or are nested too deep.
pub fn decode_table(entries: &[u8]) -> Option<Table> {
    read_table(entries, 0)
}

fn read_table(bytes: &[u8], depth: usize) -> Option<Table> {
    let mut reader = Reader(bytes);
    let mut table = Table::new();
    while !reader.0.is_empty() {
        let key = escape(reader.short()?);
        table.insert(key, read_value(&mut reader, depth)?);
    }
    Some(table)
}

fn read_array(bytes: &[u8], depth: usize) -> Option<Vec<Value>> {
    let mut reader = Reader(bytes);
    let mut values = Vec::new();
    while !reader.0.is_empty() {
        values.push(read_value(&mut reader, depth)?);
    }
    Some(values)
}

/// The type letters are RabbitMQ's, which differ from the specification's.
fn read_value(reader: &mut Reader<'_>, depth: usize) -> Option<Value> {
    Some(match reader.u8()? {
        b't' => Value::Bool(reader.u8()? != 0),
        b'b' => Value::I8(i8::from_be_bytes(reader.array()?)),
        b'B' => Value::U8(reader.u8()?),
        b's' | b'U' => Value::I16(i16::from_be_bytes(reader.array()?)),
        b'u' => Value::U16(reader.u16()?),
        b'I' => Value::I32(i32::from_be_bytes(reader.array()?)),
        b'i' => Value::U32(reader.u32()?),
        b'l' | b'L' => Value::I64(i64::from_be_bytes(reader.array()?)),
        b'f' => Value::F32(f32::from_be_bytes(reader.array()?)),
        b'd' => Value::F64(f64::from_be_bytes(reader.array()?)),
        b'D' => Value::Decimal { scale: reader.u8()?, value: reader.u32()?.cast_signed() },
        b'S' => String::from_utf8(reader.long()?.to_vec())
            .map_or_else(|binary| Value::BinaryString(binary.into_bytes()), Value::String),
        b'x' => Value::Bytes(reader.long()?.to_vec()),
        b'T' => Value::Timestamp(reader.u64()?),
        b'V' => Value::Void,
        b'A' if depth < MAX_NESTING => Value::Array(read_array(reader.long()?, depth + 1)?),
        b'F' if depth < MAX_NESTING => Value::Table(read_table(reader.long()?, depth + 1)?),
        _ => return None,
    })
}
