use std::num::NonZeroU64;
use std::time::Duration;

/// How publishes are confirmed. Changing the mode sends the confirms that were held back, in the new manner.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConfirmMode {
    /// At once. Publishes that arrive together share one `multiple` ack.
    #[default]
    Normal,
    /// At once, with one frame for each publish.
    Single,
    /// Each publish is discarded and nacked.
    Nack,
    /// Messages are routed as usual, and no confirm is sent.
    Withhold,
    /// Confirms are gathered for 10 ms and sent one by one, newest first.
    Reorder,
    /// Confirms are gathered for 10 ms and sent as one `multiple` ack.
    Coalesce,
}

/// A point in a connection's life at which the broker can fall silent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// The socket is accepted, and `connection.start` never comes.
    Accept,
    /// The login gets no answer.
    Login,
    /// `connection.open` gets no answer.
    Open,
    /// `channel.open` gets no answer.
    ChannelOpen,
    /// `channel.close` gets no answer.
    ChannelClose,
    /// `connection.close` gets no answer.
    Close,
}

/// What survives a restart, besides users, virtual hosts and what is set on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    /// Durable exchanges and queues, the bindings between them, and persistent messages.
    Durable,
    /// Nothing, as when a node is replaced.
    Nothing,
}

/// The network between the broker and its clients. The default is as fast as the real one.
///
/// ```
/// # use std::time::Duration;
/// let far = amqp_broker::Link::default().round_trip(Duration::from_millis(50)).bytes_per_second(1_000_000);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Link {
    pub(crate) round_trip: Duration,
    pub(crate) bytes_per_second: Option<NonZeroU64>,
}

impl Link {
    /// Delays each direction by half of `round_trip`, in real time.
    #[must_use]
    pub fn round_trip(self, round_trip: Duration) -> Self {
        Self { round_trip, ..self }
    }

    /// Limits each direction to this rate, which all connections share. Zero means no limit.
    #[must_use]
    pub fn bytes_per_second(self, rate: u64) -> Self {
        Self { bytes_per_second: NonZeroU64::new(rate), ..self }
    }
}
