use std::fmt;
use std::time::Duration;

/// Why a message left a queue without being acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeathReason {
    /// A consumer rejected it without requeueing.
    Rejected,
    /// It outlived its TTL.
    Expired,
    /// The queue was over its length limit.
    MaxLength,
    /// A quorum queue had delivered it too often.
    DeliveryLimit,
}

impl DeathReason {
    /// The reason as `x-death` spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Rejected => "rejected",
            Self::Expired => "expired",
            Self::MaxLength => "maxlen",
            Self::DeliveryLimit => "delivery_limit",
        }
    }
}

/// One thing that happened to a message, or a refusal.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// The place of this event among all that the broker has recorded, from 1.
    pub index: u64,
    /// When, on the [broker's clock](super::Overview::clock).
    pub at: Duration,
    /// The broker's number for the publish. It stays the same through delays and dead-lettering.
    pub serial: u64,
    /// The `message_id` property.
    pub message_id: Option<String>,
    /// The exchange that the message last went to.
    pub exchange: String,
    /// The routing key it then had.
    pub routing_key: String,
    /// The queue in which it happened, if any.
    pub queue: Option<String>,
    /// What happened.
    pub step: Step,
}

/// What an [`Event`] records.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// The broker took it from a publisher.
    Published,
    /// A delayed exchange holds it for this long.
    Delayed(Duration),
    /// It entered the queue.
    Routed,
    /// It matched no queue.
    Unroutable,
    /// The queue was full and refused it.
    Refused,
    /// It went to a client.
    Delivered {
        /// The consumer tag; `None` for a get.
        consumer: Option<String>,
        /// Whether it had been delivered before.
        redelivered: bool,
    },
    /// It was acknowledged, or needed no acknowledgement.
    Acked,
    /// It went back to the queue.
    Requeued,
    /// It was rejected without requeueing.
    Rejected,
    /// It outlived its TTL.
    Expired,
    /// It left the queue for the event's exchange.
    DeadLettered(DeathReason),
    /// It died in a queue that has no dead-letter exchange.
    Dropped(DeathReason),
    /// It was dropped on its way into the queue, because it had died there before with no rejection since.
    Cycled,
    /// It was discarded when the queue was purged or deleted.
    Purged,
    /// A stream's retention removed it.
    Trimmed,
    /// It had been acknowledged, and its channel closed before the quorum queue heard of that.
    AckLost,
    /// A user was refused a login, a connection, a publish or another operation. Only a publish has an exchange and
    /// a routing key in its event.
    Denied {
        /// Who was refused.
        user: String,
        /// What the broker said, which names any missing right.
        reason: String,
    },
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { serial, exchange, routing_key, .. } = self;
        let queue = self.queue.as_deref().unwrap_or_default();
        let address = format_args!("exchange {exchange:?} with key {routing_key:?}");
        if let Step::Denied { user, reason } = &self.step
            && exchange.is_empty()
            && routing_key.is_empty()
        {
            return write!(f, "user {user:?} was refused: {reason}");
        }
        write!(f, "message {serial} ")?;
        if let Some(id) = &self.message_id {
            write!(f, "({id:?}) ")?;
        }
        match &self.step {
            Step::Published => write!(f, "was published to {address}"),
            Step::Delayed(delay) => write!(f, "was delayed by {delay:?}"),
            Step::Routed => write!(f, "was routed to {queue:?}"),
            Step::Unroutable => write!(f, "matched no queue from {address}"),
            Step::Refused => write!(f, "was refused by {queue:?}, which is full"),
            Step::Delivered { redelivered: false, .. } => write!(f, "was delivered from {queue:?}"),
            Step::Delivered { redelivered: true, .. } => write!(f, "was redelivered from {queue:?}"),
            Step::Acked => write!(f, "was acked in {queue:?}"),
            Step::Requeued => write!(f, "was requeued in {queue:?}"),
            Step::Rejected => write!(f, "was rejected in {queue:?}"),
            Step::Expired => write!(f, "expired in {queue:?}"),
            Step::DeadLettered(reason) => {
                write!(f, "was dead-lettered ({}) from {queue:?} to {address}", reason.as_str())
            }
            Step::Dropped(reason) => {
                write!(f, "was dropped ({}): {queue:?} has no dead-letter exchange", reason.as_str())
            }
            Step::Cycled => write!(f, "was dropped: dead-lettering it to {queue:?} would be a cycle"),
            Step::Purged => write!(f, "was purged from {queue:?}"),
            Step::Trimmed => write!(f, "was removed from {queue:?} by its retention"),
            Step::AckLost => write!(f, "lost its ack in {queue:?}: the channel closed right after it"),
            Step::Denied { reason, .. } => write!(f, "was refused at {address}: {reason}"),
        }
    }
}
