//! What the code that `#[rabbit_listener]` writes refers to.
//!
//! The functions change nothing at run time. Each checks one part of a handler's signature and then hides that part's
//! type, so a mistake is reported once, where it was made, and not again as "this is not a handler".

use std::sync::Arc;

use crate::{FromDelivery, IntoOutcome, Listener};

/// Lets `listeners()` of a `#[rabbit_listener] impl` be called on an [`Arc`] that other code shares.
pub trait SharedListeners {
    /// A listener for each annotated method.
    fn listeners(self: Arc<Self>) -> Vec<Listener>;
}

/// Lets `listener()` of an `impl` with `#[rabbit_handler]` methods be called on an [`Arc`] that other code shares.
pub trait SharedListener {
    /// The listener that picks a method by the type of the message.
    fn listener(self: Arc<Self>) -> Listener;
}

/// A type that is known only if `Self` is an extractor.
pub trait Parameter: Sized {
    /// `Self`.
    type Checked: Into<Self>;
}

impl<T: FromDelivery> Parameter for T {
    type Checked = T;
}

/// Checks a parameter.
pub fn parameter<T: Parameter>(value: T::Checked) -> T {
    value.into()
}

/// Checks a return type.
pub fn outcome<R: IntoOutcome<M> + Send, M>(returned: R) -> impl IntoOutcome<M> + Send {
    returned
}

/// Checks that a handler's future can move between threads.
pub fn sendable<F: Future + Send>(future: F) -> impl Future<Output = F::Output> + Send {
    future
}
