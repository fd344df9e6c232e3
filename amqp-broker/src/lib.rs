//! An AMQP 0-9-1 server that behaves as RabbitMQ 4.2 does, for tests and development.
//!
//! It keeps everything in memory. Any AMQP client can connect to it, and the test that started it can move its clock,
//! cause faults and look inside: see [`BrokerHandle`].
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> std::io::Result<()> {
//! let broker = amqp_broker::Broker::start().await?;
//! println!("connect to {}", broker.url());
//! broker.advance(std::time::Duration::from_secs(15 * 60)).await;
//! # Ok(()) }
//! ```

mod broker;
mod builder;
mod config;
#[cfg(feature = "console")]
mod console;
#[cfg(feature = "definitions")]
mod definitions;
mod engine;
mod handle;
#[cfg(feature = "definitions")]
mod json;
mod model;
mod server;
mod setup;
mod wire;

pub use broker::Broker;
pub use builder::{BrokerBuilder, Profile};
#[cfg(feature = "console")]
pub use console::Console;
#[cfg(feature = "definitions")]
pub use definitions::DefinitionsError;
pub use handle::BrokerHandle;
pub use model::{
    ApplyTo, Binding, ChannelInfo, ConfirmMode, ConnectionInfo, ConsumerInfo, ControlError, Counters, DeathReason,
    Destination, Event, ExchangeInfo, ExchangeSpec, Keep, Link, Message, Overview, Permissions, Policy, Properties,
    QueueInfo, QueueKind, QueueSpec, QueuedMessage, Setting, Source, Stage, Step, Table, TopicPermissions, UserInfo,
    UserLimit, Value, VhostInfo, VhostLimit,
};
pub use server::in_memory::InMemoryBroker;
