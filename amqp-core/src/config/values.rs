//! Reads single values from text.

use std::time::Duration;

use super::ConfigError;

/// Quotes what was found, unless it looks like a URL or a neighbouring line, either of which may hold a password.
pub(super) fn expected(what: &str, found: &str) -> ConfigError {
    if found.len() > 40 || found.contains([':', '=', '@']) {
        return ConfigError::new(format!("expected {what}"));
    }
    ConfigError::new(format!("expected {what}, found {found:?}"))
}

pub(super) fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, ConfigError> {
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
    chosen.map(|(_, value)| *value).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        expected(&format!("one of {}", names.join(", ")), text)
    })
}

pub(super) fn string(text: &str) -> Result<String, ConfigError> {
    Ok(text.to_owned())
}

pub(super) fn boolean(text: &str) -> Result<bool, ConfigError> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(expected("true or false", text)),
    }
}

pub(super) fn integer<T: TryFrom<u64>>(text: &str) -> Result<T, ConfigError> {
    at_least(0, text)
}

pub(super) fn positive<T: TryFrom<u64>>(text: &str) -> Result<T, ConfigError> {
    at_least(1, text)
}

/// A limit for which zero means none.
pub(super) fn limit<T: TryFrom<u64> + Default + PartialEq>(text: &str) -> Result<Option<T>, ConfigError> {
    Ok(Some(integer(text)?).filter(|limit| *limit != T::default()))
}

fn at_least<T: TryFrom<u64>>(least: u64, text: &str) -> Result<T, ConfigError> {
    let number = text.trim().parse::<u64>().ok().filter(|number| *number >= least);
    number.and_then(|number| T::try_from(number).ok()).ok_or_else(|| {
        let largest = u64::MAX >> (64 - 8 * size_of::<T>());
        expected(&format!("a whole number from {least} to {largest}"), text)
    })
}

pub(super) fn multiplier(text: &str) -> Result<f32, ConfigError> {
    let factor = text.parse::<f32>().ok().filter(|factor| factor.is_finite() && *factor >= 1.0);
    factor.ok_or_else(|| expected("a number of at least 1, such as `2` or `1.5`", text))
}

pub(super) fn share(text: &str) -> Result<f32, ConfigError> {
    let share = text.parse::<f32>().ok().filter(|share| (0.0..=1.0).contains(share));
    share.ok_or_else(|| expected("a number from 0 to 1, such as `0.2`", text))
}

/// A duration with a unit. Spring's units ignore case, and its `PT1M30S` is `1m30s` behind a prefix.
pub(super) fn duration(text: &str) -> Result<Duration, ConfigError> {
    let lower = text.to_lowercase();
    humantime::parse_duration(lower.strip_prefix("pt").unwrap_or(&lower))
        .map_err(|_| expected("a duration with a unit, such as `500ms`, `5s` or `2m`", text))
}

/// A duration in which a bare number counts milliseconds.
pub(super) fn millis(text: &str) -> Result<Duration, ConfigError> {
    text.parse().map(Duration::from_millis).or_else(|_| duration(text))
}

/// A duration in which a bare number counts seconds.
pub(super) fn seconds(text: &str) -> Result<Duration, ConfigError> {
    text.parse().map(Duration::from_secs).or_else(|_| duration(text))
}

/// The items of a comma-separated list.
pub(super) fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}
