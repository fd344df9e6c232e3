//! Reads configuration files into flat entries.

mod flat;
mod java_properties;
mod profiles;
mod toml;
mod yaml;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::ConfigError;
use super::properties::{Entries, Entry};
use flat::Pairs;
pub(super) use profiles::read_with_profiles;

const MOST_BYTES: u64 = 1 << 20;

/// Splits a text into documents, and flattens each.
type Parse = fn(&str) -> Result<Vec<Pairs>, ConfigError>;

const FORMATS: [(&str, Parse); 4] =
    [("yml", yaml::parse), ("yaml", yaml::parse), ("toml", toml::parse), ("properties", java_properties::parse)];

fn read_documents(path: &Path) -> Result<Vec<Entries>, ConfigError> {
    let file = Arc::<Path>::from(path);
    let into_entries = |pairs: Pairs| {
        let mut entries = Entries::default();
        entries.extend(pairs.into_iter().map(|(key, value)| Entry::new(key, value, Some(file.clone()))));
        entries
    };
    Ok(parse(path).map_err(|error| error.in_file(path))?.into_iter().map(into_entries).collect())
}

fn parse(path: &Path) -> Result<Vec<Pairs>, ConfigError> {
    let extension = path.extension().unwrap_or_default();
    let Some((_, parse)) = FORMATS.iter().find(|(name, _)| extension.eq_ignore_ascii_case(name)) else {
        return Err(ConfigError::new("expected a name that ends in .yml, .yaml, .toml or .properties"));
    };
    let mut bytes = Vec::new();
    let size = File::open(path)
        .and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| ConfigError::new(format!("cannot read the file: {error}")))?;
    if size as u64 > MOST_BYTES {
        return Err(ConfigError::new("the file is larger than 1 MiB"));
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    if text.contains('\0') {
        return Err(ConfigError::new("the file contains NUL bytes; save it as UTF-8"));
    }
    parse(&text).map_err(|error| match pasted_from_a_page(&text) {
        Some(hint) => error.with_hint(&hint),
        None => error,
    })
}

/// Causes of a syntax error that a parser's message does not reveal.
fn pasted_from_a_page(text: &str) -> Option<String> {
    text.lines().zip(1..).find_map(|(line, number)| {
        if line.starts_with("```") {
            return Some(format!("line {number} is a Markdown code fence"));
        }
        line.contains('\u{a0}').then(|| format!("line {number} has a no-break space"))
    })
}

/// Names the line and does not quote it, because it may hold a password.
fn syntax_error(line: usize, problem: &str) -> ConfigError {
    ConfigError::new(format!("line {line}: {problem}"))
}
