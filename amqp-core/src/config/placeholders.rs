//! Expands `${key:default}`.

use super::{ConfigError, RabbitConfig};

impl RabbitConfig {
    /// Expands each `${key}` and `${key:default}` in `text`.
    ///
    /// # Errors
    /// If a key has neither a value nor a default.
    pub fn resolve(&self, text: &str) -> Result<String, ConfigError> {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            let Some((inside, after)) = after.split_once('}') else { break };
            let (key, default) = inside.split_once(':').map_or((inside, None), |(key, default)| (key, Some(default)));
            let value = self.properties.get(key).or(default);
            expanded += before;
            expanded += value.ok_or_else(|| ConfigError::new("no value and no default").at(key, None))?;
            rest = after;
        }
        Ok(expanded + rest)
    }
}
