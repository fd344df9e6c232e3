//! Messages, converters, topology, configuration and the supervised connections of amqp-rabbit.
//!
//! Most programs depend on `amqp-rabbit`, which re-exports what is at the top of this crate. The modules are what the
//! template and the listeners are built on.

mod admin;
mod clock;
mod config;
pub mod connection;
mod convert;
mod error;
mod message;
pub mod time;
mod topology;
pub mod wire;

pub use admin::{AdminError, QueueInfo, RabbitAdmin};
pub use amqp_transport::{Address, BrokerError, RawChannel, Refusal, TlsSettings};
pub use clock::Clock;
pub use config::{
    AckMode, CircuitBreaker, ConfigError, ConnectionSettings, Credentials, CredentialsProvider, DEFAULT_DELAY_LADDER,
    ListenerSettings, RabbitConfig, RateLimit, RecovererSetting, RetryPolicy, TemplateSettings, TopologyMode, parse,
};
pub use connection::{ConnectionHealth, ConnectionRole};
pub use convert::{
    Compress, ConversionError, Converters, DecodeTarget, Decompress, Encodable, MessageConverter, MessagePostProcessor,
    TYPE_ID_HEADER, batch,
};
pub use error::ConnectError;
pub use message::{BoxError, Death, DeliveryInfo, DeliveryMode, FromValue, Message, MessageProperties, Table, Value};
pub use topology::{
    Binding, BindingBuilder, BindingRule, Destination, Exchange, ExchangeBuilder, ExchangeKind, InvalidTopology,
    Overflow, Queue, QueueBuilder, Topology,
};
