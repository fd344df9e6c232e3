use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use amqp_transport::{RefusalLog, dialer::Dialer};

use super::{Address, Credentials, CredentialsProvider, TlsSettings};

pub(super) const PLAIN_PORT: u16 = 5672;
pub(super) const TLS_PORT: u16 = 5671;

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
    /// A file whose one line is the password. It is read at each connect, and stands before the one in `credentials`.
    pub password_file: Option<PathBuf>,
    /// Asked for the login at each connect, and again before that login expires.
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
    /// Where to record what the broker denies these connections. The test kit sets it for its report.
    pub refusal_log: Option<RefusalLog>,
    /// Takes the place of the network. Only a simulation sets it.
    pub dialer: Option<Arc<dyn Dialer>>,
}

impl Default for ConnectionSettings {
    fn default() -> Self {
        Self {
            addresses: vec![Address::new("localhost", PLAIN_PORT)],
            shuffle: false,
            credentials: Credentials::default(),
            password_file: None,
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
            refusal_log: None,
            dialer: None,
        }
    }
}
