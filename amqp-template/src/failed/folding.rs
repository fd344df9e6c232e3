//! Headers cannot be split over frames, and the broker may deliver more of them than it accepts. A copy of such a
//! message carries its headers at the start of its body.

use amqp_core::{
    Message, Value,
    wire::{decode_table, encode_table},
};

const FOLDED: &str = "x-headers-in-body";
/// Headers up to this size stay readable on the outside too, as long as they fit the smallest frame together.
const SMALL_HEADER: usize = 512;
const SMALL_HEADERS: usize = 2048;

/// Moves the headers into the body.
pub(super) fn fold_headers(message: &mut Message) -> Result<(), String> {
    let entries = encode_table(&message.properties.headers)?;
    let size = u32::try_from(entries.len()).map_err(|_| "the headers are over 4 GiB")?;
    message.body = [&size.to_be_bytes(), &entries[..], &message.body].concat().into();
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
pub(super) fn unfold_headers(message: &mut Message) {
    if !message.properties.headers.contains_key(FOLDED) {
        return;
    }
    let Some((size, rest)) = message.body.split_first_chunk() else { return };
    let Some((entries, body)) = rest.split_at_checked(u32::from_be_bytes(*size) as usize) else { return };
    let Some(headers) = decode_table(entries) else { return };
    message.body = message.body.slice_ref(body);
    message.properties.headers.remove(FOLDED);
    message.properties.headers.extend(headers);
}
