//! Listener options that are written in code, where a string may stand for any value.

use super::properties::relaxed;
use super::values::{boolean, expected, integer, millis};
use super::{ConfigError, ListenerSettings, RabbitConfig, parse_concurrency};

impl ListenerSettings {
    /// Sets the option that a configuration file calls `key`.
    #[doc(hidden)]
    pub fn set(&mut self, key: &str, text: &str) -> Result<(), ConfigError> {
        match key {
            "concurrency" => self.concurrency = Some(parse_concurrency(text)?),
            "prefetch" => self.prefetch = Some(integer(text)?),
            "ack-mode" => self.ack_mode = Some(text.parse()?),
            "auto-startup" => self.auto_startup = Some(boolean(text)?),
            "missing-queues-fatal" => self.missing_queues_fatal = Some(boolean(text)?),
            "de-batching" => self.de_batching = Some(boolean(text)?),
            "timeout" => self.timeout = Some(millis(text)?),
            "batch-size" => self.batch_size = Some(integer(text)?),
            "batch-wait" => self.batch_wait = Some(millis(text)?),
            _ => return Err(expected("a listener option", key)),
        }
        Ok(())
    }
}

impl RabbitConfig {
    /// The shared listener settings of this name, however it is spelt.
    #[doc(hidden)]
    pub fn named_settings(&self, name: &str) -> Result<&ListenerSettings, ConfigError> {
        let found = self.named_listeners.iter().find(|(known, _)| relaxed(known) == relaxed(name));
        found.map(|(_, settings)| settings).ok_or_else(|| {
            let known: Vec<_> = self.named_listeners.keys().collect();
            ConfigError::new(format!("no listener settings are named {name:?}; the configuration has {known:?}"))
        })
    }
}
