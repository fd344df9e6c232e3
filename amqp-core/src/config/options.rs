//! Listener options that are written in code, where a string may stand for any value.

use super::{
    ConfigError, ListenerSettings, RabbitConfig, parse_concurrency,
    properties::relaxed,
    values::{choice, expected, integer},
};

fn boolean(text: &str) -> Result<bool, ConfigError> {
    choice(text, &[("true", true), ("false", false)])
}

fn duration(text: &str) -> Result<std::time::Duration, ConfigError> {
    integer(text.trim_end_matches("ms")).map(std::time::Duration::from_millis)
}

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
            "timeout" => self.timeout = Some(duration(text)?),
            "batch-size" => self.batch_size = Some(integer(text)?),
            "batch-wait" => self.batch_wait = Some(duration(text)?),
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
