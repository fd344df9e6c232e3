use std::net::SocketAddr;
use std::time::Duration;

use super::Table;

/// An open connection.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ConnectionInfo {
    /// A number that this broker never gives to another connection.
    pub id: u64,
    /// The `connection_name` that the client gave.
    pub name: Option<String>,
    /// The client's address.
    pub peer: SocketAddr,
    /// Who logged in.
    pub user: String,
    /// The virtual host it opened.
    pub vhost: String,
    /// What the client said about itself.
    pub client_properties: Table,
    /// How many channels are open.
    pub channels: usize,
    /// The negotiated limit on channels.
    pub channel_max: u16,
    /// The negotiated frame size.
    pub frame_max: u32,
    /// The negotiated heartbeat; zero for none.
    pub heartbeat: Duration,
    /// Whether an alarm has blocked it.
    pub blocked: bool,
    /// Whether it is muted.
    pub muted: bool,
    /// When it connected, on the [broker's clock](super::Overview::clock).
    pub connected_at: Duration,
}

/// An open channel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChannelInfo {
    /// The [id](ConnectionInfo::id) of its connection.
    pub connection: u64,
    /// Its number on that connection.
    pub number: u16,
    /// Whether it is in confirm mode.
    pub confirming: bool,
    /// Whether it is transactional.
    pub transactional: bool,
    /// The prefetch that new consumers get; zero for no limit.
    pub prefetch: u16,
    /// The prefetch that its consumers share; zero for no limit.
    pub global_prefetch: u16,
    /// How many consumers it has.
    pub consumers: usize,
    /// Deliveries that are not yet settled.
    pub unacked: usize,
    /// Confirms that a [`ConfirmMode`](super::ConfirmMode) is holding back.
    pub unconfirmed: usize,
    /// Messages published on it so far.
    pub published: u64,
}

/// A consumer.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ConsumerInfo {
    /// The consumer tag.
    pub tag: String,
    /// The queue it consumes.
    pub queue: String,
    /// The [id](ConnectionInfo::id) of its connection.
    pub connection: u64,
    /// The number of its channel.
    pub channel: u16,
    /// Its prefetch; zero for no limit.
    pub prefetch: u16,
    /// Deliveries that it has not yet settled.
    pub unacked: usize,
    /// Whether its deliveries need no acknowledgement.
    pub no_ack: bool,
    /// Whether it asked to be the only consumer.
    pub exclusive: bool,
    /// False while it waits behind a single active consumer.
    pub active: bool,
    /// Arguments, such as `x-priority`.
    pub arguments: Table,
}
