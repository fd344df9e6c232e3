//! `#[rabbit_listener]` and `#[rabbit_handler]`.
//!
//! After a mistake the item is still written out, with stand-ins for what would have been generated, so that the
//! mistake is the only error.

mod binding;
mod function;
mod handler;
mod keys;
mod literals;
mod methods;
mod options;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::{Error, ImplItemFn, Item};

pub(crate) fn expand(options: TokenStream, item: TokenStream) -> TokenStream {
    match syn::parse2(item.clone()) {
        Ok(Item::Fn(item)) => function::expand(options, item),
        Ok(Item::Impl(item)) => methods::expand(options, item),
        Ok(_) => {
            refuse(Error::new(Span::call_site(), "`#[rabbit_listener]` goes on a function or an `impl` block"), item)
        }
        // The compiler's own message for a syntax error is the better one.
        Err(_) => item,
    }
}

/// An annotated `impl` block removes its `#[rabbit_handler]` attributes, so one that is expanded is outside any.
pub(crate) fn stray_handler(item: TokenStream) -> TokenStream {
    let message = "`#[rabbit_handler]` goes on a method of an `impl` block that has `#[rabbit_listener(queues = ..)]`";
    let error = Error::new(Span::call_site(), message);
    match syn::parse2::<ImplItemFn>(item.clone()) {
        Ok(mut method) => {
            handler::remove_header_attributes(&mut method.sig);
            refuse(error, method)
        }
        Err(_) => refuse(error, item),
    }
}

fn refuse(error: Error, item: impl ToTokens) -> TokenStream {
    let error = error.into_compile_error();
    quote!(#error #item)
}

/// The path of the framework. A crate that names both has `amqp-rabbit` for its tests only.
fn framework(span: Span) -> TokenStream {
    crate::crate_path::crate_path(&["amqp-listener", "amqp-rabbit"], span)
}

/// A local variable that the user's expressions cannot see.
fn local(name: &str) -> syn::Ident {
    syn::Ident::new(&format!("__{name}"), Span::mixed_site())
}
