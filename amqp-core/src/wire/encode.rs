//! Writes message properties, refusing what would make the broker close the channel.

use std::time::{Duration, SystemTime};

use super::{MAX_NESTING, flag, short_string::unescape};
use crate::{DeliveryMode, MessageProperties, Table, Value};

/// RabbitMQ's limit.
const MAX_EXPIRATION: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

/// Appends the flags and the values. The error says which property cannot be sent.
pub(super) fn write_properties(out: &mut Vec<u8>, properties: &MessageProperties) -> Result<(), String> {
    let flags_at = out.len();
    let mut writer = Writer { out, flags: 0 };
    writer.out.extend_from_slice(&[0; 2]);
    writer.text(flag::CONTENT_TYPE, "content_type", &properties.content_type)?;
    writer.text(flag::CONTENT_ENCODING, "content_encoding", &properties.content_encoding)?;
    if !properties.headers.is_empty() {
        check_routing_headers(&properties.headers)?;
        write_table(writer.field(flag::HEADERS), &properties.headers, 0)?;
    }
    writer.field(flag::DELIVERY_MODE).push(if properties.delivery_mode == DeliveryMode::Persistent { 2 } else { 1 });
    if let Some(priority) = properties.priority {
        writer.field(flag::PRIORITY).push(priority);
    }
    writer.text(flag::CORRELATION_ID, "correlation_id", &properties.correlation_id)?;
    writer.text(flag::REPLY_TO, "reply_to", &properties.reply_to)?;
    if properties.expiration > Some(MAX_EXPIRATION) {
        return Err("the expiration is over the limit of 10 years".into());
    }
    let expiration = properties.expiration.map(|expiration| expiration.as_micros().div_ceil(1000).to_string());
    writer.text(flag::EXPIRATION, "expiration", &expiration)?;
    writer.text(flag::MESSAGE_ID, "message_id", &properties.message_id)?;
    if let Some(timestamp) = properties.timestamp {
        let age = timestamp.duration_since(SystemTime::UNIX_EPOCH).map_err(|_| "the timestamp is before 1970")?;
        writer.field(flag::TIMESTAMP).extend_from_slice(&age.as_secs().to_be_bytes());
    }
    writer.text(flag::KIND, "type", &properties.kind)?;
    writer.text(flag::USER_ID, "user_id", &properties.user_id)?;
    writer.text(flag::APP_ID, "app_id", &properties.app_id)?;
    writer.text(flag::CLUSTER_ID, "cluster_id", &properties.cluster_id)?;
    writer.out[flags_at..][..2].copy_from_slice(&writer.flags.to_be_bytes());
    Ok(())
}

struct Writer<'a> {
    out: &'a mut Vec<u8>,
    flags: u16,
}

impl Writer<'_> {
    fn field(&mut self, flag: u16) -> &mut Vec<u8> {
        self.flags |= flag;
        self.out
    }

    fn text(&mut self, flag: u16, name: &str, text: &Option<String>) -> Result<(), String> {
        text.as_ref().map_or(Ok(()), |text| write_short(self.field(flag), name, text))
    }
}

fn check_routing_headers(headers: &Table) -> Result<(), String> {
    match ["CC", "BCC"].into_iter().find(|name| headers.get(name).is_some_and(|keys| keys.as_array().is_none())) {
        Some(name) => Err(format!("the {name} header must be an array of routing keys")),
        None => Ok(()),
    }
}

fn write_short(out: &mut Vec<u8>, name: &str, text: &str) -> Result<(), String> {
    let bytes = unescape(text);
    out.push(u8::try_from(bytes.len()).map_err(|_| format!("{name} is {} bytes, over the limit of 255", bytes.len()))?);
    out.extend_from_slice(&bytes);
    Ok(())
}

/// Writes the entries of a field table, without the size that precedes them on the wire.
///
/// # Errors
/// If a name is over 255 bytes long, or values are nested too deep.
pub fn encode_table(table: &Table) -> Result<Vec<u8>, String> {
    let mut entries = Vec::new();
    write_entries(&mut entries, table, 0)?;
    Ok(entries)
}

fn write_table(out: &mut Vec<u8>, table: &Table, depth: usize) -> Result<(), String> {
    sized(out, |out| write_entries(out, table, depth))
}

fn write_entries(out: &mut Vec<u8>, table: &Table, depth: usize) -> Result<(), String> {
    for (name, value) in table {
        write_short(out, "a header name", name)?;
        write_value(out, value, depth)?;
    }
    Ok(())
}

fn write_value(out: &mut Vec<u8>, value: &Value, depth: usize) -> Result<(), String> {
    fn fixed(out: &mut Vec<u8>, letter: u8, bytes: &[u8]) {
        out.push(letter);
        out.extend_from_slice(bytes);
    }
    fn long(out: &mut Vec<u8>, letter: u8, bytes: &[u8]) {
        out.push(letter);
        sized(out, |out| out.extend_from_slice(bytes));
    }
    match value {
        Value::Bool(value) => fixed(out, b't', &[u8::from(*value)]),
        Value::I8(value) => fixed(out, b'b', &value.to_be_bytes()),
        Value::U8(value) => fixed(out, b'B', &[*value]),
        Value::I16(value) => fixed(out, b's', &value.to_be_bytes()),
        Value::U16(value) => fixed(out, b'u', &value.to_be_bytes()),
        Value::I32(value) => fixed(out, b'I', &value.to_be_bytes()),
        Value::U32(value) => fixed(out, b'i', &value.to_be_bytes()),
        Value::I64(value) => fixed(out, b'l', &value.to_be_bytes()),
        Value::F32(value) => fixed(out, b'f', &value.to_be_bytes()),
        Value::F64(value) => fixed(out, b'd', &value.to_be_bytes()),
        Value::Decimal { scale, value } => {
            fixed(out, b'D', &[*scale]);
            out.extend_from_slice(&value.to_be_bytes());
        }
        Value::String(text) => long(out, b'S', text.as_bytes()),
        Value::BinaryString(bytes) => long(out, b'S', bytes),
        Value::Bytes(bytes) => long(out, b'x', bytes),
        Value::Timestamp(seconds) => fixed(out, b'T', &seconds.to_be_bytes()),
        Value::Void => out.push(b'V'),
        Value::Array(_) | Value::Table(_) if depth >= MAX_NESTING => {
            return Err(format!("a header is nested more than {MAX_NESTING} deep"));
        }
        Value::Array(values) => {
            out.push(b'A');
            sized(out, |out| values.iter().try_for_each(|value| write_value(out, value, depth + 1)))?;
        }
        Value::Table(table) => {
            out.push(b'F');
            write_table(out, table, depth + 1)?;
        }
    }
    Ok(())
}

/// Writes a 32-bit size, then whatever `fill` appends, which the size counts.
fn sized<T>(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let at = out.len();
    out.extend_from_slice(&[0; 4]);
    let result = fill(out);
    let size = u32::try_from(out.len() - at - 4).unwrap_or(u32::MAX);
    out[at..at + 4].copy_from_slice(&size.to_be_bytes());
    result
}
