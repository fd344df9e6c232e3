//! The options that code may give either as a value or as text, such as `8` or `"${workers:8}"`.

use std::time::Duration;

use amqp_core::{AckMode, ConfigError, ListenerSettings, RabbitConfig, RateLimit, parse, time::LONGEST_WAIT};

/// An option as it was given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Given<T> {
    /// The value itself.
    Value(T),
    /// Text that is read when the app starts, after its `${key:default}` placeholders are filled.
    Text(String),
}

/// A value for an option of type `T`: a `T`, or text.
///
/// ```compile_fail
/// # use amqp_listener::Listener;
/// Listener::new(async || {}).concurrency(-1);
/// ```
#[diagnostic::on_unimplemented(
    message = "expected `{T}` or a string, found `{Self}`",
    label = "not a value for this option"
)]
pub trait Setting<T> {
    /// Says which of the two it is.
    fn into_given(self) -> Given<T>;
}

macro_rules! values {
    ($($option:ty),+) => {$(
        #[diagnostic::do_not_recommend]
        impl Setting<$option> for $option {
            fn into_given(self) -> Given<$option> {
                Given::Value(self)
            }
        }
    )+};
}

values!(u16, bool, AckMode, Duration, RateLimit);

#[diagnostic::do_not_recommend]
impl<T> Setting<T> for &str {
    fn into_given(self) -> Given<T> {
        Given::Text(self.to_owned())
    }
}

#[diagnostic::do_not_recommend]
impl<T> Setting<T> for String {
    fn into_given(self) -> Given<T> {
        Given::Text(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T> Setting<T> for Given<T> {
    fn into_given(self) -> Given<T> {
        self
    }
}

#[derive(Default)]
pub(super) struct Options {
    pub(super) concurrency: Option<Given<u16>>,
    pub(super) prefetch: Option<Given<u16>>,
    pub(super) rate_limit: Option<Given<RateLimit>>,
    pub(super) ack_mode: Option<Given<AckMode>>,
    pub(super) auto_startup: Option<Given<bool>>,
    pub(super) missing_queues_fatal: Option<Given<bool>>,
    pub(super) de_batching: Option<Given<bool>>,
    pub(super) timeout: Option<Given<Duration>>,
    pub(super) batch_size: Option<Given<u16>>,
    pub(super) batch_wait: Option<Given<Duration>>,
}

impl Options {
    /// Reads those that are text. The error names the option as a configuration file would.
    pub(super) fn resolve(&self, config: &RabbitConfig) -> Result<ListenerSettings, String> {
        // A limit over what the configuration allows, such as `Duration::MAX` for "never", comes to the same.
        let capped = |duration: Duration| duration.min(LONGEST_WAIT);
        let mut settings = ListenerSettings::default();
        settings.concurrency = read(config, "concurrency", &self.concurrency, parse::concurrency)?;
        settings.prefetch = read(config, "prefetch", &self.prefetch, parse::count)?;
        settings.rate_limit = read(config, "rate-limit", &self.rate_limit, str::parse)?;
        settings.ack_mode = read(config, "ack-mode", &self.ack_mode, str::parse)?;
        settings.auto_startup = read(config, "auto-startup", &self.auto_startup, parse::flag)?;
        settings.missing_queues_fatal = read(config, "missing-queues-fatal", &self.missing_queues_fatal, parse::flag)?;
        settings.de_batching = read(config, "de-batching", &self.de_batching, parse::flag)?;
        settings.timeout = read(config, "timeout", &self.timeout, parse::duration)?.map(capped);
        settings.batch_size = read(config, "batch-size", &self.batch_size, parse::count)?;
        settings.batch_wait = read(config, "batch-wait", &self.batch_wait, parse::duration)?.map(capped);
        Ok(settings)
    }
}

fn read<T: Copy>(
    config: &RabbitConfig,
    key: &str,
    given: &Option<Given<T>>,
    parse: fn(&str) -> Result<T, ConfigError>,
) -> Result<Option<T>, String> {
    match given {
        None => Ok(None),
        Some(Given::Value(value)) => Ok(Some(*value)),
        Some(Given::Text(text)) => {
            let value = config.resolve(text).and_then(|text| parse(&text));
            value.map(Some).map_err(|error| format!("{key}: {error}"))
        }
    }
}
