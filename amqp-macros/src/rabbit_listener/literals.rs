//! Looks at the values that are written as literals.

use syn::{Error, Expr, ExprLit, ExprUnary, Ident, Lit, Result, UnOp};

use super::keys::Takes;

const EXCHANGE_KINDS: &[&str] = &["direct", "topic", "fanout", "headers"];

/// Without the invisible brackets that `macro_rules!` puts around a literal.
pub(super) fn ungrouped(value: Expr) -> Expr {
    match value {
        Expr::Group(group) if matches!(*group.expr, Expr::Lit(_) | Expr::Array(_) | Expr::Group(_)) => {
            ungrouped(*group.expr)
        }
        value => value,
    }
}

/// The text of a string literal that has no `${..}` placeholder.
pub(super) fn text(value: &Expr) -> Option<String> {
    let Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) = value else { return None };
    Some(text.value()).filter(|text| !text.contains("${"))
}

pub(super) fn flag(value: &Expr) -> Option<bool> {
    let Expr::Lit(ExprLit { lit: Lit::Bool(flag), .. }) = value else { return None };
    Some(flag.value)
}

/// The elements of `[a, b]`, or else the value alone.
pub(super) fn elements(value: &Expr) -> Vec<&Expr> {
    match value {
        Expr::Array(array) => array.elems.iter().collect(),
        value => vec![value],
    }
}

/// The two halves of `(a, b)`.
pub(super) fn pair(value: &Expr) -> Result<(&Expr, &Expr)> {
    match value {
        Expr::Tuple(tuple) if tuple.elems.len() == 2 => Ok((&tuple.elems[0], &tuple.elems[1])),
        value => Err(Error::new_spanned(value, "expected a name and a value: `(\"name\", value)`")),
    }
}

/// The one of `names` that `written` is most likely a misspelling of.
pub(super) fn nearest<'a>(written: &str, names: &[&'a str]) -> Option<&'a str> {
    let scored = names.iter().map(|name| (strsim::jaro_winkler(&written.to_lowercase(), name), *name));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

pub(super) fn check(key: &Ident, takes: Takes, value: &Expr) -> Result<()> {
    let expected = match takes {
        Takes::Names => return check_names(key, value),
        Takes::Count => number(value).filter(|text| count(text) < Some(1)).map(|_| "a number from 1 to 65535".into()),
        Takes::Concurrency => number(value)
            .filter(|text| !is_concurrency(text))
            .map(|_| "a number from 1 to 65535, or a range such as \"2-8\"".into()),
        Takes::OneOf(words) => text(value).and_then(|word| expected_word(&word, words)),
        Takes::ExchangeKind => {
            text(value).filter(|kind| !kind.starts_with("x-")).and_then(|kind| expected_word(&kind, EXCHANGE_KINDS))
        }
        Takes::Value | Takes::Flag | Takes::Repeated | Takes::Group(_) => None,
    };
    expected.map_or(Ok(()), |expected| Err(Error::new_spanned(value, format!("`{key}` must be {expected}"))))
}

fn check_names(key: &Ident, value: &Expr) -> Result<()> {
    if elements(value).is_empty() {
        return Err(Error::new_spanned(value, format!("`{key}` cannot be an empty list")));
    }
    // An empty routing key is a key like any other.
    match elements(value).into_iter().find(|name| key != "keys" && text(name).is_some_and(|name| name.is_empty())) {
        Some(name) => Err(Error::new_spanned(name, format!("`{key}` cannot have an empty name"))),
        None => Ok(()),
    }
}

/// A number or a string, as the builder would read it.
fn number(value: &Expr) -> Option<String> {
    match value {
        Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) => Some(number.base10_digits().to_owned()),
        Expr::Unary(ExprUnary { op: UnOp::Neg(_), expr, .. }) => number(expr).map(|digits| format!("-{digits}")),
        value => text(value),
    }
}

fn count(text: &str) -> Option<u16> {
    text.trim().parse().ok()
}

fn is_concurrency(text: &str) -> bool {
    let (low, high) = text.split_once('-').unwrap_or((text, text));
    count(low).zip(count(high)).is_some_and(|(low, high)| high >= low.max(1))
}

fn expected_word(written: &str, words: &[&str]) -> Option<String> {
    if words.iter().any(|word| word.eq_ignore_ascii_case(written.trim())) {
        return None;
    }
    let hint = nearest(written, words).map(|word| format!("; did you mean \"{word}\"?")).unwrap_or_default();
    Some(format!("one of \"{}\"{hint}", words.join("\", \"")))
}
