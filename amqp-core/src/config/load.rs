//! The loaders, and the order in which sources override each other.

use std::path::Path;
use std::sync::Arc;

use super::draft::Draft;
use super::placeholders::Scope;
use super::properties::{Entries, Entry, Variables};
use super::section::{Section, words_after};
use super::spring_keys::SpringKeys;
use super::{ConfigError, RabbitConfig, own_keys};

impl RabbitConfig {
    /// Reads `amqp://user:password@host:port/vhost?heartbeat=10`, or `amqps://` for TLS. Each part after `://` is
    /// optional. The environment changes no setting.
    ///
    /// # Errors
    /// If the URL is malformed or has an unknown parameter.
    pub fn from_url(url: impl AsRef<str>) -> Result<Self, ConfigError> {
        let mut draft = Draft::new();
        draft.url(url.as_ref())?;
        let config = draft.finish();
        config.validate().map(|()| config)
    }

    /// Reads the `SPRING_RABBITMQ_*` variables, then `AMQP_URL`, then the `AMQP_RABBIT_*` variables, each overriding
    /// those before it. With none of them set, the result is the default.
    ///
    /// # Errors
    /// If a variable is misspelt or its value cannot be used.
    pub fn from_env() -> Result<Self, ConfigError> {
        load(Entries::default(), None, Variables::of_process())
    }

    /// Like [`from_env`](Self::from_env), with `vars` in place of the environment, for placeholders too.
    ///
    /// # Errors
    /// If a variable is misspelt or its value cannot be used.
    pub fn from_vars(
        vars: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<Self, ConfigError> {
        load(Entries::default(), None, Variables::new(vars))
    }

    /// Reads a `.yml`, `.yaml`, `.toml` or `.properties` file: its `spring.rabbitmq.*` keys, then its `amqp-rabbit.*`
    /// keys, then the variables of [`from_env`](Self::from_env), each overriding those before it.
    ///
    /// Active Spring profiles select documents in the file, and add files such as `application-prod.yml` beside it.
    ///
    /// # Errors
    /// If a file cannot be read or parsed, a key is misspelt, or a value cannot be used.
    #[cfg(feature = "config-files")]
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        load_file(path.as_ref(), Variables::of_process())
    }

    /// Like [`from_file`](Self::from_file), with `vars` in place of the environment, for placeholders too.
    ///
    /// # Errors
    /// If a file cannot be read or parsed, a key is misspelt, or a value cannot be used.
    #[cfg(feature = "config-files")]
    pub fn from_file_and_vars(
        path: impl AsRef<Path>,
        vars: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<Self, ConfigError> {
        load_file(path.as_ref(), Variables::new(vars))
    }
}

#[cfg(feature = "config-files")]
fn load_file(path: &Path, variables: Variables) -> Result<RabbitConfig, ConfigError> {
    load(super::file::read_with_profiles(path, &variables)?, Some(path), variables)
}

/// `files` are the entries that were read from `path`.
fn load(files: Entries, path: Option<&Path>, variables: Variables) -> Result<RabbitConfig, ConfigError> {
    let scope = Scope { code: None, variables: &variables, files: &files };
    let draft = apply_sources(scope)?;
    if let Some(path) = path {
        refuse_unrelated(scope).map_err(|error| error.in_file(path))?;
    }
    let mut config = draft.finish();
    config.validate().map_err(|error| locate(error, scope, path))?;
    config.properties.variables = Some(Arc::new(variables));
    config.properties.files = Arc::new(files);
    Ok(config)
}

fn apply_sources(scope: Scope<'_>) -> Result<Draft, ConfigError> {
    let mut draft = Draft::new();
    // A key that the environment overrides is not read from the file, where it may be a placeholder with no value.
    let in_files: Vec<_> = scope.files.iter().filter(|entry| !is_overridden(entry, scope)).collect();
    SpringKeys::new(scope, &in_files).apply(&mut draft, &in_files)?;
    own_keys::apply(&mut draft, scope, &in_files)?;

    let in_variables: Vec<_> = scope.variables.iter().collect();
    let mut spring = SpringKeys::new(scope, &in_variables);
    spring.apply(&mut draft, &in_variables)?;
    Section::new("amqp", scope, scope.variables.iter()).get("url", |url| draft.url(url))?;
    own_keys::apply(&mut draft, scope, &in_variables)?;
    spring.refuse_key_stores(&draft)?;
    Ok(draft)
}

fn is_overridden(entry: &Entry, scope: Scope<'_>) -> bool {
    entry.value.contains("${") && scope.variables.get(&entry.key).is_some_and(|variable| !variable.value.is_empty())
}

/// Settings under a wrong heading would otherwise give a silent `localhost`.
fn refuse_unrelated(scope: Scope<'_>) -> Result<(), ConfigError> {
    let is_below = |entry, prefixes: &[&str]| prefixes.iter().any(|prefix| words_after(prefix, entry).is_some());
    if scope.files.iter().any(|entry| is_below(entry, &["amqprabbit", "spring"]))
        || scope.variables.iter().any(|entry| is_below(entry, &["amqprabbit", "springrabbitmq", "amqpurl"]))
    {
        return Ok(());
    }
    Err(ConfigError::new("expected settings under `amqp-rabbit` or `spring.rabbitmq`"))
}

/// Points a validation error at the entry that set the value or, failing that, at the file.
fn locate(error: ConfigError, scope: Scope<'_>, path: Option<&Path>) -> ConfigError {
    let key = format!("{}.{}", own_keys::PREFIX, error.key().unwrap_or_default());
    match (scope.variables.get(&key).or_else(|| scope.files.get(&key)), path) {
        (Some(entry), _) => entry.blame(error.without_place()),
        (None, Some(path)) => error.in_file(path),
        (None, None) => error,
    }
}
