//! The regular expressions of permissions and policies.

use fancy_regex::{BytesMode, Regex, RegexBuilder};

/// Far above any real pattern, and low enough to be compiled in a moment.
const MAX_LENGTH: usize = 64 << 10;
/// A match that needs more steps than this counts as none, so that no pattern can stall the broker.
const MAX_BACKTRACKING: usize = 100_000;

/// Matches much as RabbitMQ's PCRE does: on bytes, anywhere in the name, and with look-around.
pub(crate) enum Pattern {
    /// `.*`, which most users have and every publish would run.
    Everything,
    Regex(Box<Regex>),
}

impl Pattern {
    /// The error says what is wrong with `source`.
    pub(crate) fn new(source: &str) -> Result<Self, String> {
        if source == ".*" {
            return Ok(Self::Everything);
        }
        if source.len() > MAX_LENGTH {
            return Err(format!("it is longer than {MAX_LENGTH} bytes"));
        }
        let regex = RegexBuilder::new(&from_pcre(source))
            .bytes_mode(BytesMode::Ascii)
            .backtrack_limit(MAX_BACKTRACKING)
            .build();
        regex.map(|regex| Self::Regex(regex.into())).map_err(|error| error.to_string())
    }

    #[inline]
    pub(crate) fn matches(&self, name: &[u8]) -> bool {
        match self {
            Self::Everything => true,
            Self::Regex(regex) => regex.is_match(name).unwrap_or(false),
        }
    }
}

/// Escapes what is plain text to PCRE, and syntax or an error to the regex crates.
fn from_pcre(source: &str) -> String {
    let mut translated = String::new();
    let mut is_in_class = false;
    let mut rest = source;
    while let Some(first) = rest.chars().next() {
        let second = rest[first.len_utf8()..].chars().next();
        let (length, text) = match (first, second) {
            ('\\', Some('Q')) => {
                let quoted = rest[2..].split("\\E").next().unwrap_or_default();
                (rest.len().min(quoted.len() + 4), Some(fancy_regex::escape(quoted).into_owned()))
            }
            ('\\', Some(plain @ ('<' | '>'))) => (2, Some(plain.to_string())),
            // A hyphen after a class such as `\w` starts no range.
            ('\\', Some('w' | 'd' | 's')) if is_in_class && rest[2..].starts_with('-') => {
                (3, Some(format!("{}\\-", &rest[..2])))
            }
            ('\\', Some(escaped)) => (1 + escaped.len_utf8(), None),
            ('[', Some(':')) if is_in_class => (rest.find(":]").map_or(1, |end| end + 2), None),
            ('[' | '&' | '~', _) if is_in_class => (1, Some(format!("\\{first}"))),
            ('[' | ']', _) => {
                is_in_class = first == '[';
                (1, None)
            }
            _ => (first.len_utf8(), None),
        };
        translated.push_str(text.as_deref().unwrap_or(&rest[..length]));
        rest = &rest[length..];
    }
    translated
}

#[cfg(test)]
mod tests {
    use super::Pattern;

    #[test]
    fn takes_what_operators_write() {
        let cases = [
            (r"^(?!amq\.).*", "orders", "amq.gen-1"),
            (r"(?<!\.dlq)$", "orders", "orders.dlq"),
            (r"(?i)^ORDERS\b", "orders.eu", "ordersx"),
            (r"^\w+\-\d{2}\/[\w.-]+$", "a-12/b.c-d", "a-1/b"),
            (r"^[[:alpha:]_]+\z", "a_b", "a1"),
            ("^größe$", "größe", "grosse"),
            ("^{client_id}$", "{client_id}", "x"),
        ];
        for (source, matching, other) in cases {
            let pattern = Pattern::new(source).unwrap();
            assert!(pattern.matches(matching.as_bytes()) && !pattern.matches(other.as_bytes()), "{source}");
        }
    }

    #[test]
    fn gives_up_on_a_match_that_would_never_end() {
        let pattern = Pattern::new(r"^((?=a)a+)+\1b").unwrap();
        assert!(!pattern.matches(&[b'a'; 255]));
    }
}
