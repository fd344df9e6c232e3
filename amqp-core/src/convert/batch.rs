//! Several messages in one, in the format of Spring's `BatchingRabbitTemplate`.
//!
//! Each part is a 4-byte big-endian length and a body. The parts share one set of properties, except that
//! [`unpack`] gives each an id of its own.
//!
//! ```
//! use amqp_core::{Message, batch};
//!
//! let parts = vec![Message::text("one"), Message::text("two")];
//! let packed = batch::pack(parts.clone())?;
//! assert!(batch::is_batch(&packed));
//! assert_eq!(batch::unpack(&packed)?, parts);
//! # Ok::<(), amqp_core::ConversionError>(())
//! ```

use std::ops::Range;

use super::{ConversionError, content_type};
use crate::message::{Message, MessageProperties, Table, Value};

const FORMAT_HEADER: &str = "springBatchFormat";
const FORMAT: &str = "lengthHeader4";
const SIZE_HEADER: &str = "amqp_batchSize";
const PREFIX: usize = size_of::<i32>();

/// Each unpacked part gets its own copy of the properties, so a small batch of empty parts could fill the memory.
const UNPACKED_PROPERTIES_LIMIT: usize = 100 << 20;

/// Joins messages into one. A single message is returned as it is.
///
/// The batch takes the id and timestamp of the first message. Any other property that differs between the messages
/// would be lost, and is an error. Compress the batch, not its parts.
pub fn pack(mut messages: Vec<Message>) -> Result<Message, ConversionError> {
    let refuse = |why: &str| ConversionError::new(why).within("cannot pack a batch");
    if messages.len() <= 1 {
        return messages.pop().ok_or_else(|| refuse("there are no messages"));
    }
    let shared = messages[0].properties.clone();
    if is_batch(&messages[0]) || content_type::compression(&shared).is_some() {
        return Err(refuse("its parts cannot be batches or compressed"));
    }
    let count = messages.len();
    check_count(count, &shared).map_err(|why| why.within("cannot pack a batch"))?;

    let mut body = Vec::with_capacity(messages.iter().map(|part| PREFIX + part.body.len()).sum());
    for (index, mut part) in messages.into_iter().enumerate() {
        part.properties.message_id.clone_from(&shared.message_id);
        part.properties.timestamp = shared.timestamp;
        if part.properties != shared {
            return Err(refuse(&format!(
                "the properties or headers of message {index} differ from those of message 0"
            )));
        }
        let length = i32::try_from(part.body.len()).map_err(|_| refuse("a part is 2 GiB or more"))?;
        body.extend_from_slice(&length.to_be_bytes());
        body.extend_from_slice(&part.body);
    }
    // `check_count` keeps the count far below `i32::MAX`.
    let batch = Message::new(body).with_properties(shared);
    Ok(batch.with_header(FORMAT_HEADER, FORMAT).with_header(SIZE_HEADER, count as i32))
}

/// Whether the message is marked as a batch.
pub fn is_batch(message: &Message) -> bool {
    message.properties.headers.get(FORMAT_HEADER).and_then(Value::as_bytes) == Some(FORMAT.as_bytes())
}

/// Splits a batch into its parts, which share its buffer. A message that is not a batch is its own only part.
///
/// The parts of a batch with the id `ID` get the ids `ID#0`, `ID#1` and so on, the same at each delivery, so that a
/// check for duplicates takes none for another's repeat. Those of a batch with no id have none.
///
/// A batch is refused if it is malformed, or if the parts' copies of its properties would take over 100 MiB.
pub fn unpack(message: &Message) -> Result<Vec<Message>, ConversionError> {
    if !is_batch(message) {
        return Ok(vec![message.clone()]);
    }
    let mut shared = message.properties.clone();
    shared.headers.remove(FORMAT_HEADER);
    shared.headers.remove(SIZE_HEADER);
    let id_stem = shared.message_id.take().map(shorten_id);
    let parts = locate_parts(&message.body, &shared).map_err(|why| why.within("cannot unpack a batch"))?;
    let part = |(index, range)| {
        let mut properties = shared.clone();
        properties.message_id = id_stem.as_ref().map(|stem| format!("{stem}#{index}"));
        Message { body: message.body.slice(range), properties }
    };
    Ok(parts.into_iter().enumerate().map(part).collect())
}

/// Leaves room for a part's number in the 255 bytes that an id may have. A checksum stands for what is cut off.
fn shorten_id(id: String) -> String {
    const LONGEST_STEM: usize = 240;
    const CHECKSUM_DIGITS: usize = 8;
    if id.len() <= LONGEST_STEM {
        return id;
    }
    let mut checksum = flate2::Crc::new();
    checksum.update(id.as_bytes());
    let kept = &id[..id.floor_char_boundary(LONGEST_STEM - CHECKSUM_DIGITS)];
    format!("{kept}{:0CHECKSUM_DIGITS$x}", checksum.sum())
}

fn locate_parts(body: &[u8], shared: &MessageProperties) -> Result<Vec<Range<usize>>, ConversionError> {
    if let Some(compression) = content_type::compression(shared) {
        return Err(ConversionError::new(format_args!("it is still compressed with {compression}")));
    }
    let most = most_parts(shared);
    let mut parts = Vec::new();
    let mut rest = body;
    // An empty body has no first part, and fails below: it must not vanish as a batch of nothing.
    while parts.len() <= most && (parts.is_empty() || !rest.is_empty()) {
        let (part, after) = rest
            .split_first_chunk::<PREFIX>()
            .and_then(|(length, after)| after.split_at_checked(u32::from_be_bytes(*length) as usize))
            .ok_or_else(|| ConversionError::new(format_args!("part {} runs past the end of the body", parts.len())))?;
        let end = body.len() - after.len();
        parts.push(end - part.len()..end);
        rest = after;
    }
    check_count(parts.len(), shared)?;
    Ok(parts)
}

fn check_count(count: usize, shared: &MessageProperties) -> Result<(), ConversionError> {
    let most = most_parts(shared);
    if count > most {
        return Err(ConversionError::new(format_args!(
            "it has more than {most} parts, the limit with these properties"
        )));
    }
    Ok(())
}

fn most_parts(shared: &MessageProperties) -> usize {
    // Nine text properties of up to 255 bytes each, most of them unset or short.
    const TEXT_PROPERTIES: usize = 512;
    UNPACKED_PROPERTIES_LIMIT / (size_of::<Message>() + TEXT_PROPERTIES + table_footprint(&shared.headers))
}

/// About how much memory a copy of the table takes.
fn table_footprint(table: &Table) -> usize {
    // A B-tree allocates room for eleven entries at a time.
    let slots = table.len().next_multiple_of(11) * size_of::<(String, Value)>();
    slots + table.iter().map(|(name, value)| name.len() + value_footprint(value)).sum::<usize>()
}

fn value_footprint(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(|item| size_of::<Value>() + value_footprint(item)).sum(),
        Value::Table(table) => table_footprint(table),
        other => other.as_bytes().map_or(0, <[u8]>::len),
    }
}
