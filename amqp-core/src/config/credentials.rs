use std::fmt;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use crate::BoxError;

/// A user name and password. `Debug` hides the password. The default is RabbitMQ's `guest`.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Credentials {
    /// The RabbitMQ user.
    pub username: String,
    /// The user's password, or an OAuth 2 token.
    pub password: String,
    stated_expiry: Option<SystemTime>,
}

impl Credentials {
    /// Credentials for SASL PLAIN.
    pub fn new(username: impl Into<String>, password: impl Into<String>) -> Self {
        Self { username: username.into(), password: password.into(), stated_expiry: None }
    }

    /// Says that they expire this long from now. A JWT needs no such word, since it carries its own expiry.
    #[must_use]
    pub fn expires_in(self, lifetime: Duration) -> Self {
        Self { stated_expiry: SystemTime::now().checked_add(lifetime), ..self }
    }

    /// When they expire: as [stated](Self::expires_in), or else at the `exp` claim if the password is a JWT.
    ///
    /// Halfway there, each connection asks for new credentials and gives them to the broker.
    pub fn expiry(&self) -> Option<SystemTime> {
        self.stated_expiry.or_else(|| jwt_expiry(&self.password))
    }
}

/// The signature is the broker's to check. All that is wanted here is when to ask for the next token.
fn jwt_expiry(token: &str) -> Option<SystemTime> {
    let claims = token.split('.').nth(1)?.trim_end_matches('=');
    let claims: serde_json::Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?).ok()?;
    let since_epoch = Duration::try_from_secs_f64(claims.get("exp")?.as_f64()?).ok()?;
    SystemTime::UNIX_EPOCH.checked_add(since_epoch)
}

impl Default for Credentials {
    fn default() -> Self {
        Self::new("guest", "guest")
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("username", &self.username).finish_non_exhaustive()
    }
}

/// A source of credentials that change, such as a vault or an OAuth 2 server.
///
/// Each connection asks it when it opens, and again before its credentials [expire](Credentials::expiry).
///
/// An async closure is a provider:
///
/// ```
/// # use amqp_core::{Credentials, RabbitConfig};
/// let config = RabbitConfig::default().credentials_provider(async || {
///     let token = std::fs::read_to_string("/run/secrets/rabbitmq")?;
///     Ok(Credentials::new("orders", token.trim()))
/// });
/// ```
#[async_trait]
pub trait CredentialsProvider: Send + Sync {
    /// The credentials to use from now on.
    async fn credentials(&self) -> Result<Credentials, BoxError>;
}

#[async_trait]
impl<F, Fut> CredentialsProvider for F
where
    F: Fn() -> Fut + Send + Sync,
    Fut: Future<Output = Result<Credentials, BoxError>> + Send,
{
    async fn credentials(&self) -> Result<Credentials, BoxError> {
        self().await
    }
}

// A provider may hold secrets, so it is never asked to describe itself.
impl fmt::Debug for dyn CredentialsProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CredentialsProvider")
    }
}
