//! The entries below one prefix, read key by key. What nobody asked for is a misspelling or the application's own.

use std::collections::{BTreeMap, BTreeSet};

use super::ConfigError;
use super::placeholders::Scope;
use super::properties::{Entry, relaxed};

/// The most typing slips that still count as a misspelling.
const MOST_SLIPS: usize = 2;
/// Longer keys resemble none of ours, and comparing them would be slow.
const LONGEST_COMPARED: usize = 80;

pub(super) struct Section<'a> {
    prefix: String,
    scope: Scope<'a>,
    /// By the relaxed key without the prefix.
    entries: BTreeMap<String, &'a Entry>,
    /// The keys that were asked for, as the manual spells them.
    known: BTreeSet<String>,
}

impl<'a> Section<'a> {
    pub(super) fn new(prefix: &str, scope: Scope<'a>, entries: impl Iterator<Item = &'a Entry>) -> Self {
        let start = relaxed(prefix);
        // A list is read from its joined entry, not item by item.
        let entries = entries.filter(|entry| !entry.key.ends_with(']')).filter_map(|entry| {
            let rest = words_after(&start, entry)?;
            Some((relaxed(rest), entry))
        });
        Self { prefix: prefix.to_owned(), scope, entries: entries.collect(), known: BTreeSet::new() }
    }

