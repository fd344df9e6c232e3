//! What the code that `#[rabbit_listener]` writes refers to.
//!
//! The checks change nothing at run time. Each looks at one part of a handler's signature and hides it if it does not
//! fit, so a mistake is reported once, where it was made, and not again as "this is not a handler".

use std::{marker::PhantomData, sync::Arc};

use amqp_core::Value;
pub use amqp_core::{BindingBuilder, ExchangeBuilder, QueueBuilder, Table, Topology};

use crate::{FromDelivery, Given, IntoOutcome, Listener, Setting};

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

/// Passes on a parameter of type `T`, or an outcome of type `T` with its marker `M`.
///
/// Where `T` does not fit, the compiler passes over the inherent method and finds the one of [`Unfit`].
pub struct Check<T, M = ()>(PhantomData<(T, M)>);

impl<T, M> Check<T, M> {
    /// The only value.
    pub const NEW: Self = Self(PhantomData);
}

impl<T: FromDelivery> Check<T> {
    /// The parameter.
    pub fn parameter(self, value: T) -> T {
        value
    }
}

impl<T: IntoOutcome<M>, M> Check<T, M> {
    /// The outcome.
    pub fn outcome(self, returned: T) -> T {
        returned
    }
}

/// Methods that never compile. Their bounds give the error, and their signatures leave a valid handler behind.
pub trait Unfit<T, M>: Sized {
    /// Reports that `T` is no extractor.
    fn parameter(self, _: String) -> T
    where
        T: FromDelivery,
    {
        unreachable!("an extractor has the inherent method")
    }

    /// Reports that `T` is no outcome.
    fn outcome(self, _: T)
    where
        T: IntoOutcome<M>,
    {
    }
}

impl<T, M> Unfit<T, M> for Check<T, M> {}

/// Checks that a handler's future can move between threads.
pub fn sendable<F: Future + Send>(future: F) -> impl Future<Output = F::Output> + Send {
    future
}

/// One of a list of arguments or headers, whose values may have different types.
pub fn entry(name: impl Into<String>, value: impl Into<Value>) -> (String, Value) {
    (name.into(), value.into())
}

/// What an option of the attribute may give for a number of handlers or messages: any integer, or text.
///
/// The attribute checks a literal itself. Another expression that is out of range fails the start.
#[diagnostic::on_unimplemented(message = "expected a number or a string, found `{Self}`", label = "not a count")]
pub trait Count {
    /// The value as the listener's method takes it.
    fn into_count(self) -> Given<u16>;
}

macro_rules! counts {
    (numbers: $($number:ty),+; texts: $($text:ty),+) => {
        $(#[diagnostic::do_not_recommend]
        impl Count for $number {
            fn into_count(self) -> Given<u16> {
                u16::try_from(self).map_or_else(|_| Given::Text(self.to_string()), Given::Value)
            }
        })+
        $(#[diagnostic::do_not_recommend]
        impl Count for $text {
            fn into_count(self) -> Given<u16> {
                self.into_given()
            }
        })+
    };
}

counts!(numbers: u8, u16, u32, u64, usize, i32, i64; texts: &str, String);
