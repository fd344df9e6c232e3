//! A configuration while its sources are applied, lowest precedence first.

use super::connection::{PLAIN_PORT, TLS_PORT};
use super::section::Section;
use super::url::{self, Node};
use super::{Address, ConfigError, RabbitConfig, TlsSettings, values};

/// Ports and TLS stay open until the end, because the default port depends on TLS and any source may turn that on.
pub(super) struct Draft {
    pub(super) config: RabbitConfig,
    pub(super) nodes: Vec<Node>,
    pub(super) tls: TlsSettings,
    pub(super) tls_enabled: bool,
    /// An `amqps://` URL means TLS whatever `enabled` says.
    pub(super) amqps: bool,
}

impl Draft {
    pub(super) fn new() -> Self {
        Self {
            config: RabbitConfig::default(),
            nodes: vec![Node { host: "localhost".to_owned(), port: None }],
            tls: TlsSettings::default(),
            tls_enabled: false,
            amqps: false,
        }
    }

    /// Reads the keys that both sections spell alike.
    pub(super) fn host_and_login(&mut self, keys: &mut Section<'_>) -> Result<(), ConfigError> {
        let host = keys.get("host", url::node)?;
        let port_in_host = host.as_ref().and_then(|node| node.port);
        if let Some(Node { host, port }) = host {
            let port = port.or(self.nodes.first().and_then(|node| node.port));
            self.nodes = vec![Node { host, port }];
        }
        keys.get("port", |text| {
            let port = values::positive(text)?;
            if let Some(other) = port_in_host.filter(|other| *other != port) {
                return Err(ConfigError::new(format!("says {port}, but `host` says {other}; keep one of them")));
            }
            self.nodes.iter_mut().for_each(|node| node.port = Some(port));
            Ok(())
        })?;
        let connection = &mut self.config.connection;
        keys.set(&mut connection.credentials.username, "username", values::string)?;
        if let Some(password) = keys.verbatim("password")? {
            connection.credentials.password = password;
            connection.password_file = None;
        }
        Ok(())
    }

    pub(super) fn finish(self) -> RabbitConfig {
        let Self { mut config, nodes, tls, tls_enabled, amqps } = self;
        config.connection.tls = (tls_enabled || amqps).then_some(tls);
        let usual_port = if config.connection.tls.is_some() { TLS_PORT } else { PLAIN_PORT };
        config.addresses(nodes.into_iter().map(|node| Address::new(node.host, node.port.unwrap_or(usual_port))))
    }
}
