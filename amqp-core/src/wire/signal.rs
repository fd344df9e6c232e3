//! What the broker tells a publisher.

use crate::{BrokerError, Message};

#[derive(Debug)]
#[doc(hidden)]
pub enum Signal {
    /// It comes before the confirm of its message.
    Returned(Box<Returned>),
    /// An ack or a nack of the publish numbered `tag`, and with `multiple` of all before it.
    Confirmed { tag: u64, multiple: bool, ack: bool },
    /// The channel or its connection has ended.
    Closed(BrokerError),
}

/// A mandatory message that the broker could not route, as it came back.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Returned {
    /// The message.
    pub message: Message,
    /// The broker's reply code: 312 for no route.
    pub code: u16,
    /// The broker's reply text.
    pub text: String,
    /// The exchange that it was sent to.
    pub exchange: String,
    /// The routing key that it was sent with.
    pub routing_key: String,
}

impl Returned {
    /// A message that no queue is there for.
    #[doc(hidden)]
    pub fn no_route(exchange: impl Into<String>, routing_key: impl Into<String>, message: Message) -> Self {
        Self { message, code: 312, text: "NO_ROUTE".into(), exchange: exchange.into(), routing_key: routing_key.into() }
    }
}
