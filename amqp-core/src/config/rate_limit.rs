use std::{str::FromStr, time::Duration};

use super::{ConfigError, values};

/// How many messages one instance of a listener may give to its handler in a period. They are evenly spaced.
///
/// Each attempt counts, and each message of a batch. As text it is `100/s`, `5/10s`, `600/min, burst 20` or `off`.
///
/// ```
/// # use amqp_core::RateLimit;
/// assert_eq!("600/min, burst 20".parse(), Ok(RateLimit::per_minute(600).burst(20)));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RateLimit {
    /// How many in each period.
    pub messages: u32,
    /// The period.
    pub period: Duration,
    /// How many may start at once after a quiet spell. Default: 1.
    pub burst: u32,
}

impl RateLimit {
    /// The longest that a limit may make a delivery wait. The broker takes one back after 30 minutes, and a message
    /// that fails waits again before each retry.
    pub const LONGEST_WAIT: Duration = Duration::from_mins(5);

    /// `messages` in each `period`.
    pub const fn per(messages: u32, period: Duration) -> Self {
        Self { messages, period, burst: 1 }
    }

    /// `messages` in each second.
    pub const fn per_second(messages: u32) -> Self {
        Self::per(messages, Duration::from_secs(1))
    }

    /// `messages` in each minute.
    pub const fn per_minute(messages: u32) -> Self {
        Self::per(messages, Duration::from_mins(1))
    }

    /// No limit, for a listener that is not to have the one of the app's settings.
    pub const fn off() -> Self {
        Self::per(u32::MAX, Duration::ZERO)
    }

    /// Lets up to this many messages start at once, out of what a quiet spell has left unused.
    #[must_use]
    pub const fn burst(self, messages: u32) -> Self {
        Self { burst: messages, ..self }
    }

    /// The time that this many messages take at this rate.
    pub fn time_for(&self, messages: u32) -> Duration {
        self.period.saturating_mul(messages) / self.messages.max(1)
    }
}

impl FromStr for RateLimit {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let expected = "a rate such as `100/s`, `5/10s` or `600/min, burst 20`, or `off`";
        read(&text.trim().to_lowercase()).ok_or_else(|| values::expected(expected, text))
    }
}

fn read(text: &str) -> Option<RateLimit> {
    if text == "off" {
        return Some(RateLimit::off());
    }
    let (rate, burst) = text.split_once("burst").unwrap_or((text, "1"));
    let (messages, period) = rate.trim().trim_end_matches(',').split_once('/')?;
    let period = period.trim();
    let is_bare_unit = period.starts_with(char::is_alphabetic);
    let period = values::duration(&if is_bare_unit { format!("1{period}") } else { period.to_owned() }).ok()?;
    Some(RateLimit::per(values::positive(messages).ok()?, period).burst(values::positive(burst).ok()?))
}
