use std::fmt;

use async_trait::async_trait;

use crate::BoxError;

/// A user name and password. `Debug` hides the password. The default is RabbitMQ's `guest`.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Credentials {
    /// The RabbitMQ user.
    pub username: String,
    /// The user's password, or an OAuth 2 token.
    pub password: String,
}

impl Credentials {
    /// Credentials for SASL PLAIN.
    pub fn new(username: impl Into<String>, password: impl Into<String>) -> Self {
        Self { username: username.into(), password: password.into() }
    }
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

/// A source of credentials that change, such as a vault. It is asked at each connect.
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
    /// The credentials for the connection that is about to open.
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
