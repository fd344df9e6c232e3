//! Reads `key`, `key = value` and `key(..)` against a table of what each key takes.

use proc_macro2::TokenStream;
use syn::{
    Error, Expr, Ident, Result, Token,
    ext::IdentExt,
    parse::{ParseStream, Parser},
    parse_quote_spanned, token,
};

use super::literals;

/// What a key takes. Only a literal can be checked here; the builders check the rest.
#[derive(Clone, Copy)]
pub(super) enum Takes {
    Value,
    /// A name, or a list of them.
    Names,
    /// A `bool`, or nothing for `true`.
    Flag,
    /// A whole number from 1 to `u16::MAX`.
    Count,
    /// A count, or a range such as `"2-8"`.
    Concurrency,
    OneOf(&'static [&'static str]),
    ExchangeKind,
    /// A value. The key may be repeated.
    Repeated,
    /// `key(..)` with keys of its own. The key may be repeated.
    Group(Table),
}

pub(super) type Table = &'static [(&'static str, Takes)];

pub(super) struct Entry {
    pub(super) key: Ident,
    pub(super) value: Expr,
}

/// The contents of an attribute, in the order written.
#[derive(Default)]
pub(super) struct Keys {
    pub(super) entries: Vec<Entry>,
    pub(super) groups: Vec<(Ident, Keys)>,
}

impl Keys {
    pub(super) fn parse(tokens: TokenStream, table: Table) -> Result<Self> {
        (|input: ParseStream<'_>| Self::parse_list(input, table)).parse2(tokens)
    }

    pub(super) fn get(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.key == name)
    }

    pub(super) fn value(&self, name: &str) -> Option<&Expr> {
        self.get(name).map(|entry| &entry.value)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.groups.is_empty()
    }

    fn parse_list(input: ParseStream<'_>, table: Table) -> Result<Self> {
        let mut keys = Self::default();
        while !input.is_empty() {
            if !input.peek(Ident::peek_any) {
                return Err(input.error(format!("expected an option, such as `{} = \"..\"`", table[0].0)));
            }
            keys.parse_one(input, table)?;
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        Ok(keys)
    }

    fn parse_one(&mut self, input: ParseStream<'_>, table: Table) -> Result<()> {
        let key = Ident::parse_any(input)?;
        let fail = |message: String| Err(Error::new(key.span(), message));
        let Some(&(_, takes)) = table.iter().find(|(name, _)| key == name) else {
            return fail(unknown(&key.to_string(), table));
        };
        if self.get(&key.to_string()).is_some() && !matches!(takes, Takes::Repeated) {
            let hint = if matches!(takes, Takes::Names) { "; give several as a list: `[\"a\", \"b\"]`" } else { "" };
            return fail(format!("`{key}` is set twice{hint}"));
        }
        let value = match takes {
            Takes::Group(table) if input.peek(token::Paren) => {
                let group;
                syn::parenthesized!(group in input);
                self.groups.push((key, Self::parse_list(&group, table)?));
                return Ok(());
            }
            Takes::Group(table) => return fail(format!("`{key}` takes options: `{key}({} = \"..\")`", table[0].0)),
            _ if input.parse::<Option<Token![=]>>()?.is_some() => input.parse()?,
            Takes::Flag => parse_quote_spanned!(key.span()=> true),
            _ => return fail(format!("`{key}` needs a value: `{key} = ..`")),
        };
        let value = literals::ungrouped(value);
        literals::check(&key, takes, &value)?;
        self.entries.push(Entry { key, value });
        Ok(())
    }
}

/// Names that Spring, or habit, suggests.
const OTHER_NAMES: &[(&str, &str)] = &[
    ("bindings", "bind"),
    ("container_factory", "settings"),
    ("error_handler", "on_error"),
    ("executor", "runtime"),
    ("is_default", "default"),
    ("queues_to_declare", "declare_queue"),
    ("return_exceptions", "reply_errors"),
    ("routing_key", "keys"),
    ("type", "kind"),
    ("type", "type_id"),
];

fn unknown(key: &str, table: Table) -> String {
    let names: Vec<_> = table.iter().map(|(name, _)| *name).collect();
    let same = |other: &str| other.replace('_', "").eq_ignore_ascii_case(&key.replace('_', ""));
    let renamed = OTHER_NAMES.iter().find(|(other, ours)| same(other) && names.contains(ours)).map(|(_, ours)| *ours);
    match renamed.or_else(|| literals::nearest(key, &names)) {
        Some(name) => format!("unknown option `{key}`; did you mean `{name}`?"),
        None => format!("unknown option `{key}`; the options are {}", names.join(", ")),
    }
}
