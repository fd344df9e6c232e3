//! One AMQP 0-9-1 connection: lapin keeps the connection, and messages go direct.
//!
//! Most programs depend on `amqp-rabbit`, which adds recovery, message properties and everything else on top of this.
//!
//! | To | Use |
//! |---|---|
//! | Connect, and learn of blocking or the end | [`Connection`] |
//! | Publish, consume, fetch and settle | [`Channel`], [`Consumer`] |
//! | Declare, bind and delete | [`TopologyChannel`] |
//! | Call lapin yourself | [`RawChannel`] |
//! | Run with no socket, thread or wall clock | [`dialer`] |
//! | Tell the broker's errors apart | [`BrokerError::refusal`] |
//!
//! Properties and arguments cross this API as the bytes that AMQP has for them. So nothing that another client puts in
//! a message can fail a connection.
//!
//! ```
//! use amqp_transport::*;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let broker = amqp_broker::Broker::start().await?;
//! # broker.declare_queue(amqp_broker::QueueSpec::new("greetings")).await?;
//! # let address = Address::new("127.0.0.1", broker.addr().port());
//! let connection = Connection::open(&OpenOptions::new(address)).await?;
//! let channel = connection.channel().await?;
//! let mut consumer = channel.consume("greetings", &ConsumeOptions::default()).await?;
//!
//! channel.publish(&Publication::without_properties("", "greetings", "hello".into())?).await?;
//!
//! let delivery = consumer.next().await?.ok_or("the queue was deleted")?;
//! assert_eq!(delivery.body, "hello");
//! channel.settle(delivery.tag, Settlement::Ack);
//! channel.close().await?;
//! # Ok(()) }
//! ```

mod channel;
mod connection;
mod consumer;
mod control;
mod delivery;
pub mod dialer;
mod driver;
mod error;
mod frame;
mod lease;
mod machine;
mod options;
mod publication;
mod raw;
mod refusal;
mod refusal_log;
mod topology;

pub use channel::{Channel, ChannelStatus};
pub use connection::Connection;
pub use consumer::Consumer;
pub use delivery::{ConsumeOptions, Delivery, Settlement};
pub use driver::connect_socket;
pub use error::{BrokerError, OpenError};
pub use frame::name_flaw;
pub use options::{Address, OpenOptions, TlsSettings};
pub use publication::{Notice, Publication, Return};
pub use raw::RawChannel;
pub use refusal::Refusal;
pub use refusal_log::{LoggedRefusal, RefusalLog};
/// The version of rustls that [`TlsSettings::client_config`] takes.
#[cfg(feature = "tls")]
pub use tokio_rustls::rustls;
pub use topology::{BindingCall, QueueCounts, TopologyCall, TopologyChannel};
