//! `#[rabbit_listener]` on a function.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{Error, ItemFn, Result, Signature};

use super::{
    framework,
    handler::{Handler, remove_header_attributes},
    options::Options,
    refuse,
};

pub(super) fn expand(options: TokenStream, mut function: ItemFn) -> TokenStream {
    let listener = listener(options, &function.sig).unwrap_or_else(Error::into_compile_error);
    remove_header_attributes(&mut function.sig);
    if let Some(receiver) = function.sig.receiver() {
        let message = "a method can listen only if its `impl` block has `#[rabbit_listener]` too";
        return refuse(Error::new_spanned(receiver, message), &function);
    }

    let (framework, visibility) = (framework(Span::call_site()), &function.vis);
    let mut name = function.sig.ident.clone();
    name.set_span(name.span().resolved_at(Span::call_site()));
    let summary = format!("Makes a listener of [`{name}()`].");
    quote! {
        #function

        #[doc = #summary]
        #[allow(non_camel_case_types)]
        #[derive(Debug)]
        #visibility struct #name {}

        impl #name {
            /// The listener, to give to `RabbitApp::listener`. More options can be chained on it.
            #visibility fn listener() -> #framework::Listener {
                #listener
            }
        }
    }
}

fn listener(options: TokenStream, signature: &Signature) -> Result<TokenStream> {
    let options = Options::parse(options, Span::call_site())?;
    let handler = Handler::parse(signature)?;
    options.listener(&handler.name(), &handler.endpoint(&TokenStream::new()), &[&handler])
}
