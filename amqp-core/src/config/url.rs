//! Reads `amqp://` and `amqps://` URLs.

use percent_encoding::percent_decode_str;
use url::Url;

use super::connection::{PLAIN_PORT, TLS_PORT};
use super::{Address, ConfigError, RabbitConfig, TlsSettings};

impl RabbitConfig {
    /// Reads `amqp://user:password@host:port/vhost`.
    ///
    /// # Errors
    /// If the URL is malformed.
    pub fn from_url(url: impl AsRef<str>) -> Result<Self, ConfigError> {
        let url = Url::parse(url.as_ref()).map_err(|error| ConfigError::new(format!("invalid URL: {error}")))?;
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let (config, port) = match url.scheme() {
            "amqp" if url.query().is_none() => (Self::default(), PLAIN_PORT),
            "amqps" if url.query().is_none() => (Self::default().tls(TlsSettings::default()), TLS_PORT),
            _ => return Err(ConfigError::new("expected amqp:// or amqps://, with no parameters")),
        };
        let host = url.host_str().unwrap_or("localhost").trim_matches(['[', ']']);
        let mut config = config.addresses([Address::new(host, url.port().unwrap_or(port))]);
        if let Some(password) = url.password() {
            config = config.credentials(decode(url.username()), decode(password));
        }
        if url.path().len() > 1 {
            config = config.vhost(decode(&url.path()[1..]));
        }
        Ok(config)
    }
}
