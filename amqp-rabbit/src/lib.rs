//! Spring AMQP for async Rust: topology in code, a [`RabbitTemplate`], annotated listeners and a bundled test broker.
//!
//! ```
//! use amqp_rabbit::prelude::*;
//!
//! #[rabbit_listener(queues = "squares")]
//! async fn square(Payload(number): Payload<u64>) -> Result<u64, BoxError> {
//!     Ok(number.checked_mul(number).ok_or("too large")?)
//! }
//!
//! # #[tokio::main] async fn main() -> Result<(), BoxError> {
//! # let broker = amqp_rabbit::test::Broker::start().await?;
//! # let url = broker.url();
//! let app = RabbitApp::new(RabbitConfig::from_url(url)?)
//!     .topology(QueueBuilder::durable("squares"))
//!     .listener(square::listener())
//!     .start()
//!     .await?;
//!
//! let answer: u64 = app.template().convert_send_and_receive("", "squares", &12).await?;
//! assert_eq!(answer, 144);
//! app.shutdown().await?;
//! # Ok(()) }
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | Configure | [`RabbitConfig`] |
//! | Declare | [`Topology`], [`QueueBuilder`], [`ExchangeBuilder`], [`BindingBuilder`], [`RabbitAdmin`] |
//! | Send, poll or call | [`RabbitTemplate`], [`SendBuilder`], [`SendError`] |
//! | Listen | [`macro@rabbit_listener`], [`Listener`], [`RabbitApp`] |
//! | Handle failures | [`HandlerError`], [`RetryPolicy`], [`Recoverer`], [`DeadLetters`] |
//! | Operate | [`AppHandle`], [`Health`], [`Event`] |
//!
//! | Feature | Adds |
//! |---|---|
//! | `tls` (default) | `amqps`, by rustls |
//! | `test` | The `test` module: `#[rabbit_test]`, its helpers and the bundled broker |
//! | `console` | `test`, and the broker's web console |
//! | `opentelemetry` | W3C trace context in message headers |
//! | `cli` | The `amqp-rabbit` command |

pub use amqp_listener::*;

pub mod prelude;
#[cfg(feature = "test")]
pub mod test;
