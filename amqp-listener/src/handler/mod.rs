//! Functions as handlers.

mod by_type;
mod error;
mod middleware;
mod outcome;

use std::{
    marker::PhantomData,
    panic::resume_unwind,
    sync::{Arc, atomic::Ordering},
};

pub use by_type::ByType;
pub use error::{Disposition, HandlerError};
use futures::{FutureExt, future::BoxFuture};
pub use middleware::{Middleware, Next};
pub(crate) use outcome::Kind as OutcomeKind;
pub use outcome::{IntoOutcome, Outcome};

use crate::{Delivery, FromDelivery, Needs};

/// How one handler call ended.
pub type HandlerResult = Result<Outcome, HandlerError>;

/// An async function of up to twelve [extractors](FromDelivery) that returns an [outcome](IntoOutcome).
///
/// `Args` only tells the implementations apart.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a handler",
    note = "a handler is an `async fn` whose future is `Send`, or a plain `fn` wrapped in `blocking(..)`",
    note = "`#[rabbit_listener]` on the function points to the parameter or return type that does not fit"
)]
pub trait Handler<Args>: Send + Sync + 'static {
    /// Extracts the parameters from the delivery, and calls the handler with them.
    fn call<'a>(&'a self, delivery: Delivery<'a>) -> BoxFuture<'a, HandlerResult>;

    /// What its parameters need from the app, which is checked at the start.
    fn needs(&self) -> Needs;
}

/// A handler that runs on tokio's blocking threads. See [`blocking`].
#[derive(Debug)]
pub struct Blocking<F>(Arc<F>);

/// Makes a handler of a plain function, which may block. A thread cannot be cancelled, so it has no time-out.
pub fn blocking<F>(function: F) -> Blocking<F> {
    Blocking(Arc::new(function))
}

macro_rules! handlers {
    () => { handlers!(@impl); };
    ($first:ident $($rest:ident)*) => {
        handlers!(@impl $first $($rest)*);
        handlers!($($rest)*);
    };
    (@impl $($arg:ident)*) => {
        #[allow(non_snake_case)]
        #[diagnostic::do_not_recommend]
        impl<F, Fut, M, $($arg: FromDelivery),*> Handler<(M, $($arg,)*)> for F
        where
            F: Fn($($arg),*) -> Fut + Send + Sync + 'static,
            Fut: Future<Output: IntoOutcome<M>> + Send + 'static,
        {
            fn call<'a>(&'a self, delivery: Delivery<'a>) -> BoxFuture<'a, HandlerResult> {
                async move {
                    $(let $arg = $arg::from_delivery(delivery)?;)*
                    self($($arg),*).await.into_outcome(delivery.template().converters())
                }
                .boxed()
            }

            fn needs(&self) -> Needs {
                #[allow(unused_mut)]
                let mut needs = Needs { replies: Fut::Output::replies(), ..Needs::default() };
                $($arg::needs(&mut needs);)*
                needs
            }
        }

        #[allow(non_snake_case)]
        #[diagnostic::do_not_recommend]
        impl<F, R, M, $($arg: FromDelivery),*> Handler<(M, $($arg,)*)> for Blocking<F>
        where
            F: Fn($($arg),*) -> R + Send + Sync + 'static,
            R: IntoOutcome<M> + Send + 'static,
        {
            fn call<'a>(&'a self, delivery: Delivery<'a>) -> BoxFuture<'a, HandlerResult> {
                async move {
                    $(let $arg = $arg::from_delivery(delivery)?;)*
                    let function = self.0.clone();
                    delivery.job.blocks.store(true, Ordering::Relaxed);
                    run_blocking(move || function($($arg),*)).await.into_outcome(delivery.template().converters())
                }
                .boxed()
            }

            fn needs(&self) -> Needs {
                #[allow(unused_mut)]
                let mut needs = Needs { replies: R::replies(), ..Needs::default() };
                $($arg::needs(&mut needs);)*
                needs
            }
        }
    };
}

handlers!(A1 A2 A3 A4 A5 A6 A7 A8 A9 A10 A11 A12);

async fn run_blocking<R: Send + 'static>(call: impl FnOnce() -> R + Send + 'static) -> R {
    let span = tracing::Span::current();
    match tokio::task::spawn_blocking(move || span.in_scope(call)).await.map_err(|error| error.try_into_panic()) {
        Ok(returned) => returned,
        Err(Ok(panic)) => resume_unwind(panic),
        // The runtime is shutting down, which is no failure of the message.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// A handler without its types.
pub(crate) type Endpoint = Box<dyn Handler<()>>;

pub(crate) fn erase<Args: 'static>(handler: impl Handler<Args>) -> Endpoint {
    struct Erased<H, Args>(H, PhantomData<fn(Args)>);

    impl<H: Handler<Args>, Args: 'static> Handler<()> for Erased<H, Args> {
        fn call<'a>(&'a self, delivery: Delivery<'a>) -> BoxFuture<'a, HandlerResult> {
            self.0.call(delivery)
        }

        fn needs(&self) -> Needs {
            self.0.needs()
        }
    }

    Box::new(Erased(handler, PhantomData))
}
