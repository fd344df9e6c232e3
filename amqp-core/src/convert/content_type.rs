//! Reads the `content_type` and `content_encoding` properties.

use crate::message::MessageProperties;

pub(crate) const JSON: &str = "application/json";
pub(crate) const TEXT: &str = "text/plain";
pub(crate) const BYTES: &str = "application/octet-stream";
pub(crate) const UTF_8: &str = "UTF-8";
pub(super) const JAVA_OBJECT: &str = "application/x-java-serialized-object";

/// The type without its parameters: `text/plain` for `text/plain; charset=GBK`.
pub(super) fn essence(content_type: &str) -> &str {
    content_type.split_once(';').map_or(content_type, |(essence, _)| essence).trim()
}

/// True for `application/json`, `application/problem+json`, `text/x-json` and the like.
pub(super) fn is_json(essence: &str) -> bool {
    essence == JSON || essence.rsplit(['/', '+', '-']).next().is_some_and(|last| last.eq_ignore_ascii_case("json"))
}

/// True for the types that say nothing of the format, under which other clients send JSON.
pub(super) fn is_generic(essence: &str) -> bool {
    ["", TEXT, BYTES].iter().any(|generic| generic.eq_ignore_ascii_case(essence))
}

/// The parts of a content encoding, which Spring writes as `gzip, UTF-8` and once wrote as `gzip:UTF-8`.
pub(super) fn encodings(properties: &MessageProperties) -> impl Iterator<Item = &str> {
    let list = properties.content_encoding.as_deref().unwrap_or_default();
    list.split([',', ':']).map(str::trim).filter(|part| !part.is_empty())
}

/// The compression that the content encoding names, whether or not this crate can undo it.
pub(super) fn compression(properties: &MessageProperties) -> Option<&str> {
    encodings(properties).find(|part| is_one_of(part, &["gzip", "x-gzip", "deflate", "zip", "br", "zstd", "lz4"]))
}

/// The charset parameter of the content type or, as Spring sends it, the content encoding.
pub(super) fn charset(properties: &MessageProperties) -> Option<&str> {
    let parameters = properties.content_type.as_deref().unwrap_or_default().split(';').skip(1);
    parameters
        .filter_map(|parameter| parameter.split_once('='))
        .find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))
        .map(|(_, charset)| charset.trim().trim_matches(['"', '\'']))
        .or_else(|| encodings(properties).find(|part| !is_one_of(part, &["identity", "binary", "7bit", "8bit"])))
}

pub(super) fn is_one_of(word: &str, words: &[&str]) -> bool {
    words.iter().any(|known| known.eq_ignore_ascii_case(word))
}
