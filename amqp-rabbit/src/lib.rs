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
//! | `config-files` (default) | [`RabbitConfig`] from YAML, TOML and `.properties` files |
//! | `tls` (default) | `amqps`, by rustls |
//! | `test` | The `test` module: `#[rabbit_test]`, its helpers and the bundled broker |
//! | `console` | `test`, and the broker's web console |
//! | `opentelemetry` | W3C trace context in message headers |
//! | `cli` | The `amqp-rabbit` command |

pub mod prelude;
#[cfg(feature = "test")]
pub mod test;

// Configuration.
pub use amqp_core::{
    AckMode, Address, CircuitBreaker, Clock, ConfigError, ConnectionSettings, Credentials, CredentialsProvider,
    DEFAULT_DELAY_LADDER, ListenerSettings, RabbitConfig, RateLimit, RecovererSetting, RetryPolicy, TemplateSettings,
    TlsSettings, TopologyMode,
};
#[cfg(feature = "tls")]
pub use amqp_transport::rustls;

// Messages and their conversion.
pub use amqp_core::{
    BoxError, Compress, ConversionError, Converters, Death, DecodeTarget, Decompress, DeliveryInfo, DeliveryMode,
    Encodable, FromValue, Message, MessageConverter, MessagePostProcessor, MessageProperties, TYPE_ID_HEADER, Table,
    Value, batch,
};
pub use amqp_listener::Bytes;

// Topology.
pub use amqp_core::{
    AdminError, Binding, BindingBuilder, BindingRule, Destination, Exchange, ExchangeBuilder, ExchangeKind,
    InvalidTopology, Overflow, Queue, QueueBuilder, QueueInfo, RabbitAdmin, RawChannel, Topology,
};

// Sending, polling and requests.
pub use amqp_template::{
    Confirm, DelayLevel, Delays, MAX_DELAY, PendingSend, RabbitTemplate, ReceiveBuilder, ReceiveError, RemoteError,
    Reply, RequestError, Returned, SendBuilder, SendError, Transaction, WaitingDelays,
};

// Listeners, and what their handlers take and return.
pub use amqp_listener::{
    AckError, Acknowledgment, Batch, Blocking, ByType, Delivery, FromDelivery, Given, Handler, HandlerResult, Header,
    IntoOutcome, Listener, Middleware, NamedHeader, Names, Needs, Next, Outcome, Payload, Setting, Settled,
    SharedListener, SharedListeners, State, StreamOffset, async_trait, blocking, macro_support, rabbit_handler,
    rabbit_listener,
};

// Failures.
pub use amqp_listener::{Disposition, HandlerError, Park, ParkAndReject, Recovered, Recoverer, Reject, Republish};
pub use amqp_template::{DeadLetter, DeadLetters, DryRun, FailedMessage, Replayed};

// Running an app.
pub use amqp_core::{BrokerError, ConnectError, ConnectionHealth, ConnectionRole, Refusal};
pub use amqp_listener::{AppHandle, ListenerHandle, RabbitApp, RunningApp, ShutdownError, StartError};
pub use amqp_template::{Event, Events, Health, ListenerHealth, ListenerState};
pub use amqp_transport::{LoggedRefusal, RefusalLog};
