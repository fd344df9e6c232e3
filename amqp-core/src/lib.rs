//! Messages, topology, configuration and the supervised connection of amqp-rabbit.

mod config;

pub use config::{
    AckMode, Address, CircuitBreaker, ConfigError, ConnectionSettings, Credentials, CredentialsProvider,
    ListenerSettings, RabbitConfig, RetryPolicy, TemplateSettings, TlsSettings, TopologyMode, parse_concurrency,
};
