//! `bind(..)`: a queue, an exchange and the bindings between them, as calls of the topology builders.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::{Error, Expr, Ident, Result};

use super::{
    framework,
    keys::{Entry, Keys, Table, Takes},
    literals, local,
};

/// The options of the queue, then from `exchange` those of the exchange, then from `keys` those of the binding.
pub(super) const OPTIONS: Table = &[
    ("queue", Takes::Names),
    ("durable", Takes::Flag),
    ("exclusive", Takes::Flag),
    ("auto_delete", Takes::Flag),
    ("classic", Takes::Flag),
    ("quorum", Takes::Flag),
    ("stream", Takes::Flag),
    ("single_active_consumer", Takes::Flag),
    ("ttl", Takes::Value),
    ("expires", Takes::Value),
    ("max_length", Takes::Value),
    ("max_length_bytes", Takes::Value),
    ("overflow", Takes::Value),
    ("max_priority", Takes::Value),
    ("delivery_limit", Takes::Value),
    ("dead_letter_exchange", Takes::Value),
    ("dead_letter_routing_key", Takes::Value),
    ("dead_letter_queue", Takes::Flag),
    ("arguments", Takes::Value),
    ("exchange", Takes::Names),
    ("kind", Takes::ExchangeKind),
    ("delayed", Takes::Flag),
    ("internal", Takes::Flag),
    ("alternate", Takes::Value),
    ("exchange_durable", Takes::Flag),
    ("exchange_auto_delete", Takes::Flag),
    ("exchange_arguments", Takes::Value),
    ("declare_exchange", Takes::Flag),
    ("keys", Takes::Names),
    ("where_all", Takes::Value),
    ("where_any", Takes::Value),
    ("binding_arguments", Takes::Value),
];

