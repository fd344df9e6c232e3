//! What a test function may take and return.

use super::{Broker, BrokerHandle, Rabbit};

/// A parameter of a test: [`Rabbit`], [`Broker`] or [`BrokerHandle`].
#[diagnostic::on_unimplemented(
    message = "a `#[rabbit_test]` cannot take `{Self}`",
    label = "not a fixture",
    note = "take `Rabbit`, `Broker` or `BrokerHandle` from `amqp_rabbit::test`, by value"
)]
pub trait Fixture {
    /// Whether a test that takes it has to run on the bundled broker.
    const NEEDS_BUNDLED_BROKER: bool;

    /// Makes the parameter.
    fn provide(rabbit: &Rabbit) -> Self;
}

impl Fixture for Rabbit {
    const NEEDS_BUNDLED_BROKER: bool = false;

    fn provide(rabbit: &Rabbit) -> Self {
        rabbit.clone()
    }
}

impl Fixture for Broker {
    const NEEDS_BUNDLED_BROKER: bool = true;

    fn provide(rabbit: &Rabbit) -> Self {
        rabbit.shared.broker.clone().expect("a test that takes the controls runs on the bundled broker")
    }
}

impl Fixture for BrokerHandle {
    const NEEDS_BUNDLED_BROKER: bool = true;

    fn provide(rabbit: &Rabbit) -> Self {
        Broker::provide(rabbit).handle()
    }
}

/// What a test returns: `()` or a `Result`.
#[diagnostic::on_unimplemented(message = "a `#[rabbit_test]` returns `()` or a `Result`, not `{Self}`")]
pub trait TestResult {
    /// Whether the test has failed, so that its report is to be shown.
    fn is_failure(&self) -> bool;
}

impl TestResult for () {
    fn is_failure(&self) -> bool {
        false
    }
}

impl<T, E> TestResult for Result<T, E> {
    fn is_failure(&self) -> bool {
        self.is_err()
    }
}

/// An async function or closure of up to three [`Fixture`]s.
#[diagnostic::on_unimplemented(
    message = "this cannot be run as a `#[rabbit_test]`",
    note = "a test is an async function that takes `Rabbit`, `Broker` or `BrokerHandle` from `amqp_rabbit::test`, by value"
)]
pub trait TestFn<Fixtures> {
    /// What the test returns.
    type Output;

    /// Whether any of its parameters needs the bundled broker.
    const NEEDS_BUNDLED_BROKER: bool;

    /// Makes its parameters, and runs it.
    fn call(self, rabbit: &Rabbit) -> impl Future<Output = Self::Output>;
}

macro_rules! test_fn {
    ($($fixture:ident),*) => {
        impl<F: AsyncFnOnce($($fixture),*) -> R, R, $($fixture: Fixture),*> TestFn<($($fixture,)*)> for F {
            type Output = R;

            const NEEDS_BUNDLED_BROKER: bool = false $(|| $fixture::NEEDS_BUNDLED_BROKER)*;

            async fn call(self, _rabbit: &Rabbit) -> R {
                self($($fixture::provide(_rabbit)),*).await
            }
        }
    };
}

test_fn!();
test_fn!(A);
test_fn!(A, B);
test_fn!(A, B, C);
