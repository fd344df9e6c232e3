use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::{Credentials, CredentialsProvider};

pub(super) const PLAIN_PORT: u16 = 5672;
pub(super) const TLS_PORT: u16 = 5671;

/// Where one broker node listens.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Address {
    /// A host name or an IP address. An IPv6 address has no brackets.
    pub host: String,
    /// The TCP port.
    pub port: u16,
}

impl Address {
    /// The node at `host` and `port`.
    pub fn new(host: impl Into<String>, port: u16) -> Self {
        Self { host: host.into(), port }
    }
}

impl<H: Into<String>> From<(H, u16)> for Address {
    fn from((host, port): (H, u16)) -> Self {
        Self::new(host, port)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// How to reach the broker and log in. The default is `guest` on `localhost:5672`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ConnectionSettings {
    /// The nodes to try, in order unless `shuffle` is set.
    pub addresses: Vec<Address>,
    /// Whether the addresses are tried in random order, which spreads clients over a cluster.
    pub shuffle: bool,
    /// The login, used when there is no provider.
    pub credentials: Credentials,
    /// Asked for the login at each connect.
    pub credentials_provider: Option<Arc<dyn CredentialsProvider>>,
    /// Whether to log in with the client certificate (SASL EXTERNAL) instead of a password.
    pub external_auth: bool,
    /// The virtual host. Default: `/`.
    pub vhost: String,
    /// The connection name that the management UI shows.
    pub name: Option<String>,
    /// The heartbeat timeout to ask for. Default: 10 s.
    pub heartbeat: Duration,
    /// The most channels on one connection. `None` takes the broker's limit.
    pub channel_max: Option<u16>,
    /// The largest frame, in bytes. `None` takes the broker's limit.
    pub frame_max: Option<u32>,
    /// The limit on dialling one address and completing the handshake. Default: 5 s.
    pub connect_timeout: Duration,
    /// The limit on one request to the broker, such as a declaration. Default: 30 s.
    pub rpc_timeout: Duration,
    /// How long the first start waits for a broker. Zero tries each address once. Default: 30 s.
    pub startup_timeout: Duration,
    /// TLS settings. `None` is plain TCP.
    pub tls: Option<TlsSettings>,
}

impl Default for ConnectionSettings {
    fn default() -> Self {
        Self {
            addresses: vec![Address::new("localhost", PLAIN_PORT)],
            shuffle: false,
            credentials: Credentials::default(),
            credentials_provider: None,
            external_auth: false,
            vhost: "/".to_owned(),
            name: None,
            heartbeat: Duration::from_secs(10),
            channel_max: None,
            frame_max: None,
            connect_timeout: Duration::from_secs(5),
            rpc_timeout: Duration::from_secs(30),
            startup_timeout: Duration::from_secs(30),
            tls: None,
        }
    }
}

/// TLS with PEM files. The default trusts the system's roots and presents no client certificate.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TlsSettings {
    /// The authorities to trust instead of the system's roots.
    pub ca_file: Option<PathBuf>,
    /// The client's certificate chain.
    pub cert_file: Option<PathBuf>,
    /// The private key of `cert_file`.
    pub key_file: Option<PathBuf>,
    /// The name that the broker's certificate must carry. Default: the host of the address.
    pub server_name: Option<String>,
}

impl TlsSettings {
    setters! {
        /// Trusts the authorities in this file instead of the system's roots.
        ca_file(path: impl Into<PathBuf>) => ca_file = Some(path.into());
        /// Presents this certificate chain to the broker. Set [`key_file`](Self::key_file()) with it.
        cert_file(path: impl Into<PathBuf>) => cert_file = Some(path.into());
        /// Sets the private key of the client certificate.
        key_file(path: impl Into<PathBuf>) => key_file = Some(path.into());
        /// Checks the broker's certificate against this name instead of the host of the address.
        server_name(name: impl Into<String>) => server_name = Some(name.into());
    }
}
