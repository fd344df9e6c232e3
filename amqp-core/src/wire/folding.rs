//! Headers cannot be split over frames, and the broker may deliver more of them than it accepts. A copy of such a
//! message carries its headers at the start of its body.

use super::{decode::read_table, reader::Reader, write_table};
use crate::{Message, Value};

const FOLDED: &str = "x-headers-in-body";
/// Headers up to this size stay readable on the outside too, as long as they fit the smallest frame together.
const SMALL_HEADER: usize = 512;
const SMALL_HEADERS: usize = 2048;

/// Moves the headers into the body.
pub fn fold_headers(message: &mut Message) -> Result<(), String> {
    let mut body = Vec::new();
    write_table(&mut body, &message.properties.headers, 0)?;
    body.extend_from_slice(&message.body);
    message.body = body.into();
    let mut room = SMALL_HEADERS;
    message.properties.headers.retain(|name, value| {
        let size = value.as_str().map_or(usize::MAX, |text| name.len() + text.len() + 6);
        let stays = size <= SMALL_HEADER.min(room);
        room -= if stays { size } else { 0 };
        stays
    });
    message.properties.headers.insert(FOLDED, Value::Bool(true));
    Ok(())
}

/// Undoes [`fold_headers`], and leaves any other message alone.
pub fn unfold_headers(message: &mut Message) {
    if !message.properties.headers.contains_key(FOLDED) {
        return;
    }
    let mut reader = Reader(&message.body);
    let Some(headers) = reader.long().and_then(|table| read_table(table, 0)) else { return };
    message.body = message.body.slice_ref(reader.0);
    message.properties.headers.remove(FOLDED);
    message.properties.headers.extend(headers);
}
