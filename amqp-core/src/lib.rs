//! Messages, topology, configuration and the supervised connection of amqp-rabbit.

mod config;
mod convert;
mod message;
mod topology;

pub use config::{
    AckMode, Address, CircuitBreaker, ConfigError, ConnectionSettings, Credentials, CredentialsProvider,
    ListenerSettings, RabbitConfig, RetryPolicy, TemplateSettings, TlsSettings, TopologyMode, parse_concurrency,
};
pub use convert::{
    Compress, ConversionError, Converters, DecodeTarget, Decompress, Encodable, MessageConverter, MessagePostProcessor,
    TYPE_ID_HEADER, batch,
};
pub use message::{BoxError, Death, DeliveryInfo, DeliveryMode, FromValue, Message, MessageProperties, Table, Value};
pub use topology::{
    Binding, BindingBuilder, BindingRule, Destination, Exchange, ExchangeBuilder, ExchangeKind, InvalidTopology,
    Overflow, Queue, QueueBuilder, Topology,
};
