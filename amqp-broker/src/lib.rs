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
mod engine;
mod handle;
mod model;
mod server;
mod wire;

pub use broker::Broker;
pub use builder::{BrokerBuilder, Profile};
#[cfg(feature = "console")]
pub use console::{Console, DefinitionsError};
pub use handle::BrokerHandle;
pub use model::{
    Binding, ChannelInfo, ConfirmMode, ConnectionInfo, ConsumerInfo, ControlError, Counters, DeathReason, Destination,
    Event, ExchangeInfo, ExchangeSpec, Keep, Message, Overview, Properties, QueueInfo, QueueKind, QueueSpec,
    QueuedMessage, Stage, Step, Table, Value,
};
