//! Settings for connections, templates and listeners, and the sources they are read from.

/// Writes chainable setters, each named after the field it assigns.
macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident($value:ident: $type:ty) => $($field:ident).+ = $assigned:expr;)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $name(mut self, $value: $type) -> Self {
            self.$($field).+ = $assigned;
            self
        }
    )*};
}

mod connection;
mod credentials;
mod draft;
mod error;
#[cfg(feature = "config-files")]
mod file;
mod later_waits;
mod listener;
mod load;
mod own_keys;
pub mod parse;
mod placeholders;
mod properties;
mod rabbit_config;
mod rate_limit;
mod recoverer;
mod retry;
mod section;
mod spring_keys;
mod template;
mod url;
mod validate;
mod values;

use amqp_transport::{Address, TlsSettings};
pub use connection::ConnectionSettings;
pub use credentials::{Credentials, CredentialsProvider};
pub use error::ConfigError;
pub use listener::{AckMode, CircuitBreaker, ListenerSettings};
pub use rabbit_config::{RabbitConfig, TopologyMode};
pub use rate_limit::RateLimit;
pub use recoverer::RecovererSetting;
pub use retry::RetryPolicy;
pub use template::{DEFAULT_DELAY_LADDER, TemplateSettings};
