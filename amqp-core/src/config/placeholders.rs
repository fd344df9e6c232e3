//! Expands `${key:default}`.

use std::sync::Arc;

use super::properties::{Entries, Entry, Variables, relaxed};
use super::{ConfigError, RabbitConfig};

const DEEPEST: usize = 16;
/// Bounds the text that one expansion reads, since a few keys that each repeat the next grow exponentially.
const MOST_BYTES: usize = 1 << 20;

impl RabbitConfig {
    /// Expands each `${key}` and `${key:default}` in `text`. Write `\${` for a literal `${`.
    ///
    /// A key is looked up among those set with [`property`](Self::property), then in the environment, then in the
    /// loaded file, in kebab, camel or snake case.
    ///
    /// ```
    /// # use amqp_core::RabbitConfig;
    /// let config = RabbitConfig::default().property("shop.region", "eu");
    /// assert_eq!(config.resolve("${shop.queue:orders}.${shop.region}")?, "orders.eu");
    /// # Ok::<(), amqp_core::ConfigError>(())
    /// ```
    ///
    /// # Errors
    /// If a key has neither a value nor a default, or the expansion passes 16 levels or 1 MiB.
    pub fn resolve(&self, text: &str) -> Result<String, ConfigError> {
        if !text.contains("${") {
            return Ok(text.to_owned());
        }
        let properties = &self.properties;
        let variables = properties.variables.clone().unwrap_or_else(|| Arc::new(Variables::of_process()));
        let scope = Scope { code: Some(&properties.code), variables: &variables, files: &properties.files };
        scope.expansion().text(text, 0)
    }
}

/// Where placeholders are looked up.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub(super) code: Option<&'a Entries>,
    pub(super) variables: &'a Variables,
    pub(super) files: &'a Entries,
}

impl<'a> Scope<'a> {
    /// The value of an entry. That of a variable is taken as it is: a generated secret may contain `${`.
    pub(super) fn value_of(self, entry: &'a Entry) -> Result<String, ConfigError> {
        if entry.file.is_some() { self.expansion().entry(entry, 0) } else { as_text(entry).map(str::to_owned) }
    }

    fn expansion(self) -> Expansion<'a> {
        Expansion { scope: self, open: Vec::new(), bytes_left: MOST_BYTES }
    }
}

struct Expansion<'a> {
    scope: Scope<'a>,
    /// The entries whose values are being expanded.
    open: Vec<&'a Entry>,
    bytes_left: usize,
}

impl<'a> Expansion<'a> {
    fn entry(&mut self, entry: &'a Entry, depth: usize) -> Result<String, ConfigError> {
        self.open.push(entry);
        let expanded = self.text(as_text(entry)?, depth);
        self.open.pop();
        expanded.map_err(|error| {
            // What looks like a placeholder inside a password may be a part of it, and must not be quoted.
            let is_one_placeholder = entry.value.starts_with("${") && entry.value.ends_with('}');
            if relaxed(&entry.key).ends_with("password") && !is_one_placeholder {
                return entry.blame(ConfigError::new("a placeholder has no value; write `\\${` for a literal `${`"));
            }
            entry.blame(error)
        })
    }

    fn text(&mut self, text: &str, depth: usize) -> Result<String, ConfigError> {
        if depth > DEEPEST {
            return Err(ConfigError::new(format!("placeholders nest more than {DEEPEST} deep")));
        }
        self.spend(text)?;
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('\\') {
                expanded.extend([before, "${"]);
                rest = after;
                continue;
            }
            // As in Spring, a placeholder that is never closed is plain text.
            let Some((inside, after)) = split_outside_braces(after, '}') else { break };
            expanded.extend([before, &self.placeholder(inside, depth + 1)?]);
            rest = after;
        }
        Ok(expanded + rest)
    }

    fn placeholder(&mut self, inside: &str, depth: usize) -> Result<String, ConfigError> {
        let (key, default) = split_outside_braces(inside, ':').map_or((inside, None), |(key, rest)| (key, Some(rest)));
        let key = self.text(key.trim(), depth)?;
        let in_code = self.scope.code.and_then(|code| code.get(&key));
        let in_files = self.scope.files.get(&key);
        // Skipping open entries lets `queue: ${QUEUE:orders}` mean the variable, not itself.
        let closed = |entry: &&Entry| !self.open.iter().any(|open| std::ptr::eq(*open, *entry));
        match (in_code.filter(closed), self.scope.variables.get(&key), in_files.filter(closed), default) {
            (Some(entry), ..) | (None, None, Some(entry), _) => self.entry(entry, depth),
            (None, Some(variable), ..) => self.spend(&variable.value).and(as_text(variable)).map(str::to_owned),
            (None, None, None, Some(default)) => self.text(default, depth),
            (None, None, None, None) if in_code.or(in_files).is_some() => {
                Err(ConfigError::new(format!("`${{{key}}}` refers to itself, and no variable of that name is set")))
            }
            (None, None, None, None) => {
                Err(ConfigError::new(format!("`${{{key}}}` has no value: set it, or write `${{{key}:default}}`")))
            }
        }
    }

    fn spend(&mut self, text: &str) -> Result<(), ConfigError> {
        let left = self.bytes_left.checked_sub(text.len());
        self.bytes_left = left.ok_or_else(|| ConfigError::new("placeholders expand to more than 1 MiB"))?;
        Ok(())
    }
}

/// Refuses a value that decoding has damaged. Comments and unused keys may be in any encoding.
fn as_text(entry: &Entry) -> Result<&str, ConfigError> {
    if entry.value.contains(char::REPLACEMENT_CHARACTER) {
        return Err(entry.blame(ConfigError::new("the value is not valid UTF-8; save it as UTF-8")));
    }
    Ok(&entry.value)
}

fn split_outside_braces(text: &str, separator: char) -> Option<(&str, &str)> {
    let mut depth = 0_usize;
    text.split_once(|c| {
        let found = c == separator && depth == 0;
        match c {
            '{' => depth += 1,
            '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        found
    })
}
