//! Reads Spring's dialect of `.properties`: Java's format, with `#---` between documents and `key[0]` for lists.

use std::collections::BTreeMap;

use super::flat::Pairs;
use super::syntax_error;
use crate::config::ConfigError;

pub(super) fn parse(text: &str) -> Result<Vec<Pairs>, ConfigError> {
    let text = text.replace("\r\n", "\n");
    let mut lines = text.split(['\n', '\r']).map(str::trim_start).zip(1..);
    let (mut documents, mut pairs) = (Vec::new(), Pairs::new());
    while let Some((line, number)) = lines.next() {
        if matches!(line.trim_end(), "#---" | "!---") {
            documents.push(with_joined_lists(std::mem::take(&mut pairs)));
        } else if !line.is_empty() && !line.starts_with(['#', '!']) {
            let (mut whole, mut last) = (line.to_owned(), line);
            while ends_in_escape(last) {
                whole.pop();
                last = lines.next().map_or("", |(line, _)| line);
                whole += last;
            }
            pairs.push(pair(&whole).ok_or_else(|| syntax_error(number, "expected four hex digits after `\\u`"))?);
        }
    }
    documents.push(with_joined_lists(pairs));
    Ok(documents)
}

fn ends_in_escape(text: &str) -> bool {
    text.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1
}

fn pair(line: &str) -> Option<(String, String)> {
    let mut ends = line.match_indices(|c: char| c == '=' || c == ':' || c.is_whitespace()).map(|(at, _)| at);
    let (key, rest) = line.split_at(ends.find(|at| !ends_in_escape(&line[..*at])).unwrap_or(line.len()));
    let rest = rest.trim_start();
    let value = rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start();
    // Spaces at the end of a line cannot be seen, so they count only if escaped.
    let value = if ends_in_escape(value.trim_end()) { value } else { value.trim_end() };
    Some((unescape(key)?, unescape(value)?))
}

/// Works in UTF-16, because Java escapes an emoji as two `\uXXXX`.
fn unescape(text: &str) -> Option<String> {
    let (mut units, mut chars) = (Vec::new(), text.chars());
    while let Some(c) = chars.next() {
        let c = match (c == '\\').then(|| chars.next()).flatten() {
            Some('u') => {
                let digits: String = chars.by_ref().take(4).collect();
                units.push(u16::from_str_radix(&digits, 16).ok().filter(|_| digits.len() == 4)?);
                continue;
            }
            Some('t') => '\t',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('f') => '\x0c',
            escaped => escaped.unwrap_or(c),
        };
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
    }
    Some(String::from_utf16_lossy(&units))
}

/// Adds `key=a,b` for `key[0]=a` and `key[1]=b`.
fn with_joined_lists(mut pairs: Pairs) -> Pairs {
    let mut lists = BTreeMap::<&str, BTreeMap<usize, &str>>::new();
    for (key, value) in &pairs {
        if let Some((name, index)) = key.strip_suffix(']').and_then(|key| key.rsplit_once('['))
            && let Ok(index) = index.parse()
        {
            lists.entry(name).or_default().insert(index, value);
        }
    }
    let join =
        |(name, items): (&str, BTreeMap<_, &str>)| (name.to_owned(), Vec::from_iter(items.into_values()).join(","));
    let joined: Pairs = lists.into_iter().map(join).collect();
    pairs.extend(joined);
    pairs
}
