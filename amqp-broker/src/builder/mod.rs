//! Options for a broker that is about to start.

mod access;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use crate::config::Config;
use crate::setup::Setup;
use crate::wire::MIN_FRAME_MAX;
use crate::{Broker, InMemoryBroker, Link};

/// A way in which the broker differs from RabbitMQ 4.2 with the delayed-message plugin. Profiles add up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Profile {
    /// Refuse delayed exchanges, as stock RabbitMQ does
    #[cfg_attr(feature = "cli", value(name = "no-delay-plugin"))]
    WithoutDelayPlugin,
    /// Follow the rules of RabbitMQ 4.3
    #[cfg_attr(feature = "cli", value(name = "4.3"))]
    RabbitMq43,
    /// Be strict: quorum queues by default, at most 10,000 messages in a queue with reject-publish, a delivery limit of 5, and no delay plugin
    Production,
    /// Have quorum queues take 50 ms to write, so that confirms, deliveries and length limits lag
    SlowQuorum,
}

/// Options for a [`Broker`]. The defaults are RabbitMQ's, on a free loopback port.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> std::io::Result<()> {
/// use amqp_broker::{Broker, Profile};
///
/// let broker = Broker::builder().user("app", "secret").vhost("orders").profile(Profile::RabbitMq43).start().await?;
/// assert_eq!(broker.vhosts().await, ["/", "orders"]);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use = "a builder does nothing until it is started"]
pub struct BrokerBuilder {
    pub(crate) listen: SocketAddr,
    pub(crate) link: Link,
    pub(crate) config: Config,
    pub(crate) setup: Setup,
}

impl Default for BrokerBuilder {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            link: Link::default(),
            config: Config::default(),
            setup: Setup::default(),
        }
    }
}

impl BrokerBuilder {
    /// The address to listen on. Port 0 picks a free one.
    pub fn listen(mut self, address: SocketAddr) -> Self {
        self.listen = address;
        self
    }

    /// Puts a round trip and a bandwidth between the broker and its clients.
    pub fn link(mut self, link: Link) -> Self {
        self.link = link;
        self
    }

    /// Adds a profile.
    pub fn profile(mut self, profile: Profile) -> Self {
        match profile {
            Profile::WithoutDelayPlugin => self.config.delay_plugin = false,
            Profile::RabbitMq43 => self.config.rules_4_3 = true,
            Profile::Production => self.config.make_strict(),
            Profile::SlowQuorum => self.config.slow_quorum = true,
        }
        self
    }

    /// The most channels on one connection; 0 for no limit. The default is 2,047.
    pub fn channel_max(mut self, channels: u16) -> Self {
        self.config.channel_max = channels;
        self
    }

    /// The largest frame, at least 8,192 bytes. The default is 128 KiB.
    pub fn frame_max(mut self, bytes: u32) -> Self {
        self.config.frame_max = bytes;
        self
    }

    /// The heartbeat that the broker proposes, rounded up to seconds. The default is 60 s; the client has the last word.
    pub fn heartbeat(mut self, interval: Duration) -> Self {
        self.config.heartbeat_seconds = interval.as_millis().div_ceil(1000).try_into().unwrap_or(u16::MAX);
        self
    }

    /// The largest message body. The default is 16 MiB.
    pub fn max_message_size(mut self, bytes: usize) -> Self {
        self.config.max_message_size = bytes;
        self
    }

    /// How many bytes of messages the broker holds before it blocks publishers. The default is 2 GiB.
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.config.memory_limit = bytes;
        self
    }

    /// How long a delivery may stay unsettled, on the broker's clock. The default is 30 minutes.
    pub fn consumer_timeout(mut self, timeout: Duration) -> Self {
        self.config.consumer_timeout = timeout;
        self
    }

    /// How long a client may take to open its connection, in real time. The default is 10 s.
    pub fn handshake_timeout(mut self, timeout: Duration) -> Self {
        self.config.handshake_timeout = timeout;
        self
    }

    /// Keeps the last `events` things that happened to messages, for [`events`](crate::BrokerHandle::events).
    /// By default none are kept.
    pub fn journeys(mut self, events: usize) -> Self {
        self.config.journey_capacity = events;
        self
    }

    /// Starts the broker. It accepts connections as soon as this returns. Cancelling the call stops it again.
    pub async fn start(self) -> io::Result<Broker> {
        self.check()?;
        Broker::launch(self).await
    }

    /// Starts the broker on the caller's runtime, where all its times follow tokio's clock, paused or not. `seed`
    /// fixes its random choices. This is for a simulation.
    ///
    /// # Panics
    /// Outside a tokio `LocalRuntime` or `LocalSet`.
    pub fn start_in_memory(self, seed: u64) -> io::Result<InMemoryBroker> {
        self.check()?;
        InMemoryBroker::launch(self, seed)
    }

    fn check(&self) -> io::Result<()> {
        if self.config.frame_max < MIN_FRAME_MAX {
            let reason = format!("frame_max is {}, and must be at least {MIN_FRAME_MAX}", self.config.frame_max);
            return Err(io::Error::new(io::ErrorKind::InvalidInput, reason));
        }
        Ok(())
    }
}
