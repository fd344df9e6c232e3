use crate::message::Table;

pub(super) const ANONYMOUS_PREFIX: &str = "anonymous.gen-";
pub(super) const QUEUE_TYPE: &str = "x-queue-type";
pub(super) const DELIVERY_LIMIT: &str = "x-delivery-limit";
/// RabbitMQ 3 has no way to say "no limit".
pub(super) const NO_DELIVERY_LIMIT: i32 = i32::MAX;
pub(super) const DEAD_LETTER_EXCHANGE: &str = "x-dead-letter-exchange";
pub(super) const DEAD_LETTER_ROUTING_KEY: &str = "x-dead-letter-routing-key";

/// A queue to declare. [`QueueBuilder`](crate::QueueBuilder) makes one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Queue {
    /// Its name.
    pub name: String,
    /// Whether it survives a broker restart.
    pub durable: bool,
    /// Whether it belongs to one connection and ends with it.
    pub exclusive: bool,
    /// Whether it is deleted when its last consumer leaves.
    pub auto_delete: bool,
    /// Its arguments, exactly as they are declared.
    pub arguments: Table,
    /// Whether it is to have no delivery limit, should the virtual host's default make it a quorum queue.
    pub(super) lifts_delivery_limit: bool,
}

/// Compares the public fields.
impl PartialEq for Queue {
    fn eq(&self, other: &Self) -> bool {
        let flags = |queue: &Self| (queue.durable, queue.exclusive, queue.auto_delete);
        self.name == other.name && flags(self) == flags(other) && self.arguments == other.arguments
    }
}

impl Queue {
    /// The declaration to try first, if this may turn out to be a quorum queue that is to have no delivery limit.
    pub(crate) fn if_quorum(&self) -> Option<Self> {
        if !self.lifts_delivery_limit {
            return None;
        }
        let mut queue = self.clone();
        queue.arguments.insert(DELIVERY_LIMIT, NO_DELIVERY_LIMIT);
        Some(queue)
    }

    /// Whether it is declared as a quorum queue.
    pub fn is_quorum(&self) -> bool {
        self.text(QUEUE_TYPE) == Some("quorum")
    }

    /// Whether it is declared as a stream.
    pub fn is_stream(&self) -> bool {
        self.text(QUEUE_TYPE) == Some("stream")
    }

    /// Whether its name was made up by [`QueueBuilder::anonymous`](crate::QueueBuilder::anonymous).
    pub fn is_anonymous(&self) -> bool {
        self.name.starts_with(ANONYMOUS_PREFIX)
    }

    /// The exchange that its dead letters go to.
    pub fn dead_letter_exchange(&self) -> Option<&str> {
        self.text(DEAD_LETTER_EXCHANGE)
    }

    /// The key that its dead letters get in place of their own.
    pub fn dead_letter_routing_key(&self) -> Option<&str> {
        self.text(DEAD_LETTER_ROUTING_KEY)
    }

    pub(super) fn text(&self, argument: &str) -> Option<&str> {
        self.arguments.get(argument)?.as_str()
    }
}

/// Its name, so that a queue can stand wherever one is named.
impl AsRef<str> for Queue {
    fn as_ref(&self) -> &str {
        &self.name
    }
}

/// What a full queue does with one more message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Overflow {
    /// Drops or dead-letters its oldest message. This is the broker's default.
    DropHead,
    /// Refuses the new message, so that its send fails.
    RejectPublish,
    /// Refuses the new message and dead-letters it. Classic queues only.
    RejectPublishDlx,
}

impl Overflow {
    /// The value of the `x-overflow` argument.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::DropHead => "drop-head",
            Self::RejectPublish => "reject-publish",
            Self::RejectPublishDlx => "reject-publish-dlx",
        }
    }
}
