//! `#[rabbit_listener]` on an `impl` block.

use std::collections::HashSet;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Attribute, Error, ImplItem, ItemImpl, Meta, Result, Signature, Type, parse_quote_spanned, spanned::Spanned};

use super::{
    framework,
    handler::{Handler, remove_header_attributes},
    keys::{Keys, Table, Takes},
    literals, local,
    options::Options,
};

const HANDLER_OPTIONS: Table = &[("type_id", Takes::Names), ("default", Takes::Flag)];

/// A method with one of the two attributes, as it was written.
struct Marked {
    attribute: Attribute,
    signature: Signature,
    /// Its `#[cfg]` attributes, which the code that calls it needs too.
    conditions: Vec<Attribute>,
}

impl Marked {
    fn options(&self) -> Result<TokenStream> {
        match &self.attribute.meta {
            Meta::Path(_) => Ok(TokenStream::new()),
            meta => Ok(meta.require_list()?.tokens.clone()),
        }
    }
}

pub(super) fn expand(options: TokenStream, mut block: ItemImpl) -> TokenStream {
    let (listeners, handlers) = (take_marked(&mut block, "rabbit_listener"), take_marked(&mut block, "rabbit_handler"));
    for item in &mut block.items {
        if let ImplItem::Fn(method) = item
            && listeners.iter().chain(&handlers).any(|marked| marked.signature.ident == method.sig.ident)
        {
            remove_header_attributes(&mut method.sig);
            // Without `async` it would run on a blocking thread, so the lint's advice is wrong here.
            method.attrs.push(syn::parse_quote!(#[allow(clippy::unused_async_trait_impl)]));
        }
    }
    let (one, all) = match bodies(options, &block, &listeners, &handlers) {
        Ok(bodies) => bodies,
        Err(error) => (quote!(::core::unreachable!()), error.into_compile_error()),
    };

    let framework = framework(Span::call_site());
    let mut output = block.to_token_stream();
    let list = quote!(::std::vec::Vec<#framework::Listener>);
    let summary = "The listeners of this type's methods, to give to `RabbitApp::listeners`.";
    output.extend(entry_point(&block, (quote!(SharedListeners), quote!(listeners)), summary, &list, &all));
    if !handlers.is_empty() {
        let summary = "The listener that picks a method by the type of the message, to give to `RabbitApp::listener`.";
        let listener = quote!(#framework::Listener);
        output.extend(entry_point(&block, (quote!(SharedListener), quote!(listener)), summary, &listener, &one));
    }
    // The attributes were removed, and their imports would count as unused.
    let paths = listeners.iter().chain(&handlers).map(|marked| marked.attribute.path());
    output.extend(quote!(#(#[allow(unused_imports)] use #paths as _;)*));
    output
}

fn take_marked(block: &mut ItemImpl, name: &str) -> Vec<Marked> {
    let is_named = |attribute: &mut Attribute| attribute.path().segments.last().is_some_and(|last| last.ident == name);
    let mut marked = Vec::new();
    for item in &mut block.items {
        let ImplItem::Fn(method) = item else { continue };
        let conditions: Vec<_> =
            method.attrs.iter().filter(|attribute| attribute.path().is_ident("cfg")).cloned().collect();
        let mark = |attribute| Marked { attribute, signature: method.sig.clone(), conditions: conditions.clone() };
        marked.extend(method.attrs.extract_if(.., is_named).map(mark));
    }
    marked
}

/// A trait method for an `Arc` of the type, and an inherent one of the same name for a value.
fn entry_point(
    block: &ItemImpl,
    (shared_trait, method): (TokenStream, TokenStream),
    summary: &str,
    returns: &TokenStream,
    body: &TokenStream,
) -> TokenStream {
    let (framework, ty) = (framework(Span::call_site()), &block.self_ty);
    let mut generics = block.generics.clone();
    // With the bound assumed in the bodies, a type that breaks it is reported here and not at each method.
    let shareable = parse_quote_spanned!(ty.span()=> #ty: ::core::marker::Send + ::core::marker::Sync + 'static);
    generics.make_where_clause().predicates.push(shareable);
    let (parameters, _, bounds) = generics.split_for_impl();
    quote! {
        impl #parameters #framework::#shared_trait for #ty #bounds {
            fn #method(self: ::std::sync::Arc<Self>) -> #returns {
                #body
            }
        }

        impl #parameters #ty #bounds {
            #[doc = #summary]
            pub fn #method(self) -> #returns {
                <Self as #framework::#shared_trait>::#method(::std::sync::Arc::new(self))
            }
        }
    }
}

/// The bodies of `listener` and `listeners`.
fn bodies(
    options: TokenStream,
    block: &ItemImpl,
    listeners: &[Marked],
    handlers: &[Marked],
) -> Result<(TokenStream, TokenStream)> {
    if let Some((name, _)) = &block.trait_ {
        return Err(Error::new_spanned(name, "listeners go in the type's own `impl` block, not in that of a trait"));
    }
    let options = Options::parse(options, Span::call_site())?;
    let (framework, shared, all) = (framework(Span::call_site()), local("shared"), local("listeners"));
    let share = quote!(let #shared = ::std::sync::Arc::clone(&self););

    let (mut one, mut pushes) = (TokenStream::new(), TokenStream::new());
    if !handlers.is_empty() {
        one = by_type(&options, &block.self_ty, handlers)?;
        pushes = quote!(#all.push(<Self as #framework::SharedListener>::listener(::std::sync::Arc::clone(&self))););
    } else if listeners.is_empty() {
        let message = "no method of this block has `#[rabbit_listener(..)]` or `#[rabbit_handler(..)]`";
        return Err(Error::new(Span::call_site(), message));
    } else if !options.keys.is_empty() {
        let message = "options here are for `#[rabbit_handler]` methods, and there are none: move them to the methods";
        return Err(Error::new(Span::call_site(), message));
    }
    for marked in listeners {
        let options = Options::parse(marked.options()?, marked.attribute.path().span())?;
        let handler = Handler::parse(&marked.signature)?;
        let listener = options.listener(&handler.name(), &handler.endpoint(&quote!(Self::)), &[&handler])?;
        let conditions = &marked.conditions;
        pushes.extend(quote!(#(#conditions)* #all.push(#listener);));
    }
    Ok((quote!(#share #one), quote!(let mut #all = ::std::vec::Vec::new(); #share #pushes #all)))
}

fn by_type(options: &Options, ty: &Type, methods: &[Marked]) -> Result<TokenStream> {
    let (framework, by_type) = (framework(Span::call_site()), local("by_type"));
    let (mut handlers, mut steps, mut claims) = (Vec::new(), TokenStream::new(), Claims::default());
    for method in methods {
        let keys = Keys::parse(method.options()?, HANDLER_OPTIONS)?;
        let handler = Handler::parse(&method.signature)?;
        let (endpoint, conditions) = (handler.endpoint(&quote!(Self::)), &method.conditions);
        for call in claims.calls(&keys, method, &endpoint)? {
            steps.extend(quote!(#(#conditions)* let #by_type = #by_type #call;));
        }
        handlers.push(handler);
    }
    let name = match ty {
        Type::Path(ty) if !ty.path.segments.is_empty() => {
            ty.path.segments[ty.path.segments.len() - 1].ident.to_string()
        }
        ty => ty.to_token_stream().to_string(),
    };
    let endpoint = quote!({ let #by_type = #framework::ByType::new(); #steps #by_type });
    options.listener(&name, &endpoint, &handlers.iter().collect::<Vec<_>>())
}

/// The messages that already have a handler, under each set of `#[cfg]` attributes. `None` is the default.
#[derive(Default)]
struct Claims(HashSet<(String, Option<String>)>);

impl Claims {
    /// The calls of `ByType` that a `#[rabbit_handler(..)]` stands for.
    fn calls(&mut self, keys: &Keys, method: &Marked, endpoint: &TokenStream) -> Result<Vec<TokenStream>> {
        let conditions = &method.conditions;
        let mut claim = |type_id| self.0.insert((quote!(#(#conditions)*).to_string(), type_id));
        let mut calls = Vec::new();
        if let Some(type_ids) = keys.value("type_id") {
            let mut each = literals::elements(type_ids).into_iter();
            if let Some(taken) = each.find(|id| !claim(Some(id.to_token_stream().to_string()))) {
                return Err(Error::new_spanned(taken, "this type id already has a handler"));
            }
            calls.push(quote!(.on(#type_ids, #endpoint)));
        }
        if let Some(default) = keys.get("default") {
            if literals::flag(&default.value) != Some(true) {
                return Err(Error::new_spanned(&default.value, "write `default` alone, or leave it out"));
            } else if !claim(None) {
                return Err(Error::new(default.key.span(), "there is already a default handler"));
            }
            calls.push(quote_spanned!(Span::call_site()=> .otherwise(#endpoint)));
        }
        if calls.is_empty() {
            let message =
                "say which messages it handles: `#[rabbit_handler(type_id = \"..\")]` or `#[rabbit_handler(default)]`";
            return Err(Error::new_spanned(&method.attribute, message));
        }
        Ok(calls)
    }
}
