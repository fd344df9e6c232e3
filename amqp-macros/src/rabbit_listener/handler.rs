//! A function's signature, and the closure that calls it as a handler.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{
    Attribute, Error, Expr, FnArg, Ident, Meta, Pat, PatType, Receiver, ReceiverKind, Result, ReturnType, Safety,
    Signature, Type, ext::IdentExt, parse_quote, spanned::Spanned,
};

use super::{framework, local};

const MAX_PARAMETERS: usize = 12;

/// The extractors that hold no other.
const PLAIN_EXTRACTORS: &[&str] = &[
    "Acknowledgment",
    "Bytes",
    "DeliveryInfo",
    "Header",
    "Message",
    "MessageProperties",
    "Payload",
    "RabbitTemplate",
    "State",
    "String",
    "Vec",
];

pub(super) struct Handler {
    name: Ident,
    is_async: bool,
    receiver: Option<SelfForm>,
    parameters: Vec<Parameter>,
    output: ReturnType,
}

#[derive(Clone, Copy)]
enum SelfForm {
    Borrowed,
    InArc,
}

struct Parameter {
    ty: Type,
    /// The name in `#[header(..)]`.
    header: Option<Expr>,
}

impl Handler {
    pub(super) fn parse(signature: &Signature) -> Result<Self> {
        if !signature.generics.params.is_empty() {
            return Err(Error::new_spanned(
                &signature.generics,
                "a listener cannot be generic: name the types it takes",
            ));
        }
        if let Safety::Unsafe(keyword) = &signature.safety {
            return Err(Error::new_spanned(keyword, "a listener cannot be `unsafe`"));
        }
        let receiver = signature.receiver().map(self_form).transpose()?;
        let typed = signature
            .inputs
            .iter()
            .filter_map(|input| if let FnArg::Typed(typed) = input { Some(typed) } else { None });
        if let Some(extra) = typed.clone().nth(MAX_PARAMETERS) {
            let message =
                format!("a listener takes up to {MAX_PARAMETERS} parameters; a tuple of extractors counts as one");
            return Err(Error::new_spanned(extra, message));
        }
        let handler = Self {
            name: signature.ident.clone(),
            is_async: signature.asyncness.is_some(),
            receiver,
            parameters: typed.map(Parameter::parse).collect::<Result<_>>()?,
            output: signature.output.clone(),
        };
        match handler.parameters.iter().filter(|parameter| parameter.is("Acknowledgment")).nth(1) {
            Some(second) => Err(Error::new_spanned(&second.ty, "a message is settled once: take one `Acknowledgment`")),
            None => Ok(handler),
        }
    }

    pub(super) fn name(&self) -> String {
        self.name.unraw().to_string()
    }

    pub(super) fn takes(&self, extractor: &str) -> bool {
        self.parameters.iter().any(|parameter| parameter.is(extractor))
    }

    /// False wherever an alias, a tuple or the user's own extractor could hide one.
    pub(super) fn surely_lacks(&self, extractor: &str) -> bool {
        let is_plain = |parameter: &Parameter| {
            parameter.header.is_some() || PLAIN_EXTRACTORS.iter().any(|name| parameter.is(name))
        };
        !self.takes(extractor) && self.parameters.iter().all(is_plain)
    }

