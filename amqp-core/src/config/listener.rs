use std::str::FromStr;
use std::time::Duration;

use super::{ConfigError, RateLimit, RecovererSetting, RetryPolicy, values};

/// Who acknowledges a delivery.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AckMode {
    /// The listener, once the handler has succeeded.
    #[default]
    Auto,
    /// The handler, through its `Acknowledgment`.
    Manual,
    /// Nobody: the broker forgets a message as it sends it, so a crash loses the messages in flight.
    None,
}

impl FromStr for AckMode {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        values::choice(text, &[("auto", Self::Auto), ("manual", Self::Manual), ("none", Self::None)])
    }
}

/// Slows a listener whose messages keep failing, so that an outage does not empty its queue into the dead letters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CircuitBreaker {
    /// How many messages in a row must use up their attempts to open the breaker. Zero is never. Default: 10.
    pub failures: u32,
    /// The pause before the first trial message. Default: 1 s.
    pub first_pause: Duration,
    /// The longest pause between trial messages. Default: 30 s.
    pub max_pause: Duration,
}

impl CircuitBreaker {
    /// A breaker that opens after `failures` failed messages in a row.
    pub const fn after(failures: u32) -> Self {
        Self { failures, first_pause: Duration::from_secs(1), max_pause: Duration::from_secs(30) }
    }

    /// A breaker that never opens.
    pub const fn off() -> Self {
        Self::after(0)
    }

    /// Sets the first and the longest pause between trial messages.
    #[must_use]
    pub const fn pauses(self, first: Duration, max: Duration) -> Self {
        Self { first_pause: first, max_pause: max, ..self }
    }
}

impl Default for CircuitBreaker {
    fn default() -> Self {
        Self::after(10)
    }
}

/// Settings for listeners. A field left `None` comes from the next level: the listener's own settings, then its named
/// settings, then the application's, then the default.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ListenerSettings {
    /// The most handlers that run at once. Default: 1, which keeps messages in order.
    pub concurrency: Option<u16>,
    /// Unacknowledged deliveries per concurrent handler. Default: 250 in all, or twice the concurrency if larger.
    pub prefetch: Option<u16>,
    /// The most messages that the handler gets in a period, in this instance. Default: no limit.
    pub rate_limit: Option<RateLimit>,
    /// Who acknowledges. A handler that takes an `Acknowledgment` is manual, and no other is, whatever this says.
    pub ack_mode: Option<AckMode>,
    /// Whether the listener starts with the application. Default: true.
    pub auto_startup: Option<bool>,
    /// How a failed handler is tried again. Default: [`RetryPolicy::default`].
    pub retry: Option<RetryPolicy>,
    /// What becomes of a message with no attempt left, unless the app or the listener is given a recoverer in code.
    /// Default: it is parked.
    pub recoverer: Option<RecovererSetting>,
    /// The limit on one run of the handler. Zero is no limit. Default: 5 min.
    pub timeout: Option<Duration>,
    /// When to slow down after failures. Default: [`CircuitBreaker::default`].
    pub breaker: Option<CircuitBreaker>,
    /// The most messages in one call of a batch handler. Default: 100.
    pub batch_size: Option<u16>,
    /// How long a batch waits to fill. Default: 100 ms.
    pub batch_wait: Option<Duration>,
    /// Whether a producer's batch is split into its messages. Default: true.
    pub de_batching: Option<bool>,
    /// Whether a queue that is missing at the start fails the start. Default: true.
    pub missing_queues_fatal: Option<bool>,
    /// How long a shutdown waits for running handlers. Default: 25 s.
    pub shutdown_timeout: Option<Duration>,
}

impl ListenerSettings {
    /// These settings, with each unset field taken from `fallback`.
    #[must_use]
    pub fn or(self, fallback: &Self) -> Self {
        Self {
            concurrency: self.concurrency.or(fallback.concurrency),
            prefetch: self.prefetch.or(fallback.prefetch),
            rate_limit: self.rate_limit.or(fallback.rate_limit),
            ack_mode: self.ack_mode.or(fallback.ack_mode),
            auto_startup: self.auto_startup.or(fallback.auto_startup),
            retry: self.retry.or(fallback.retry),
            recoverer: self.recoverer.or_else(|| fallback.recoverer.clone()),
            timeout: self.timeout.or(fallback.timeout),
            breaker: self.breaker.or(fallback.breaker),
            batch_size: self.batch_size.or(fallback.batch_size),
            batch_wait: self.batch_wait.or(fallback.batch_wait),
            de_batching: self.de_batching.or(fallback.de_batching),
            missing_queues_fatal: self.missing_queues_fatal.or(fallback.missing_queues_fatal),
            shutdown_timeout: self.shutdown_timeout.or(fallback.shutdown_timeout),
        }
    }

    setters! {
        /// Runs up to this many handlers at once.
        concurrency(handlers: u16) => concurrency = Some(handlers);
        /// Takes this many unacknowledged deliveries per concurrent handler.
        prefetch(deliveries: u16) => prefetch = Some(deliveries);
        /// Limits how many messages the handler gets in a period.
        rate_limit(limit: RateLimit) => rate_limit = Some(limit);
        /// Sets who acknowledges.
        ack_mode(mode: AckMode) => ack_mode = Some(mode);
        /// Sets whether the listener starts with the application.
        auto_startup(enabled: bool) => auto_startup = Some(enabled);
        /// Sets how a failed handler is tried again.
        retry(policy: RetryPolicy) => retry = Some(policy);
        /// Sets what becomes of a message with no attempt left.
        recoverer(recoverer: RecovererSetting) => recoverer = Some(recoverer);
        /// Limits one run of the handler. Zero is no limit.
        timeout(limit: Duration) => timeout = Some(limit);
        /// Sets when to slow down after failures.
        breaker(breaker: CircuitBreaker) => breaker = Some(breaker);
        /// Sets the most messages in one call of a batch handler.
        batch_size(messages: u16) => batch_size = Some(messages);
        /// Sets how long a batch waits to fill.
        batch_wait(wait: Duration) => batch_wait = Some(wait);
        /// Sets whether a producer's batch is split into its messages.
        de_batching(enabled: bool) => de_batching = Some(enabled);
        /// Sets whether a queue that is missing at the start fails the start.
        missing_queues_fatal(fatal: bool) => missing_queues_fatal = Some(fatal);
        /// Sets how long a shutdown waits for running handlers.
        shutdown_timeout(limit: Duration) => shutdown_timeout = Some(limit);
    }
}
