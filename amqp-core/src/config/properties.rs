//! Flat keys and values from code, the environment and files, found under any spelling.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::ConfigError;

/// Drops what differs between `virtual-host`, `virtualHost` and `VIRTUAL_HOST`, and between `a.b` and `A_B`.
pub(super) fn relaxed(key: &str) -> String {
    key.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// One key and its value, as written.
#[derive(Clone)]
pub(super) struct Entry {
    pub(super) key: String,
    pub(super) value: String,
    pub(super) file: Option<Arc<Path>>,
}

impl Entry {
    pub(super) fn new(key: impl Into<String>, value: impl Into<String>, file: Option<Arc<Path>>) -> Self {
        Self { key: key.into(), value: value.into(), file }
    }

    /// Makes `error` point at this entry.
    pub(super) fn blame(&self, error: ConfigError) -> ConfigError {
        // After a forgotten space, as in YAML's `{password:secret}`, the value is part of the key.
        let key = self.key.split([':', '=']).next().unwrap_or_default();
        error.at(key, self.file.as_deref())
    }
}

/// The entries of one source. A later one overrides an earlier one.
#[derive(Clone, Default)]
pub(super) struct Entries {
    in_order: Vec<Entry>,
    by_dotted_key: HashMap<String, usize>,
}

impl Entries {
    pub(super) fn insert(&mut self, entry: Entry) {
        self.by_dotted_key.insert(dotted(&entry.key), self.in_order.len());
        self.in_order.push(entry);
    }

    pub(super) fn get(&self, key: &str) -> Option<&Entry> {
        self.by_dotted_key.get(&dotted(key)).map(|&index| &self.in_order[index])
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.in_order.iter()
    }
}

impl Extend<Entry> for Entries {
    fn extend<I: IntoIterator<Item = Entry>>(&mut self, entries: I) {
        entries.into_iter().for_each(|entry| self.insert(entry));
    }
}

/// Keeps the dots, so that `a.bc` and `ab.c` stay two keys.
fn dotted(key: &str) -> String {
    key.split('.').map(relaxed).collect::<Vec<_>>().join(".")
}

/// Environment variables. `app.queue-name` finds `APP_QUEUE_NAME` and `APP_QUEUENAME`.
#[derive(Clone, Default)]
pub(super) struct Variables {
    by_name: Vec<Entry>,
    by_relaxed_name: HashMap<String, usize>,
}

impl Variables {
    pub(super) fn new(variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
        let mut by_name: Vec<_> = variables.into_iter().map(|(name, value)| Entry::new(name, value, None)).collect();
        by_name.sort_by(|a, b| a.key.cmp(&b.key));
        let names = by_name.iter().enumerate().map(|(index, entry)| (relaxed(&entry.key), index));
        Self { by_relaxed_name: names.filter(|(name, _)| !name.is_empty()).collect(), by_name }
    }

    pub(super) fn of_process() -> Self {
        let variables = std::env::vars_os();
        Self::new(variables.map(|(name, value)| (name.display().to_string(), value.display().to_string())))
    }

    pub(super) fn get(&self, key: &str) -> Option<&Entry> {
        let exact = self.by_name.binary_search_by(|entry| entry.key.as_str().cmp(key)).ok();
        exact.or_else(|| self.by_relaxed_name.get(&relaxed(key)).copied()).map(|index| &self.by_name[index])
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.by_name.iter()
    }
}

/// All that a placeholder can refer to.
#[derive(Clone, Default)]
pub(super) struct Properties {
    pub(super) code: Entries,
    /// `None` stands for the environment of the process, read when it is needed.
    pub(super) variables: Option<Arc<Variables>>,
    pub(super) files: Arc<Entries>,
}

// Any value may be a secret.
impl fmt::Debug for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Properties").finish_non_exhaustive()
    }
}
