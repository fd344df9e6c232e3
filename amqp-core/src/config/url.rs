//! Reads `amqp://` and `amqps://` URLs. No error quotes the URL, because it may hold a password.

use std::net::Ipv6Addr;

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::draft::Draft;
use super::{ConfigError, values};

const ESCAPING: &str = "in a user name, password or virtual host, write `/ ? # @ ,` as `%2F %3F %23 %40 %2C`";
const PARAMETERS: &str = "heartbeat, connection_timeout, channel_max, frame_max, auth_mechanism and, after amqps://, \
                          cacertfile, certfile, keyfile, server_name_indication, verify";

/// An address that may still lack its port.
pub(super) struct Node {
    pub(super) host: String,
    pub(super) port: Option<u16>,
}

/// Reads `host` or `host:port`.
pub(super) fn node(text: &str) -> Result<Node, ConfigError> {
    if text.parse::<Ipv6Addr>().is_ok() {
        return Ok(Node { host: text.to_owned(), port: None });
    }
    let url = parse(&format!("amqp://{text}")).ok().filter(|_| !text.contains(['/', '@', '?']));
    url.and_then(|url| node_of(&url).ok())
        .ok_or_else(|| values::expected("one `host` or `host:port` (a URL or a list belongs in `addresses`)", text))
}

impl Draft {
    /// Applies the parts that the URL states.
    pub(super) fn url(&mut self, text: &str) -> Result<(), ConfigError> {
        let url = parse(text)?;
        self.nodes = vec![node_of(&url)?];
        self.scheme(url.scheme() == "amqps");
        self.login_and_parameters(&url)
    }

    /// Applies a list of `host:port` or URLs. As in Spring, the login and virtual host are those of the first.
    pub(super) fn addresses(&mut self, list: &str) -> Result<(), ConfigError> {
        let with_scheme =
            |item: &str| if item.contains("://") { parse(item) } else { parse(&format!("amqp://{item}")) };
        let urls = values::items(list).map(with_scheme).collect::<Result<Vec<_>, _>>()?;
        let first = urls.first().ok_or_else(|| ConfigError::new("expected at least one address"))?;
        self.nodes = urls.iter().map(node_of).collect::<Result<_, _>>()?;
        if list.contains("://") {
            self.scheme(urls.iter().any(|url| url.scheme() == "amqps"));
        }
        self.login_and_parameters(first)
    }

    fn scheme(&mut self, amqps: bool) {
        (self.amqps, self.tls_enabled) = (amqps, amqps);
    }

    fn login_and_parameters(&mut self, url: &Url) -> Result<(), ConfigError> {
        let connection = &mut self.config.connection;
        if !url.username().is_empty() || url.password().is_some() {
            connection.credentials.username = decode(url.username())?;
        }
        if let Some(password) = url.password() {
            connection.credentials.password = decode(password)?;
            connection.password_file = None;
        }
        // The specification reads `host/` as the empty virtual host, which nobody means.
        if let Some(vhost) = url.path().strip_prefix('/').filter(|vhost| !vhost.is_empty()) {
            connection.vhost = decode(vhost)?;
        }
        url.query_pairs().try_for_each(|(name, value)| {
            self.parameter(&name, &value).map_err(|error| ConfigError::new(format!("URL parameter `{name}`: {error}")))
        })
    }

    fn parameter(&mut self, name: &str, value: &str) -> Result<(), ConfigError> {
        let connection = &mut self.config.connection;
        match name {
            "heartbeat" => connection.heartbeat = values::seconds(value)?,
            "connection_timeout" => connection.connect_timeout = values::millis(value)?,
            "channel_max" => connection.channel_max = values::limit(value)?,
            "frame_max" => connection.frame_max = values::limit(value)?,
            "auth_mechanism" => {
                connection.external_auth = values::choice(value, &[("plain", false), ("external", true)])?;
            }
            "cacertfile" if self.amqps => self.tls.ca_file = Some(value.into()),
            "certfile" if self.amqps => self.tls.cert_file = Some(value.into()),
            "keyfile" if self.amqps => self.tls.key_file = Some(value.into()),
            "server_name_indication" if self.amqps => self.tls.server_name = Some(value.into()),
            "verify" if self.amqps => values::choice(value, &[("verify_peer", ())])?,
            _ => return Err(ConfigError::new(format!("expected one of {PARAMETERS}"))),
        }
        Ok(())
    }
}

fn parse(text: &str) -> Result<Url, ConfigError> {
    let scheme = text.trim_start().split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
    if !matches!(scheme.as_deref(), Some("amqp" | "amqps")) {
        return Err(ConfigError::new("expected a URL that starts with amqp:// or amqps://"));
    }
    let url = Url::parse(text).map_err(|error| ConfigError::new(format!("invalid URL: {error}; {ESCAPING}")))?;
    // Otherwise `user:12/34@host` would be port 12 of `user`, with half a password for a virtual host.
    if url.fragment().is_some() || url.path().contains('@') || url.query().is_some_and(|query| query.contains('@')) {
        return Err(ConfigError::new(format!("ambiguous URL: {ESCAPING}")));
    }
    Ok(url)
}

fn node_of(url: &Url) -> Result<Node, ConfigError> {
    let host = match url.host() {
        None => "localhost".to_owned(),
        Some(Host::Ipv6(address)) => address.to_string(),
        Some(host) => host.to_string(),
    };
    if !host.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c)) {
        return Err(ConfigError::new("expected one host name or IP address; several belong in `addresses`"));
    }
    Ok(Node { host, port: url.port() })
}

fn decode(text: &str) -> Result<String, ConfigError> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(String::from).map_err(|_| ConfigError::new("invalid URL: an escape is not UTF-8; write `%` as `%25`"))
}
