//! Why a connection could not be opened, and why a call on one failed.

use std::time::Duration;

use crate::Refusal;

/// Why [`Connection::open`](crate::Connection::open) failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OpenError {
    /// No broker answered, or it hung up.
    #[error("{0}")]
    Unreachable(String),
    /// The broker refused the login (403) or the virtual host (530).
    #[error("the broker answered {code} {text}")]
    Refused {
        /// The AMQP reply code.
        code: u16,
        /// The broker's reply text.
        text: String,
    },
    /// A certificate could not be read, or either side refused the other's.
    #[error("TLS failed: {0}")]
    Tls(String),
}

/// Why a call to the broker failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BrokerError {
    /// The broker closed the channel or the connection. [`refusal`](Self::refusal) tells the reasons apart.
    #[error("the broker answered {code} {text}")]
    Refused {
        /// The AMQP reply code, such as 403, 404 or 406.
        code: u16,
        /// The broker's reply text.
        text: String,
    },
    /// The call cannot be put on the wire. Nothing was sent.
    #[error("{0}")]
    Invalid(String),
    /// There is no connection, or the call's channel is closed.
    #[error("not connected: {0}")]
    Disconnected(String),
    /// The broker blocks publishers, because it is short of memory or disk.
    #[error("the broker is blocking publishers: {0}")]
    Blocked(String),
    /// The broker did not answer in time.
    #[error("no answer from the broker within {0:?}")]
    TimedOut(Duration),
    /// A send was held back, since its confirm would have come too late.
    #[error("the link to the broker is too slow to carry it in time; send less at once, or allow more time")]
    TooSlow,
    /// The broker cancelled a consumer.
    #[error("the broker cancelled the consumer: its queue is gone, or it took too long to ack")]
    Cancelled,
    /// The connection has as many channels as it may.
    #[error("the connection has no free channel; raise channel_max")]
    NoFreeChannel,
    /// The app or template was shut down.
    #[error("the connection was shut down")]
    Closed,
}

impl BrokerError {
    pub(crate) fn channel_closed() -> Self {
        Self::Disconnected("the channel is closed".into())
    }

    /// The broker's reply code, if it gave one.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// What the broker refused, if this is [`Refused`](Self::Refused).
    pub fn refusal(&self) -> Option<Refusal<'_>> {
        match self {
            Self::Refused { code, text } => Some(Refusal::classify(*code, text)),
            _ => None,
        }
    }

    /// Whether the same call may work on a later connection.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Refused { code, text } => Refusal::classify(*code, text).is_transient(),
            Self::Invalid(_) | Self::Closed => false,
            Self::Disconnected(_)
            | Self::Blocked(_)
            | Self::TimedOut(_)
            | Self::TooSlow
            | Self::Cancelled
            | Self::NoFreeChannel => true,
        }
    }

    /// The text without "not connected", for a sentence that has said so already.
    pub fn cause(&self) -> String {
        match self {
            Self::Disconnected(cause) => cause.clone(),
            other => other.to_string(),
        }
    }
}
