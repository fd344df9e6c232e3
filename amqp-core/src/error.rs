//! Why a connection could not be opened, and why a call on one failed.

use std::time::Duration;

use crate::ConfigError;

/// Why no connection could be opened.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    /// The configuration is wrong. Nothing was dialled.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// No broker answered. Trying later may work.
    #[error("cannot reach a broker at {address}: {cause}. Check that it is running, and the host and port")]
    Unreachable {
        /// The last address tried.
        address: String,
        /// What went wrong.
        cause: String,
    },
    /// The broker refused the login (403) or the virtual host (530).
    #[error(
        "the broker at {address} refused user '{username}' on virtual host '{vhost}': {code} {text}. \
         Check the user, the password and the virtual host"
    )]
    Refused {
        /// The broker's address.
        address: String,
        /// The user that was refused.
        username: String,
        /// The virtual host asked for.
        vhost: String,
        /// The broker's reply code.
        code: u16,
        /// The broker's reply text.
        text: String,
    },
    /// A certificate could not be read, or either side refused the other's.
    #[error("TLS with {address} failed: {cause}. Check the CA, the host name and the client certificate")]
    Tls {
        /// The broker's address.
        address: String,
        /// What went wrong.
        cause: String,
    },
    /// The credentials provider failed. It is asked again at the next attempt.
    #[error("the credentials provider failed: {0}")]
    Credentials(String),
}

impl ConnectError {
    /// Whether waiting may help.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Credentials(_))
    }
}

/// Why a call to the broker failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BrokerError {
    /// The broker closed the channel or the connection.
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
    /// There is no connection. One is being opened.
    #[error("not connected: {0}")]
    Disconnected(String),
    /// The broker blocks publishers, because it is short of memory or disk.
    #[error("the broker is blocking publishers: {0}")]
    Blocked(String),
    /// The broker did not answer in time.
    #[error("no answer from the broker within {0:?}")]
    TimedOut(Duration),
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
    /// The broker's reply code, if it gave one.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether the same call may work on a later connection.
    pub fn is_transient(&self) -> bool {
        const CONNECTION_FORCED: u16 = 320;
        const INTERNAL_ERROR: u16 = 541;
        match self {
            // RabbitMQ says this when one of its processes crashes, and also of a feature that it has turned off.
            Self::Refused { code: INTERNAL_ERROR, text } => !text.contains("deprecated"),
            Self::Refused { code, .. } => *code == CONNECTION_FORCED,
            Self::Invalid(_) | Self::Closed => false,
            Self::Disconnected(_) | Self::Blocked(_) | Self::TimedOut(_) | Self::Cancelled | Self::NoFreeChannel => {
                true
            }
        }
    }

    pub(crate) fn cause(&self) -> String {
        match self {
            Self::Disconnected(cause) => cause.clone(),
            other => other.to_string(),
        }
    }
}
