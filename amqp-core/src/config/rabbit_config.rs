use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use super::properties::{Entry, Properties, relaxed};
use super::{
    Address, ConfigError, ConnectionSettings, Credentials, CredentialsProvider, ListenerSettings, RetryPolicy,
    TemplateSettings, TlsSettings, values,
};
use crate::Clock;

/// What the application does about its exchanges, queues and bindings at each connect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TopologyMode {
    /// Declares them.
    #[default]
    Declare,
    /// Checks that they exist, and creates nothing.
    Verify,
    /// Leaves them alone.
    Leave,
}

impl FromStr for TopologyMode {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        values::choice(text, &[("declare", Self::Declare), ("verify", Self::Verify), ("leave", Self::Leave)])
    }
}

/// All the settings of an application. Load it from a URL, the environment or a file, then adjust it in code.
///
/// ```
/// # use std::time::Duration;
/// # use amqp_core::{ListenerSettings, RabbitConfig};
/// let config = RabbitConfig::from_url("amqp://orders:secret@rabbit/shop")?
///     .send_timeout(Duration::from_secs(5))
///     .listener(ListenerSettings::default().concurrency(8));
/// assert_eq!(config.connection.vhost, "shop");
/// # Ok::<(), amqp_core::ConfigError>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RabbitConfig {
    /// How to reach the broker and log in.
    pub connection: ConnectionSettings,
    /// Defaults and limits for sending.
    pub template: TemplateSettings,
    /// Settings for every listener.
    pub listener: ListenerSettings,
    /// Settings that listeners share by name, like Spring's container factories.
    pub named_listeners: BTreeMap<String, ListenerSettings>,
    /// Whether the topology is declared, verified or left alone.
    pub topology_mode: TopologyMode,
    /// The clock of due times and of the listeners' pauses and time-outs.
    pub clock: Clock,
    pub(super) properties: Properties,
}

impl RabbitConfig {
    setters! {
        /// Replaces the nodes to try: `[("rabbit-1", 5672), ("rabbit-2", 5672)]`.
        addresses(nodes: impl IntoIterator<Item = impl Into<Address>>)
            => connection.addresses = nodes.into_iter().map(Into::into).collect();
        /// Sets whether the addresses are tried in random order.
        shuffle(enabled: bool) => connection.shuffle = enabled;
        /// Takes the password from this file, such as a mounted secret. It is read again at each connect.
        password_file(path: impl Into<PathBuf>) => connection.password_file = Some(path.into());
        /// Asks `provider` for the login at each connect, and again before that login expires.
        credentials_provider(provider: impl CredentialsProvider + 'static)
            => connection.credentials_provider = Some(Arc::new(provider));
        /// Sets whether to log in with the client certificate (SASL EXTERNAL) instead of a password.
        external_auth(enabled: bool) => connection.external_auth = enabled;
        /// Sets the virtual host.
        vhost(name: impl Into<String>) => connection.vhost = name.into();
        /// Sets the connection name that the management UI shows.
        connection_name(name: impl Into<String>) => connection.name = Some(name.into());
        /// Sets the heartbeat timeout to ask for.
        heartbeat(timeout: Duration) => connection.heartbeat = timeout;
        /// Limits the channels on one connection.
        channel_max(channels: u16) => connection.channel_max = Some(channels);
        /// Limits the size of a frame.
        frame_max(bytes: u32) => connection.frame_max = Some(bytes);
        /// Limits dialling one address and completing the handshake.
        connect_timeout(limit: Duration) => connection.connect_timeout = limit;
        /// Limits one request to the broker, such as a declaration.
        rpc_timeout(limit: Duration) => connection.rpc_timeout = limit;
        /// Sets how long the first start waits for a broker.
        startup_timeout(limit: Duration) => connection.startup_timeout = limit;
        /// Turns TLS on. The ports stay as they are: an `amqps://` URL gives the usual 5671.
        tls(settings: TlsSettings) => connection.tls = Some(settings);

        /// Sets the exchange for sends that name none.
        exchange(name: impl Into<String>) => template.exchange = name.into();
        /// Sets the routing key for sends that name none.
        routing_key(key: impl Into<String>) => template.routing_key = key.into();
        /// Sets the queue for receives that name none.
        receive_queue(name: impl Into<String>) => template.receive_queue = Some(name.into());
        /// Takes replies from this queue instead of direct reply-to.
        reply_queue(name: impl Into<String>) => template.reply_queue = Some(name.into());
        /// Sets whether a message that reaches no queue fails its send.
        mandatory(enabled: bool) => template.mandatory = enabled;
        /// Sets the deadline of one send, from the call to the confirm.
        send_timeout(limit: Duration) => template.send_timeout = limit;
        /// Sets how long a receive waits for a message.
        receive_timeout(limit: Duration) => template.receive_timeout = limit;
        /// Sets how long a request waits for its reply.
        reply_timeout(limit: Duration) => template.reply_timeout = limit;
        /// Repeats failed sends. A repeat keeps the message id, and can duplicate the message.
        send_retry(policy: RetryPolicy) => template.retry = Some(policy);
        /// Limits the sends that may be unconfirmed at once.
        max_pending(sends: usize) => template.max_pending = sends;
        /// Limits the bytes that may be unconfirmed at once.
        max_pending_bytes(bytes: usize) => template.max_pending_bytes = bytes;
        /// Gives delayed messages and retries a ladder of this name, so that they need no right on the shared one.
        delay_ladder(name: impl Into<String>) => template.delay_ladder = name.into();

        /// Sets whether the topology is declared, verified or left alone.
        topology_mode(mode: TopologyMode) => topology_mode = mode;
        /// Sets the clock of due times and of the listeners' pauses and time-outs, for a test that moves it.
        clock(clock: Clock) => clock = clock;
    }

    /// Sets the login, in place of any password file that was set before.
    #[must_use]
    pub fn credentials(mut self, username: impl Into<String>, password: impl Into<String>) -> Self {
        self.connection.credentials = Credentials::new(username, password);
        self.connection.password_file = None;
        self
    }

    /// Applies `settings` to every listener. Fields that it leaves unset keep their loaded values.
    #[must_use]
    pub fn listener(mut self, settings: ListenerSettings) -> Self {
        self.listener = settings.or(&self.listener);
        self
    }

    /// Adds settings that listeners share by `name`. Fields that it leaves unset keep their loaded values.
    #[must_use]
    pub fn named_listener(mut self, name: impl Into<String>, settings: ListenerSettings) -> Self {
        let name = name.into();
        let loaded = self.named_listeners.keys().find(|known| relaxed(known) == relaxed(&name));
        let named = self.named_listeners.entry(loaded.cloned().unwrap_or(name)).or_default();
        *named = settings.or(named);
        self
    }

    /// The listener settings of this name, however it is spelt.
    ///
    /// # Errors
    /// If there are none. The error lists the names that there are.
    pub fn named_settings(&self, name: &str) -> Result<&ListenerSettings, ConfigError> {
        match self.named_listeners.iter().find(|(known, _)| relaxed(known) == relaxed(name)) {
            Some((_, settings)) => Ok(settings),
            None => {
                let known: Vec<_> = self.named_listeners.keys().collect();
                Err(ConfigError::new(format!(
                    "no listener settings are named {name:?}; the configuration has {known:?}"
                )))
            }
        }
    }

    /// Gives `${key}` a value for [`resolve`](Self::resolve), over any from the environment or a file.
    #[must_use]
    pub fn property(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.properties.code.insert(Entry::new(key, value, None));
        self
    }
}
