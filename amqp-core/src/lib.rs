//! Messages, topology, configuration and the supervised connection of amqp-rabbit.

mod admin;
mod backoff;
mod config;
mod connection;
mod convert;
mod error;
mod event;
mod health;
mod link;
mod message;
mod topology;
mod wire;

pub use config::{
    AckMode, Address, CircuitBreaker, ConfigError, ConnectionSettings, Credentials, CredentialsProvider,
    ListenerSettings, RabbitConfig, RetryPolicy, TemplateSettings, TlsSettings, TopologyMode,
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

pub use admin::{AdminError, QueueInfo, RabbitAdmin};
pub use connection::ConnectionRole;
pub use error::{BrokerError, ConnectError};
pub use event::{Event, Events};
pub use health::{ConnectionHealth, Health, ListenerHealth, ListenerState};
pub use link::RawChannel;
pub use wire::Returned;

use internal::{Backoff, Connections, deadline};

/// What the other crates of the framework build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::{
        backoff::{Backoff, deadline, pause_after_short_life},
        connection::{Connection, Connections},
        link::{
            Channel, ConfirmChannel, ConsumeOptions, Consumer, Errand, Link, Publication, Settlement, open_transport,
        },
        wire::{Incoming, Signal, fold_headers, unfold_headers},
    };
}