    /// An expression that implements `Handler`. `owner` is `Self::` for a method, whose `Arc` is in `local("shared")`.
    pub(super) fn endpoint(&self, owner: &TokenStream) -> TokenStream {
        let (name, shared) = (&self.name, local("shared"));
        let (mut markers, mut inputs, mut arguments) = (Vec::new(), Vec::new(), Vec::new());
        arguments.extend(self.receiver.map(|form| match form {
            SelfForm::Borrowed => quote!(&#shared),
            SelfForm::InArc => quote!(#shared),
        }));
        for (index, Parameter { ty, header }) in self.parameters.iter().enumerate() {
            let (value, framework) = (format_ident!("__value{index}", span = ty.span()), framework(ty.span()));
            if let Some(header) = header {
                let marker = format_ident!("__Header{index}");
                markers.push(quote! {
                    struct #marker;
                    impl #framework::NamedHeader for #marker {
                        const NAME: &'static str = #header;
                        type Value = #ty;
                    }
                });
                inputs.push(quote!(#value: #framework::Header<#marker>));
                arguments.push(quote!(#value.0));
            } else {
                inputs.push(quote!(#value));
                arguments
                    .push(quote_spanned!(ty.span()=> #framework::macro_support::Check::<#ty>::NEW.parameter(#value)));
            }
        }

        let awaited = self.is_async.then(|| quote!(.await));
        let outcome = self.outcome(quote!(#owner #name(#(#arguments),*) #awaited));
        let share = self.receiver.map(|_| quote!(let #shared = ::std::sync::Arc::clone(&#shared);));
        let framework = framework(name.span());
        let endpoint = if self.is_async {
            let future = quote_spanned!(name.span()=> async move { #outcome });
            let sendable = quote_spanned!(name.span()=> #framework::macro_support::sendable(#future));
            quote!(move |#(#inputs),*| { #share #sendable })
        } else {
            quote!(#framework::blocking(move |#(#inputs),*| { #share #outcome }))
        };
        quote!({
            #[allow(unused_imports)]
            use #framework::macro_support::Unfit as _;
            #(#markers)* #share #endpoint
        })
    }

    /// Checks what `call` returns, with any error at the return type.
    fn outcome(&self, call: TokenStream) -> TokenStream {
        let ReturnType::Type(_, ty) = &self.output else { return call };
        let (span, ty) = (ty.span(), ty.to_token_stream());
        let ty = if mentions_impl(ty.clone()) { quote_spanned!(span=> _) } else { ty };
        let framework = framework(span);
        quote_spanned!(span=> let __returned = #call; #framework::macro_support::Check::<#ty, _>::NEW.outcome(__returned))
    }
}

impl Parameter {
    fn parse(PatType { attrs, pat, ty, .. }: &PatType) -> Result<Self> {
        let mut ty = &**ty;
        while let Type::Group(group) = ty {
            ty = &group.elem;
        }
        let mut headers = attrs.iter().filter(|attribute| is_header(attribute));
        let header = headers.next().map(|attribute| header_name(attribute, pat)).transpose()?;
        if let Some(second) = headers.next() {
            return Err(Error::new_spanned(second, "a parameter takes one header"));
        }
        if let Type::Reference(reference) = ty {
            let owned = match reference.elem.to_token_stream().to_string().as_str() {
                "str" | "String" => "take `String`",
                "[u8]" => "take `Bytes`",
                name if header.is_some() || PLAIN_EXTRACTORS.contains(&name) => "remove the `&`",
                _ => "take a message body as `Payload<T>`, or shared state as `State<T>`",
            };
            return Err(Error::new_spanned(
                ty,
                format!("a listener owns its parameters, and cannot take a reference: {owned}"),
            ));
        }
        if mentions_impl(ty.to_token_stream()) {
            return Err(Error::new_spanned(ty, "a listener cannot be generic: name the types it takes"));
        }
        Ok(Self { ty: ty.clone(), header })
    }

    fn is(&self, extractor: &str) -> bool {
        self.header.is_none() && is_named(&self.ty, extractor)
    }
}

fn is_named(ty: &Type, name: &str) -> bool {
    matches!(ty, Type::Path(ty) if ty.path.segments.last().is_some_and(|last| last.ident == name))
}

fn mentions_impl(tokens: TokenStream) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(word) => word == "impl",
        TokenTree::Group(group) => mentions_impl(group.stream()),
        _ => false,
    })
}

fn self_form(receiver: &Receiver) -> Result<SelfForm> {
    let message = match &receiver.kind {
        ReceiverKind::Reference(_, _, None) => return Ok(SelfForm::Borrowed),
        ReceiverKind::Typed(_, ty) if is_named(ty, "Arc") => return Ok(SelfForm::InArc),
        ReceiverKind::Reference(..) => {
            "calls of a listener share `self`: take `&self`, and keep what changes in a `Mutex` or an atomic"
        }
        _ => "calls of a listener share `self`: take `&self` or `self: Arc<Self>`",
    };
    Err(Error::new_spanned(receiver, message))
}

fn is_header(attribute: &Attribute) -> bool {
    attribute.path().is_ident("header")
}

/// A bare `#[header]` means the header that is named as the parameter is.
fn header_name(attribute: &Attribute, pattern: &Pat) -> Result<Expr> {
    let name = match (&attribute.meta, pattern) {
        (Meta::List(list), _) => list.parse_args().ok(),
        (Meta::Path(_), Pat::Ident(variable)) => {
            let name = syn::LitStr::new(&variable.ident.unraw().to_string(), Span::call_site());
            Some(parse_quote!(#name))
        }
        _ => None,
    };
    name.ok_or_else(|| Error::new_spanned(attribute, "expected the header's name: `#[header(\"name\")]`"))
}

/// The compiler does not know `#[header]`.
pub(super) fn remove_header_attributes(signature: &mut Signature) {
    for input in &mut signature.inputs {
        if let FnArg::Typed(typed) = input {
            typed.attrs.retain(|attribute| !is_header(attribute));
        }
    }
}
