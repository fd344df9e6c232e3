//! Turns nested values into keys such as `a.b[0]`.

use crate::config::ConfigError;

/// Keys and values. A lone value has the empty key, and a later pair overrides an earlier one.
pub(super) type Pairs = Vec<(String, String)>;

const DEEPEST: usize = 32;
const MOST_BYTES: usize = 32 << 20;

/// Counts the bytes that flattening copies, since long keys and YAML aliases multiply the size of a file.
#[derive(Default)]
pub(super) struct Flattener {
    copied: usize,
}

impl Flattener {
    pub(super) fn value(text: impl Into<String>) -> Pairs {
        vec![(String::new(), text.into())]
    }

    pub(super) fn deeper(depth: usize) -> Result<usize, ConfigError> {
        if depth < DEEPEST {
            Ok(depth + 1)
        } else {
            Err(ConfigError::new(format!("values nest more than {DEEPEST} deep")))
        }
    }

    /// A copy of `pairs` with `name` before each key.
    pub(super) fn below(&mut self, name: &str, pairs: &[(String, String)]) -> Result<Pairs, ConfigError> {
        let copy = |(key, value): &(String, String)| {
            self.copied += size_of::<(String, String)>() + name.len() + key.len() + value.len();
            if self.copied > MOST_BYTES {
                return Err(ConfigError::new("the keys and aliases of the file expand to more than 32 MiB"));
            }
            let dot = if name.is_empty() || key.is_empty() || key.starts_with('[') { "" } else { "." };
            Ok((format!("{name}{dot}{key}"), value.clone()))
        };
        pairs.iter().map(copy).collect()
    }

    /// The items under their indices. A list of plain values is also one comma-separated value.
    pub(super) fn list(&mut self, items: &[Pairs]) -> Result<Pairs, ConfigError> {
        let plain = items.iter().map(|item| match item.as_slice() {
            [(key, value)] if key.is_empty() => Some(value.as_str()),
            _ => None,
        });
        let mut pairs = plain.collect::<Option<Vec<_>>>().map(|plain| Self::value(plain.join(","))).unwrap_or_default();
        for (index, item) in items.iter().enumerate() {
            pairs.extend(self.below(&format!("[{index}]"), item)?);
        }
        Ok(pairs)
    }
}
