//! Where a connection goes, and how it logs in.

use std::{fmt, path::PathBuf, sync::Arc, time::Duration};

use crate::{RefusalLog, dialer::Dialer};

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

/// All that one connection needs. `Debug` hides the password.
#[derive(Clone)]
pub struct OpenOptions {
    /// The node to dial.
    pub address: Address,
    /// `None` is plain TCP.
    pub tls: Option<TlsSettings>,
    /// The RabbitMQ user.
    pub username: String,
    /// The user's password, or a token.
    pub password: String,
    /// Whether to log in with the client certificate (SASL EXTERNAL) instead.
    pub external_auth: bool,
    /// The virtual host.
    pub vhost: String,
    /// The name that the management UI shows.
    pub name: String,
    /// The heartbeat to ask for. A peer that is silent for two is dead. With zero the broker's own holds, and a peer
    /// that is silent for a whole call is dead too.
    pub heartbeat: Duration,
    /// The most channels. `None` takes the broker's limit.
    pub channel_max: Option<u16>,
    /// The largest frame, in bytes. `None` takes the broker's limit.
    pub frame_max: Option<u32>,
    /// The limit on dialling and the handshake together.
    pub connect_timeout: Duration,
    /// The limit on each call that the broker has to answer. The time that a slow link spends on earlier deliveries is
    /// added, up to ten times the limit in all.
    pub call_timeout: Duration,
    /// Where to record what the broker denies this login.
    pub refusal_log: Option<RefusalLog>,
    /// Takes the place of TCP and lapin, for a simulation.
    pub dialer: Option<Arc<dyn Dialer>>,
}

impl OpenOptions {
    /// `guest` on the virtual host `/`, with a heartbeat of 10 s, 5 s to connect and 30 s for a call.
    pub fn new(address: Address) -> Self {
        Self {
            address,
            tls: None,
            username: "guest".into(),
            password: "guest".into(),
            external_auth: false,
            vhost: "/".into(),
            name: "amqp-rabbit".into(),
            heartbeat: Duration::from_secs(10),
            channel_max: None,
            frame_max: None,
            connect_timeout: Duration::from_secs(5),
            call_timeout: Duration::from_secs(30),
            refusal_log: None,
            dialer: None,
        }
    }
}

impl fmt::Debug for OpenOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenOptions")
            .field("address", &self.address)
            .field("username", &self.username)
            .field("vhost", &self.vhost)
            .finish_non_exhaustive()
    }
}

/// TLS with PEM files, or with a rustls configuration of your own. The default trusts the system's roots and presents
/// no client certificate.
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
    #[cfg(feature = "tls")]
    pub(crate) own_config: Option<crate::driver::OwnConfig>,
}

impl TlsSettings {
    /// Trusts the authorities in this file instead of the system's roots.
    #[must_use]
    pub fn ca_file(self, path: impl Into<PathBuf>) -> Self {
        Self { ca_file: Some(path.into()), ..self }
    }

    /// Presents this certificate chain to the broker. Set [`key_file`](Self::key_file()) with it.
    #[must_use]
    pub fn cert_file(self, path: impl Into<PathBuf>) -> Self {
        Self { cert_file: Some(path.into()), ..self }
    }

    /// Sets the private key of the client certificate.
    #[must_use]
    pub fn key_file(self, path: impl Into<PathBuf>) -> Self {
        Self { key_file: Some(path.into()), ..self }
    }

    /// Checks the broker's certificate against this name instead of the host of the address.
    #[must_use]
    pub fn server_name(self, name: impl Into<String>) -> Self {
        Self { server_name: Some(name.into()), ..self }
    }

    /// Uses this configuration in place of the three files: for certificates in memory, a key in a hardware module, or
    /// a verifier of your own.
    #[cfg(feature = "tls")]
    #[must_use]
    pub fn client_config(self, config: impl Into<Arc<crate::rustls::ClientConfig>>) -> Self {
        Self { own_config: Some(crate::driver::OwnConfig(config.into())), ..self }
    }

    /// Whether there is a client certificate to present.
    pub fn has_client_certificate(&self) -> bool {
        #[cfg(feature = "tls")]
        if let Some(config) = &self.own_config {
            return config.0.client_auth_cert_resolver.has_certs();
        }
        self.cert_file.is_some()
    }
}