    pub(super) fn entry(&mut self, key: &str) -> Option<&'a Entry> {
        self.known.insert(key.to_owned());
        self.entries.get(&relaxed(key)).copied()
    }

    /// The value exactly as written, for keys where a space or an empty value has a meaning.
    pub(super) fn verbatim(&mut self, key: &str) -> Result<Option<String>, ConfigError> {
        self.entry(key).map(|entry| self.scope.value_of(entry)).transpose()
    }

    /// Hands the trimmed value to `read`. A blank value counts as not set.
    pub(super) fn get<T>(
        &mut self,
        key: &str,
        read: impl FnOnce(&str) -> Result<T, ConfigError>,
    ) -> Result<Option<T>, ConfigError> {
        let Some(entry) = self.entry(key) else { return Ok(None) };
        let value = self.scope.value_of(entry)?;
        let value = Some(value.trim()).filter(|value| !value.is_empty());
        let is_quoted = value.is_some_and(|value| value.starts_with(['"', '\'']));
        value.map(read).transpose().map_err(|error| {
            entry.blame(if is_quoted {
                error.with_hint("the quotes are part of the value: remove them")
            } else {
                error
            })
        })
    }

    /// Overwrites `field` if the key is set.
    pub(super) fn set<T>(
        &mut self,
        field: &mut impl From<T>,
        key: &str,
        read: impl FnOnce(&str) -> Result<T, ConfigError>,
    ) -> Result<(), ConfigError> {
        if let Some(value) = self.get(key, read)? {
            *field = value.into();
        }
        Ok(())
    }

    /// Overwrites `field` if the key is there, even with an empty value.
    pub(super) fn set_verbatim(&mut self, field: &mut String, key: &str) -> Result<(), ConfigError> {
        if let Some(value) = self.verbatim(key)? {
            *field = value;
        }
        Ok(())
    }

    /// Takes note of keys that are allowed and change nothing.
    pub(super) fn accept(&mut self, group: &str, keys: &[&str]) {
        self.known.extend(keys.iter().map(|key| format!("{group}{key}")));
    }

    /// Whether any key starts with `group`.
    pub(super) fn has_group(&self, group: &str) -> bool {
        let start = relaxed(group);
        self.entries.range(start.clone()..).next().is_some_and(|(key, _)| key.starts_with(&start))
    }

    /// The entries that nobody asked for, each with its relaxed key. An empty group, such as `ssl:`, is not one.
    pub(super) fn unknown(&self) -> impl Iterator<Item = (&str, &'a Entry)> {
        let known: BTreeSet<_> = self.known.iter().map(|key| relaxed(key)).collect();
        let has_value = |entry: &Entry| !entry.value.is_empty() || entry.key.contains([':', '=']);
        let unknown = self.entries.iter().filter(move |(key, entry)| !known.contains(*key) && has_value(entry));
        unknown.map(|(key, entry)| (key.as_str(), *entry))
    }

    /// Whether `key` is a slip or two away from a known one.
    pub(super) fn is_misspelling(&self, key: &str) -> bool {
        let slips = if key.len() <= 5 { 1 } else { MOST_SLIPS };
        self.known.iter().any(|known| is_within(slips, key, &relaxed(known)))
    }

    /// Whether the entry has a value where keys belong, which is how YAML reads `host:name` without its space.
    pub(super) fn is_malformed(&self, key: &str, entry: &Entry) -> bool {
        let is_group_of = |known: &String| known.match_indices('.').any(|(end, _)| relaxed(&known[..end]) == key);
        key.is_empty() || entry.key.contains([':', '=']) || self.known.iter().any(is_group_of)
    }

    /// The error for an unknown key, which names the nearest known one.
    pub(super) fn refuse(&self, key: &str, entry: &Entry) -> ConfigError {
        if self.is_malformed(key, entry) {
            return entry.blame(ConfigError::new("expected a setting and its value; in YAML a space follows the `:`"));
        }
        let key: String = key.chars().take(LONGEST_COMPARED).collect();
        let nearest = self.known.iter().min_by_key(|known| {
            let known = relaxed(known);
            let slips = strsim::osa_distance(&key, &known);
            // A right key in the wrong group is nearer than a short key that shares a few letters.
            (slips > MOST_SLIPS, slips > MOST_SLIPS && !known.ends_with(&key), slips)
        });
        entry.blame(self.suggest(nearest.map_or("", String::as_str), entry))
    }

    /// Refuses a known key below a misspelt prefix, such as `spring.rabitmq.host`.
    pub(super) fn refuse_near_prefix(&self, entry: &Entry) -> Result<(), ConfigError> {
        let start = relaxed(&self.prefix);
        for (end, _) in entry.key.match_indices(separator(entry)).take(2) {
            let head = relaxed(&entry.key[..end]);
            // `spring.rabbitmq2` is an application's second broker.
            if head.trim_end_matches(char::is_numeric) != start && is_within(MOST_SLIPS, &head, &start) {
                let rest = relaxed(&entry.key[end..]);
                if let Some(known) = self.known.iter().find(|known| relaxed(known) == rest) {
                    return Err(entry.blame(self.suggest(known, entry)));
                }
            }
        }
        Ok(())
    }

    pub(super) fn suggest(&self, key: &str, entry: &Entry) -> ConfigError {
        let key = format!("{}.{key}", self.prefix);
        let key = if entry.file.is_some() { key } else { key.to_uppercase().replace(['.', '-'], "_") };
        ConfigError::new(format!("unknown key; the nearest is `{key}`"))
    }
}

fn is_within(slips: usize, a: &str, b: &str) -> bool {
    a.len().abs_diff(b.len()) <= slips && strsim::osa_distance(a, b) <= slips
}

/// What divides the levels of a key: a dot in a file, an underscore in a variable.
pub(super) fn separator(entry: &Entry) -> char {
    if entry.file.is_some() || entry.key.contains('.') { '.' } else { '_' }
}

/// The rest of the entry's key, if its first levels spell the relaxed `prefix`.
pub(super) fn words_after<'a>(prefix: &str, entry: &'a Entry) -> Option<&'a str> {
    let (mut wanted, mut rest) = (prefix, entry.key.as_str());
    while !wanted.is_empty() {
        if rest.is_empty() {
            return None;
        }
        let (word, after) = rest.split_once(separator(entry)).unwrap_or((rest, ""));
        (wanted, rest) = (wanted.strip_prefix(&relaxed(word))?, after);
    }
    Some(rest)
}
