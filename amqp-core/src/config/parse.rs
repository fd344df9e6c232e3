//! Reads the text that may stand for a listener option in code, such as `"2-8"` or a filled placeholder.

use std::time::Duration;

use super::{ConfigError, values};

/// Reads a concurrency as Spring writes it: `"4"`, or a range such as `"2-8"`, which means up to 8.
///
/// # Errors
/// If the text is neither, or the upper bound is zero or below the lower one.
pub fn concurrency(text: &str) -> Result<u16, ConfigError> {
    let (low, high) = text.split_once('-').unwrap_or((text, text));
    match (count(low), count(high)) {
        (Ok(low), Ok(high)) if high >= low.max(1) => Ok(high),
        _ => Err(values::expected("a concurrency from 1 to 65535, such as `4` or `2-8`", text)),
    }
}

/// Reads a number of messages.
///
/// # Errors
/// If the text is no whole number from 0 to 65535.
pub fn count(text: &str) -> Result<u16, ConfigError> {
    values::integer(text)
}

/// Reads `true`, `yes`, `on` or `1`, or their opposites, in any letter case.
///
/// # Errors
/// If the text is none of these.
pub fn flag(text: &str) -> Result<bool, ConfigError> {
    values::boolean(text)
}

/// Reads a duration with a unit, or a bare number of milliseconds.
///
/// # Errors
/// If the text is neither.
pub fn duration(text: &str) -> Result<Duration, ConfigError> {
    values::millis(text)
}
