//! Why a connection could not be opened.

use std::path::PathBuf;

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
    /// The user, the virtual host or the node has as many connections as it may. Trying later may work.
    #[error(
        "the broker at {address} is at a connection limit: {text}. \
         Close other connections, or raise that limit; an app needs two"
    )]
    ConnectionLimit {
        /// The broker's address.
        address: String,
        /// The broker's reply text, which names the limit.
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
    /// The password file could not be read. It is read again at the next attempt.
    #[error("cannot take the password from {}: {cause}. Check `password-file`", path.display())]
    PasswordFile {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
}

impl ConnectError {
    /// Whether waiting may help.
    pub fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Unreachable { .. } | Self::ConnectionLimit { .. } | Self::Credentials(_) | Self::PasswordFile { .. }
        )
    }
}
