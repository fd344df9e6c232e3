//! Short strings are bytes on the wire and `String`s here. Each byte that is not UTF-8 stands as one character of
//! the last private-use block, so a binary correlation id goes back out exactly as it came in.

use std::borrow::Cow;

const FIRST_ESCAPE: u32 = 0x10_FF00;
/// The first byte of every escape in UTF-8.
const ESCAPE_LEAD: u8 = 0xF4;

fn escaped_byte(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(FIRST_ESCAPE)?).ok()
}

fn push_escapes(text: &mut String, bytes: &[u8]) {
    text.extend(bytes.iter().filter_map(|&byte| char::from_u32(FIRST_ESCAPE + u32::from(byte))));
}

pub(super) fn escape(bytes: &[u8]) -> String {
    if let Ok(text) = str::from_utf8(bytes)
        && !bytes.contains(&ESCAPE_LEAD)
    {
        return text.to_owned();
    }
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match escaped_byte(character) {
                Some(_) => push_escapes(&mut text, character.encode_utf8(&mut [0; 4]).as_bytes()),
                None => text.push(character),
            }
        }
        push_escapes(&mut text, chunk.invalid());
    }
    text
}

pub(super) fn unescape(text: &str) -> Cow<'_, [u8]> {
    if !text.as_bytes().contains(&ESCAPE_LEAD) {
        return text.as_bytes().into();
    }
    let mut bytes = Vec::new();
    for character in text.chars() {
        match escaped_byte(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    bytes.into()
}
