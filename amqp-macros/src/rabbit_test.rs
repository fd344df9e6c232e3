//! `#[rabbit_test]`: a `#[test]` that hands the function to `RabbitTest::run`.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Attribute, Error, Expr, ItemFn, parse::Parser, spanned::Spanned};

use crate::crate_path::crate_path;

pub(crate) fn expand(options: TokenStream, item: TokenStream) -> TokenStream {
    try_expand(options, item.clone()).unwrap_or_else(|error| {
        let error = error.into_compile_error();
        // Editors still need the function.
        quote!(#error #item)
    })
}

fn try_expand(options: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    let setters = setters(options)?;
    let mut function: ItemFn = syn::parse2(item)?;
    if function.sig.asyncness.is_none() {
        return Err(Error::new(function.sig.fn_token.span, "a `#[rabbit_test]` must be an `async fn`"));
    }
    if !function.sig.generics.params.is_empty() {
        return Err(Error::new(function.sig.generics.span(), "a `#[rabbit_test]` cannot be generic"));
    }
    let attributes: Vec<Attribute> = std::mem::take(&mut function.attrs);
    let (name, output, visibility) = (&function.sig.ident, &function.sig.output, &function.vis);
    let framework = crate_path(&["amqp-rabbit"], Span::call_site());
    let run = quote_spanned!(name.span()=> .run(#name));
    Ok(quote! {
        #[::core::prelude::v1::test]
        #(#attributes)*
        #visibility fn #name() #output {
            #function
            #framework::test::RabbitTest::new() #(#setters)* #run
        }
    })
}

/// Each option is a call of the builder method of its name.
fn setters(options: TokenStream) -> syn::Result<Vec<TokenStream>> {
    let (mut setters, mut seen) = (Vec::new(), Vec::new());
    let parser = syn::meta::parser(|option| {
        let name = option.path.require_ident()?.clone();
        let value: Option<Expr> = match name.to_string().as_str() {
            "timeout" | "broker" => Some(option.value()?.parse()?),
            "multi_thread" => None,
            _ => {
                return Err(
                    option.error("expected `timeout = <Duration>`, `multi_thread` or `broker = <BrokerBuilder>`")
                );
            }
        };
        if seen.contains(&name) {
            return Err(Error::new(name.span(), format!("`{name}` is given twice")));
        }
        setters.push(quote!(.#name(#value)));
        seen.push(name);
        Ok(())
    });
    parser.parse2(options)?;
    Ok(setters)
}
