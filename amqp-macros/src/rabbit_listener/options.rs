//! The options of `#[rabbit_listener(..)]`. Each is a call of the `Listener` method of the same name.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Error, Expr, Result};

use super::{
    binding, framework,
    handler::Handler,
    keys::{Entry, Keys, Table, Takes},
    literals,
};

const OPTIONS: Table = &[
    ("queues", Takes::Names),
    ("bind", Takes::Group(binding::OPTIONS)),
    ("declare_queue", Takes::Repeated),
    ("declare", Takes::Repeated),
    ("id", Takes::Value),
    ("settings", Takes::Value),
    ("concurrency", Takes::Concurrency),
    ("prefetch", Takes::Count),
    ("rate_limit", Takes::Value),
    ("ack_mode", Takes::OneOf(&["auto", "manual", "none"])),
    ("auto_startup", Takes::Flag),
    ("missing_queues_fatal", Takes::Flag),
    ("de_batching", Takes::Flag),
    ("timeout", Takes::Value),
    ("batch_size", Takes::Count),
    ("batch_wait", Takes::Value),
    ("retry", Takes::Value),
    ("breaker", Takes::Value),
    ("max_wait", Takes::Value),
    ("exclusive", Takes::Flag),
    ("priority", Takes::Value),
    ("stream_offset", Takes::Value),
    ("consumer_argument", Takes::Repeated),
    ("send_to", Takes::Value),
    ("reply_errors", Takes::Flag),
    ("ordered_by", Takes::Value),
    ("runtime", Takes::Value),
    ("after_receive", Takes::Repeated),
    ("state", Takes::Repeated),
    ("middleware", Takes::Repeated),
    ("on_error", Takes::Value),
    ("recoverer", Takes::Value),
];

pub(super) struct Options {
    pub(super) keys: Keys,
    /// The attribute, for errors about it as a whole.
    span: Span,
}

impl Options {
    pub(super) fn parse(tokens: TokenStream, span: Span) -> Result<Self> {
        Ok(Self { keys: Keys::parse(tokens, OPTIONS)?, span })
    }

    /// The expression that builds a listener of `endpoint`, which calls `handlers`.
    pub(super) fn listener(&self, name: &str, endpoint: &TokenStream, handlers: &[&Handler]) -> Result<TokenStream> {
        if self.keys.groups.is_empty() && self.keys.get("queues").or(self.keys.get("declare_queue")).is_none() {
            let message =
                "a listener needs a queue: `queues = \"name\"`, or `bind(queue = \"name\", ..)` to declare one";
            return Err(Error::new(self.span, message));
        }
        self.check_against(handlers)?;
        let framework = framework(Span::call_site());
        let calls = self.keys.entries.iter().map(calls).collect::<Result<TokenStream>>()?;
        binding::declare_all(quote!(#framework::Listener::named(#name, #endpoint) #calls), &self.keys.groups)
    }

    /// What the names of the parameters' types give away. The app checks the real types when it starts.
    fn check_against(&self, handlers: &[&Handler]) -> Result<()> {
        let all_lack = |extractor| handlers.iter().all(|handler| handler.surely_lacks(extractor));
        if let Some(mode) = self.keys.value("ack_mode") {
            let acknowledges = handlers.iter().any(|handler| handler.takes("Acknowledgment"));
            let message = match ack_mode(mode).as_deref() {
                Some("manual") if all_lack("Acknowledgment") => {
                    Some("a manual listener settles its messages itself: add a parameter `ack: Acknowledgment`")
                }
                Some("auto" | "none") if acknowledges => {
                    Some("a handler that takes an `Acknowledgment` is manual: remove that parameter, or `ack_mode`")
                }
                _ => None,
            };
            message.map_or(Ok(()), |message| Err(Error::new_spanned(mode, message)))?;
        }
        match self.keys.get("batch_size").or(self.keys.get("batch_wait")) {
            Some(Entry { key, .. }) if all_lack("Batch") => Err(Error::new(
                key.span(),
                format!("`{key}` needs a parameter such as `orders: Batch<Payload<Order>>`"),
            )),
            _ => Ok(()),
        }
    }
}

/// The mode in `"manual"` or `AckMode::Manual`, in lower case.
fn ack_mode(value: &Expr) -> Option<String> {
    let name = match value {
        Expr::Path(path) => match path.path.segments.iter().rev().collect::<Vec<_>>()[..] {
            [variant, parent, ..] if parent.ident == "AckMode" => variant.ident.to_string(),
            _ => return None,
        },
        value => literals::text(value)?,
    };
    Some(name.trim().to_lowercase())
}

fn calls(Entry { key, value }: &Entry) -> Result<TokenStream> {
    // The elements of a list get a call each, so they need not have one type.
    let values = match key.to_string().as_str() {
        "queues" | "declare" | "declare_queue" | "middleware" | "after_receive" | "consumer_argument" => {
            literals::elements(value)
        }
        _ => vec![value],
    };
    let call = |value| {
        if key == "concurrency" || key == "prefetch" || key == "batch_size" {
            let framework = framework(key.span());
            return Ok(quote_spanned!(key.span()=> .#key(#framework::macro_support::Count::into_count(#value))));
        }
        if key != "consumer_argument" {
            return Ok(quote_spanned!(key.span()=> .#key(#value)));
        }
        literals::pair(value).map(|(name, value)| quote_spanned!(key.span()=> .#key(#name, #value)))
    };
    values.into_iter().map(call).collect()
}