/// Adds the topology and the queue of each `bind(..)` to the expression `listener`.
pub(super) fn declare_all(listener: TokenStream, binds: &[(Ident, Keys)]) -> Result<TokenStream> {
    if binds.is_empty() {
        return Ok(listener);
    }
    let binds: Vec<_> = binds.iter().map(|(name, keys)| Bind { span: name.span(), keys }).collect();
    let steps = binds.iter().map(|bind| bind.statements(&binds)).collect::<Result<TokenStream>>()?;
    let variable = local("listener");
    Ok(quote!({ let #variable = #listener; #steps #variable }))
}

struct Bind<'a> {
    span: Span,
    keys: &'a Keys,
}

impl Bind<'_> {
    /// The entries that stand between two keys of [`OPTIONS`].
    fn between(&self, after: &str, before: &str) -> impl Iterator<Item = &Entry> {
        let position = |key: &str| OPTIONS.iter().position(|(name, _)| *name == key).unwrap_or(OPTIONS.len());
        let range = position(after) + 1..position(before);
        self.keys.entries.iter().filter(move |entry| range.contains(&position(&entry.key.to_string())))
    }

    /// Whether this only names a queue or exchange whose options another `bind(..)` gives.
    fn refers_back(&self, all: &[Self], part: &str, next: &str) -> bool {
        let name = |bind: &Self| bind.keys.value(part).map(|name| name.to_token_stream().to_string());
        let describes = |bind: &Self| bind.between(part, next).next().is_some();
        !describes(self)
            && name(self).is_some()
            && all.iter().any(|other| name(other) == name(self) && describes(other))
    }

    fn statements(&self, all: &[Self]) -> Result<TokenStream> {
        self.check(all)?;
        let framework = framework(Span::call_site());
        let [listener, builder, queue, exchange] = ["listener", "builder", "queue", "exchange"].map(local);

        let queue_builder = self.queue_builder()?;
        let mut statements = quote! {
            #queue_builder
            let #queue = ::core::clone::Clone::clone(&#builder).build();
            let #listener = #listener.queues(&#queue);
        };
        if !self.refers_back(all, "queue", "exchange") {
            let (alone, with_more) = (
                quote!(#framework::macro_support::Topology::from(#builder)),
                quote!(#builder.with_dead_letter_queue()),
            );
            let topology =
                self.keys.value("dead_letter_queue").map_or(alone.clone(), |flag| either(flag, with_more, alone));
            statements.extend(quote!(let #listener = #listener.declare(#topology);));
        }

        let Some(name) = self.keys.value("exchange") else { return Ok(statements) };
        let kind = self.keys.value("kind").map_or(quote!("direct"), ToTokens::to_token_stream);
        let options = self.between("exchange", "declare_exchange").filter(|entry| entry.key != "kind");
        let options = options.map(set_option).collect::<Result<TokenStream>>()?;
        let bindings = self.bindings()?;
        statements.extend(quote! {
            let #builder = #framework::macro_support::ExchangeBuilder::custom(#name, #kind);
            #options
            let #exchange = #builder.build();
            let #listener = #listener.declare(#bindings);
        });
        if !self.refers_back(all, "exchange", "keys") {
            let declared = quote!(#listener.declare(#exchange));
            let declared = self
                .keys
                .value("declare_exchange")
                .map_or(declared.clone(), |flag| either(flag, declared, quote!(#listener)));
            statements.extend(quote!(let #listener = #declared;));
        }
        Ok(statements)
    }

    fn check(&self, all: &[Self]) -> Result<()> {
        let get = |name| self.keys.get(name);
        let fail =
            |entry: &Entry, problem: &str| Err(Error::new(entry.key.span(), format!("`{}` {problem}", entry.key)));
        if let Some(list) =
            [get("queue"), get("exchange")].into_iter().flatten().find(|entry| matches!(entry.value, Expr::Array(_)))
        {
            return fail(list, "takes one name: write a `bind(..)` for each");
        }
        if get("exchange").is_none() {
            if let Some(entry) = self.between("exchange", "").next() {
                return fail(entry, "needs `exchange = \"name\"`");
            } else if get("queue").is_none() {
                return Err(Error::new(self.span, "`bind(..)` needs a `queue`, an `exchange` or both"));
            }
        }
        let is_set = |entry: &&Entry| literals::flag(&entry.value) != Some(false);
        if let (None, Some(entry)) =
            (get("queue"), ["durable", "quorum", "stream"].into_iter().filter_map(get).find(is_set))
        {
            return fail(entry, "needs `queue = \"name\"`: an anonymous queue ends with its connection");
        }
        if let [first, second, ..] =
            ["keys", "where_all", "where_any"].into_iter().filter_map(get).collect::<Vec<_>>()[..]
        {
            return fail(second, &format!("cannot be combined with `{}`: write a `bind(..)` for each", first.key));
        }
        let kind = self.keys.value("kind").map_or(Some("direct".into()), literals::text);
        // Without a `kind`, the exchange may be one that is declared elsewhere, of any type.
        let is_known =
            get("kind").is_some() || (get("declare_exchange").is_none() && !self.refers_back(all, "exchange", "keys"));
        let kind = kind.filter(|_| is_known).map(|kind| kind.to_lowercase());
        match (kind.as_deref(), get("keys"), get("where_all").or(get("where_any"))) {
            (Some("topic"), None, _) => {
                Err(Error::new(self.span, "a topic binding needs `keys`; `keys = \"#\"` matches every message"))
            }
            (Some("headers"), Some(keys), _) => {
                fail(keys, "has no effect on a headers exchange: use `where_all` or `where_any`")
            }
            (Some("direct" | "topic" | "fanout"), _, Some(headers)) => fail(headers, "needs `kind = \"headers\"`"),
            _ => Ok(()),
        }
    }

    fn queue_builder(&self) -> Result<TokenStream> {
        let (framework, builder) = (framework(Span::call_site()), local("builder"));
        let start = match (self.keys.value("queue"), self.keys.value("durable")) {
            (None, _) => quote!(#framework::macro_support::QueueBuilder::anonymous()),
            (Some(name), None) => quote!(#framework::macro_support::QueueBuilder::durable(#name)),
            (Some(name), Some(durable)) => either(
                durable,
                quote!(#framework::macro_support::QueueBuilder::durable(#name)),
                quote!(#framework::macro_support::QueueBuilder::non_durable(#name)),
            ),
        };
        let options = self
            .between("queue", "exchange")
            .filter(|entry| entry.key != "durable" && entry.key != "dead_letter_queue");
        let options = options.map(set_option).collect::<Result<TokenStream>>()?;
        Ok(quote!(let #builder = #start; #options))
    }

    fn bindings(&self) -> Result<TokenStream> {
        let framework = framework(Span::call_site());
        let [queue, exchange, binding] = ["queue", "exchange", "binding"].map(local);
        let rule = quote!(#framework::macro_support::BindingBuilder::bind(&#queue).to(&#exchange));
        let bindings = match (self.keys.value("keys"), self.keys.get("where_all").or(self.keys.get("where_any"))) {
            (Some(keys), _) => quote!(#rule.with_keys(#framework::Names::into_names(#keys))),
            (_, Some(Entry { key, value })) => table(value).map(|headers| quote!([#rule.#key(#headers)]))?,
            (None, None) => quote!([#rule.build()]),
        };
        let Some(arguments) = self.keys.value("binding_arguments") else { return Ok(bindings) };
        let arguments = table(arguments)?;
        Ok(quote! {
            ::core::iter::IntoIterator::into_iter(#bindings)
                .map(|mut #binding| { #binding.arguments.extend(#arguments); #binding })
                .collect::<#framework::macro_support::Topology>()
        })
    }
}

/// The statement that calls the builder method of an option's name, less any `exchange_`.
fn set_option(Entry { key, value }: &Entry) -> Result<TokenStream> {
    let (builder, name) = (local("builder"), key.to_string());
    let method = Ident::new(name.trim_start_matches("exchange_"), key.span());
    let changed = if method == "arguments" {
        table(value).map(|arguments| quote!(#builder.with_arguments(#arguments)))?
    } else if method != "durable" && OPTIONS.iter().any(|(option, takes)| key == option && matches!(takes, Takes::Flag))
    {
        either(value, quote!(#builder.#method()), quote!(#builder))
    } else {
        quote!(#builder.#method(#value))
    };
    Ok(quote!(let #builder = #changed;))
}

fn either(flag: &Expr, yes: TokenStream, no: TokenStream) -> TokenStream {
    match literals::flag(flag) {
        Some(true) => yes,
        Some(false) => no,
        None => quote!(if #flag { #yes } else { #no }),
    }
}

/// Names and values. In a list that is written out, the values may have different types.
fn table(value: &Expr) -> Result<TokenStream> {
    if !matches!(value, Expr::Array(_) | Expr::Tuple(_)) {
        return Ok(value.to_token_stream());
    }
    let framework = framework(Span::call_site());
    let entry =
        |entry| literals::pair(entry).map(|(name, value)| quote!(#framework::macro_support::entry(#name, #value)));
    let entries = literals::elements(value).into_iter().map(entry).collect::<Result<Vec<_>>>()?;
    Ok(if entries.is_empty() { quote!(#framework::macro_support::Table::new()) } else { quote!([#(#entries),*]) })
}
