//! What can go wrong with a send, a receive or a request.

use std::time::Duration;

use amqp_core::{BrokerError, ConversionError};

use crate::{RemoteError, Returned};

/// Why a send did not end with the message in a queue.
///
/// Only after [`OutcomeUnknown`](Self::OutcomeUnknown) or [`Nacked`](Self::Nacked) can sending again duplicate it.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// No queue is bound for it. Here is the message back.
    #[error(
        "no queue takes messages sent to exchange '{}' with key '{}' ({} {}). \
         Bind one, or call allow_unroutable()", .0.exchange, .0.routing_key, .0.code, .0.text
    )]
    Unroutable(Box<Returned>),
    /// A queue did not take it: it is full, or lost its leader. Other queues may have it.
    #[error("the broker nacked the message to exchange '{exchange}' with key '{routing_key}': a queue is full or down")]
    Nacked {
        /// Where it was sent.
        exchange: String,
        /// Its routing key.
        routing_key: String,
    },
    /// The broker refused it: no such exchange (404), no permission (403), or too large or a wrong `user_id` (406).
    #[error("the broker refused the message to exchange '{exchange}' with key '{routing_key}': {code} {text}")]
    Refused {
        /// Where it was sent.
        exchange: String,
        /// Its routing key.
        routing_key: String,
        /// The broker's reply code.
        code: u16,
        /// The broker's reply text.
        text: String,
    },
    /// It is in no queue, so it is safe to send again.
    #[error("the message to exchange '{exchange}' with key '{routing_key}' was not sent: {cause}")]
    NotSent {
        /// Where it was to go.
        exchange: String,
        /// Its routing key.
        routing_key: String,
        /// What was in the way.
        cause: BrokerError,
    },
    /// It left, and no confirm came. The broker may or may not have it.
    #[error(
        "the message to exchange '{exchange}' with key '{routing_key}' may or may not have arrived: {cause}. \
         Sending it again can duplicate it"
    )]
    OutcomeUnknown {
        /// Where it was sent.
        exchange: String,
        /// Its routing key.
        routing_key: String,
        /// Why no confirm came.
        cause: BrokerError,
    },
    /// It cannot be sent as it is: it did not convert, a post-processor failed, or something is over a limit.
    #[error("the message to exchange '{exchange}' with key '{routing_key}' cannot be sent: {reason}")]
    Invalid {
        /// Where it was to go.
        exchange: String,
        /// Its routing key.
        routing_key: String,
        /// What is wrong with it.
        reason: String,
    },
}

impl SendError {
    /// Whether the same send may work later, with nothing changed.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Nacked { .. } => true,
            Self::NotSent { cause, .. } | Self::OutcomeUnknown { cause, .. } => *cause != BrokerError::Closed,
            Self::Unroutable(_) | Self::Refused { .. } | Self::Invalid { .. } => false,
        }
    }

    /// A name for metrics and spans.
    pub(crate) fn label(&self) -> &'static str {
        match self {
            Self::Unroutable(_) => "unroutable",
            Self::Nacked { .. } => "nacked",
            Self::Refused { .. } => "refused",
            Self::NotSent { .. } => "not_sent",
            Self::OutcomeUnknown { .. } => "unknown",
            Self::Invalid { .. } => "invalid",
        }
    }
}

/// A [`SendError`] without its address.
#[derive(Debug)]
pub(crate) enum Failure {
    Unroutable(Box<Returned>),
    Nacked,
    /// It is in no queue, for this reason.
    Stopped(BrokerError),
    Unknown(BrokerError),
}

impl Failure {
    pub(crate) fn invalid(reason: impl ToString) -> Self {
        Self::Stopped(BrokerError::Invalid(reason.to_string()))
    }

    pub(crate) fn at(self, exchange: &str, routing_key: &str) -> SendError {
        let (exchange, routing_key) = (exchange.to_owned(), routing_key.to_owned());
        match self {
            Self::Unroutable(returned) => SendError::Unroutable(returned),
            Self::Nacked => SendError::Nacked { exchange, routing_key },
            Self::Stopped(BrokerError::Invalid(reason)) => SendError::Invalid { exchange, routing_key, reason },
            Self::Stopped(cause) if cause.is_transient() => SendError::NotSent { exchange, routing_key, cause },
            Self::Stopped(BrokerError::Refused { code: code @ 400.., text }) => {
                SendError::Refused { exchange, routing_key, code, text }
            }
            Self::Stopped(cause) => SendError::NotSent { exchange, routing_key, cause },
            Self::Unknown(cause) => SendError::OutcomeUnknown { exchange, routing_key, cause },
        }
    }
}

/// Why nothing could be taken from a queue. No message is lost in any case.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReceiveError {
    /// The queue is missing (404), or the broker could not be reached.
    #[error("cannot receive from queue '{queue}': {cause}")]
    Broker {
        /// The queue.
        queue: String,
        /// What went wrong.
        cause: BrokerError,
    },
    /// The messages of a quorum queue cannot be looked at, since the broker takes no copies of them.
    #[error(
        "cannot look through the quorum queue '{queue}': {cause}. Its delivery limit could drop a message that is put \
         back, so each is replaced by a copy, which needs the write right on 'amq.default'"
    )]
    CannotCopy {
        /// The queue.
        queue: String,
        /// Why no copy could be made.
        cause: SendError,
    },
    /// A quorum queue is so far over its length limit that it did not take back all that was looked at.
    #[error(
        "the quorum queue '{queue}' is over its length limit. The messages that it would have dropped are now in \
         '{moved_to}'. Raise the limit, or replay some"
    )]
    Overfull {
        /// The queue.
        queue: String,
        /// The queue that has those messages.
        moved_to: String,
    },
    /// The next message does not convert. It is back at the head of the queue, or parked if the queue could drop it.
    #[error("the next message of queue '{queue}' does not convert, and was put back or parked: {cause}")]
    Undecodable {
        /// The queue.
        queue: String,
        /// What is wrong with the message.
        cause: ConversionError,
    },
}

/// Why a request got no usable reply.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RequestError {
    /// The request could not be sent, or has no route.
    #[error(transparent)]
    Send(#[from] SendError),
    /// The broker took the request, and no reply came. The handler may still run.
    #[error("no reply within {timeout:?} to the request sent to exchange '{exchange}' with key '{routing_key}'")]
    Timeout {
        /// Where the request went.
        exchange: String,
        /// Its routing key.
        routing_key: String,
        /// How long the reply was awaited.
        timeout: Duration,
    },
    /// The way back was lost, so no reply can come. The handler may still run.
    #[error("the reply cannot arrive: {0}")]
    ReplyLost(BrokerError),
    /// The handler failed, and said so.
    #[error(transparent)]
    Remote(#[from] Box<RemoteError>),
    /// The reply does not convert to the type asked for.
    #[error("the reply does not convert: {0}")]
    Undecodable(#[from] ConversionError),
}
