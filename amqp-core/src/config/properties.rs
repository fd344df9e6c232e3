//! Flat keys and values from code, the environment and a file, found under any spelling.

use std::collections::BTreeMap;
use std::fmt;

/// Drops what differs between `virtual-host`, `virtualHost` and `VIRTUAL_HOST`, and between `a.b` and `A_B`.
pub(super) fn relaxed(key: &str) -> String {
    key.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

#[derive(Clone, Default)]
pub(super) struct Properties {
    code: BTreeMap<String, String>,
}

impl Properties {
    pub(super) fn set(&mut self, key: String, value: String) {
        self.code.insert(relaxed(&key), value);
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.code.get(&relaxed(key)).map(String::as_str)
    }
}

// Any value may be a secret.
impl fmt::Debug for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Properties").finish_non_exhaustive()
    }
}
