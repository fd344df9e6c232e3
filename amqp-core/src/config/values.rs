//! Reads single values from text.

use super::ConfigError;

/// Only for settings that are never secret, because it quotes what was found.
pub(super) fn expected(what: &str, found: &str) -> ConfigError {
    ConfigError::new(format!("expected {what}, found {found:?}"))
}

pub(super) fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, ConfigError> {
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
    chosen.map(|(_, value)| *value).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        expected(&format!("one of {}", names.join(", ")), text)
    })
}

pub(super) fn integer<T: TryFrom<u64>>(text: &str) -> Result<T, ConfigError> {
    let number = text.trim().parse::<u64>().ok().and_then(|number| T::try_from(number).ok());
    number.ok_or_else(|| {
        let largest = u64::MAX >> (64 - 8 * size_of::<T>());
        expected(&format!("a whole number from 0 to {largest}"), text)
    })
}
