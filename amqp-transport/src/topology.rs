//! Declaring, binding and deleting.

use std::fmt;

use crate::{BrokerError, Connection, control::ControlChannel};

/// lapin remembers every declaration and binding of a channel, repeats included, until that channel closes.
const CALLS_PER_CHANNEL: u32 = 256;

/// One request about exchanges, queues or bindings.
///
/// `arguments` are the entries of a field table, without the size that precedes them.
#[derive(Clone, Copy, Debug)]
pub enum TopologyCall<'a> {
    /// Makes an exchange, or checks the settings of the one that exists.
    DeclareExchange {
        /// Its name.
        name: &'a str,
        /// Its type, such as `topic`.
        kind: &'a str,
        /// Whether only to check that it exists.
        passive: bool,
        /// Whether it survives a broker restart.
        durable: bool,
        /// Whether it is deleted when its last binding is.
        auto_delete: bool,
        /// Whether only other exchanges can send to it.
        internal: bool,
        /// Its arguments.
        arguments: &'a [u8],
    },
    /// Makes a queue, or checks the settings of the one that exists.
    DeclareQueue {
        /// Its name.
        name: &'a str,
        /// Whether it survives a broker restart.
        durable: bool,
        /// Whether it belongs to this connection and ends with it.
        exclusive: bool,
        /// Whether it is deleted when its last consumer leaves.
        auto_delete: bool,
        /// Its arguments.
        arguments: &'a [u8],
    },
    /// Counts the messages and consumers of the queue with this name, which has to exist.
    CountQueue(&'a str),
    /// Binds a queue to an exchange.
    BindQueue(BindingCall<'a>),
    /// Removes a queue's binding.
    UnbindQueue(BindingCall<'a>),
    /// Binds an exchange to another.
    BindExchange(BindingCall<'a>),
    /// Removes an exchange's binding.
    UnbindExchange(BindingCall<'a>),
    /// Deletes the exchange with this name.
    DeleteExchange(&'a str),
    /// Deletes the queue with this name, and counts the messages that it had.
    DeleteQueue(&'a str),
    /// Drops the ready messages of the queue with this name, and counts them.
    PurgeQueue(&'a str),
}

/// A binding to add or remove.
#[derive(Clone, Copy, Debug)]
pub struct BindingCall<'a> {
    /// The exchange that messages come from.
    pub source: &'a str,
    /// The queue or exchange that they go to.
    pub destination: &'a str,
    /// The key or pattern to match.
    pub routing_key: &'a str,
    /// The entries of its field table.
    pub arguments: &'a [u8],
}

/// What the broker says of a queue. A count that a call does not give is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueCounts {
    /// The messages that are ready.
    pub messages: u32,
    /// The consumers.
    pub consumers: u32,
}

/// Makes topology calls, one at a time. It opens a channel when it needs one, so it outlives a refusal or a time-out.
/// Dropping it closes that channel.
pub struct TopologyChannel {
    connection: Connection,
    /// The channel, if its last call succeeded, and how many calls it has made.
    idle: Option<(Box<dyn ControlChannel>, u32)>,
}

impl TopologyChannel {
    pub(crate) fn new(connection: Connection) -> Self {
        Self { connection, idle: None }
    }

    /// The connection that it works on.
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Makes one call. If this is cancelled or times out, the call may still take effect.
    pub async fn call(&mut self, call: TopologyCall<'_>) -> Result<QueueCounts, BrokerError> {
        let driver = self.connection.driver();
        // The channel is taken out, so that it closes unless this call runs to a good end.
        let (channel, calls) = match self.idle.take() {
            Some((channel, calls)) if channel.is_open() && calls < CALLS_PER_CHANNEL => (channel, calls),
            worn_out => {
                if let Some((channel, _)) = worn_out {
                    let _ = driver.answer(channel.close()).await;
                }
                (self.connection.control_channel().await?, 0)
            }
        };
        let counts = driver.answer(channel.call(call)).await?;
        self.idle = Some((channel, calls + 1));
        Ok(counts)
    }
}

impl fmt::Debug for TopologyChannel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TopologyChannel").field(&self.connection).finish()
    }
}
