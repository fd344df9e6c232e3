//! The name under which the user's crate knows the framework.

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::{Ident, Span};

/// The first of `packages` that the user's manifest names. Without a manifest, the last one under its own name.
pub(crate) fn crate_path(packages: &[&str], span: Span) -> proc_macro2::TokenStream {
    let named = |package: &&str| match crate_name(package).ok()? {
        FoundCrate::Name(name) => Some(name),
        // Not `crate`: a package's doctests and examples are crates of their own.
        FoundCrate::Itself => Some(package.to_string()),
    };
    let name = packages.iter().find_map(named).unwrap_or_else(|| packages.last().unwrap_or(&"amqp-rabbit").to_string());
    let name = Ident::new(&name.replace('-', "_"), span);
    quote::quote_spanned!(span=> ::#name)
}
