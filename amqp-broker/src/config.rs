//! What a broker is started with.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub(crate) const GUEST: &str = "guest";
pub(crate) const DEFAULT_VHOST: &str = "/";

/// Whether a password is right. It is a function because a definitions file gives only a hash.
pub(crate) type PasswordCheck = Arc<dyn Fn(&[u8]) -> bool + Send + Sync>;

pub(crate) fn is_exactly(password: String) -> PasswordCheck {
    Arc::new(move |given| given == password.as_bytes())
}

#[derive(Clone)]
pub(crate) struct Users(pub(crate) BTreeMap<String, PasswordCheck>);

impl fmt::Debug for Users {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Config {
    pub(crate) users: Users,
    pub(crate) vhosts: Vec<String>,
    pub(crate) delay_plugin: bool,
    pub(crate) rules_4_3: bool,
    pub(crate) channel_max: u16,
    pub(crate) frame_max: u32,
    pub(crate) heartbeat_seconds: u16,
    pub(crate) max_message_size: usize,
    pub(crate) memory_limit: usize,
    pub(crate) consumer_timeout: Duration,
    pub(crate) handshake_timeout: Duration,
    pub(crate) journey_capacity: usize,
}

impl Config {
    pub(crate) fn version(&self) -> &'static str {
        if self.rules_4_3 { "4.3.0" } else { "4.2.5" }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            users: Users([(GUEST.into(), is_exactly(GUEST.into()))].into()),
            vhosts: vec![DEFAULT_VHOST.into()],
            delay_plugin: true,
            rules_4_3: false,
            channel_max: 2047,
            frame_max: 131_072,
            heartbeat_seconds: 60,
            max_message_size: 16 << 20,
            memory_limit: 2 << 30,
            consumer_timeout: Duration::from_secs(30 * 60),
            handshake_timeout: Duration::from_secs(10),
            journey_capacity: 0,
        }
    }
}
