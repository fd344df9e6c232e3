//! The attributes of amqp-rabbit. Use them through `amqp-rabbit` or `amqp-listener`, which re-export them.

mod crate_path;
mod rabbit_listener;
mod rabbit_test;

use proc_macro::TokenStream;

#[doc = include_str!("rabbit_listener/reference.md")]
#[proc_macro_attribute]
pub fn rabbit_listener(options: TokenStream, item: TokenStream) -> TokenStream {
    rabbit_listener::expand(options.into(), item.into()).into()
}

/// Marks a method that handles one type of message, in an `impl` block under [`macro@rabbit_listener`].
///
/// | Form | The method gets |
/// |---|---|
/// | `#[rabbit_handler(type_id = "com.shop.Paid")]` | Messages whose `__TypeId__` header or `type` property is this |
/// | `#[rabbit_handler(type_id = ["paid", "settled"])]` | Messages of any of these types |
/// | `#[rabbit_handler(default)]` | All other messages. With no default handler, they are parked |
#[proc_macro_attribute]
pub fn rabbit_handler(_options: TokenStream, item: TokenStream) -> TokenStream {
    rabbit_listener::stray_handler(item.into()).into()
}

/// Runs an async test with a broker of its own and a deadline. It needs the `test` feature of `amqp-rabbit`.
///
/// The test takes any of `Rabbit`, `Broker` and `BrokerHandle` from `amqp_rabbit::test`, and returns `()` or a `Result`.
/// One that takes only `Rabbit` runs on `AMQP_TEST_URL` when that is set.
///
/// | Option | Effect |
/// |---|---|
/// | `timeout = Duration::from_secs(5)` | The deadline; 60 s by default |
/// | `multi_thread` | tokio's multi-thread runtime instead of its current-thread one |
/// | `broker = Broker::builder().profile(..)` | Options for the bundled broker, on which the test then always runs |
#[proc_macro_attribute]
pub fn rabbit_test(options: TokenStream, item: TokenStream) -> TokenStream {
    rabbit_test::expand(options.into(), item.into()).into()
}
