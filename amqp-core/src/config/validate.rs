//! Finds settings that cannot work, before anything connects.

use std::time::Duration;

use super::later_waits::LONGEST_LATER_WAIT;
use super::{
    ConfigError, ConnectionSettings, ListenerSettings, RabbitConfig, RateLimit, RetryPolicy, TemplateSettings,
};

/// RabbitMQ 4.1 and later refuse smaller frames.
const SMALLEST_FRAME: u32 = 8192;
use crate::time::LONGEST_WAIT;

impl RabbitConfig {
    /// Checks that the settings can work. The loaders and the start of an application do this too.
    ///
    /// # Errors
    /// Names the first setting that cannot, such as a concurrency of zero or an empty list of addresses.
    pub fn validate(&self) -> Result<(), ConfigError> {
        Rules("").connection(&self.connection)?;
        Rules("template.").template(&self.template)?;
        self.listener.validate_as("listener.")?;
        self.named_listeners.iter().try_for_each(|(name, named)| named.validate_as(&format!("listeners.{name}.")))
    }
}

impl ListenerSettings {
    /// Checks that the settings can work.
    ///
    /// # Errors
    /// Names the first setting that cannot, such as a concurrency of zero.
    pub fn validate(&self) -> Result<(), ConfigError> {
        self.validate_as("")
    }

    fn validate_as(&self, prefix: &str) -> Result<(), ConfigError> {
        Rules(prefix).listener(self)
    }
}

/// Holds the prefix of the keys that errors name.
struct Rules<'a>(&'a str);

impl Rules<'_> {
    fn connection(&self, settings: &ConnectionSettings) -> Result<(), ConfigError> {
        let ConnectionSettings { addresses, credentials, .. } = settings;
        self.require("addresses", !addresses.is_empty(), "at least one address")?;
        let complete = addresses.iter().all(|address| !address.host.is_empty() && address.port != 0);
        self.require("addresses", complete, "a host and a port from 1 to 65535")?;
        self.require("username", !credentials.username.contains('\0'), "no NUL character")?;
        self.require("password", !credentials.password.contains('\0'), "no NUL character")?;
        self.require("vhost", !settings.vhost.is_empty(), "a name; the default virtual host is `/`")?;
        self.name("vhost", &settings.vhost)?;
        let whole_seconds = settings.heartbeat.is_zero() || (1..=65535).contains(&settings.heartbeat.as_secs());
        self.require("heartbeat", whole_seconds, "zero, or 1 to 65535 seconds")?;
        self.require("channel-max", settings.channel_max != Some(0), "at least 1")?;
        let frame_fits = settings.frame_max.is_none_or(|bytes| bytes >= SMALLEST_FRAME);
        self.require("frame-max", frame_fits, "at least 8192 bytes")?;
        self.deadline("connect-timeout", settings.connect_timeout)?;
        self.deadline("rpc-timeout", settings.rpc_timeout)?;
        self.wait("startup-timeout", Some(settings.startup_timeout))?;
        let (cert, key) =
            settings.tls.as_ref().map_or((false, false), |t| (t.cert_file.is_some(), t.key_file.is_some()));
        self.require("tls.key-file", key || !cert, "the private key of the client certificate")?;
        self.require("tls.cert-file", cert || !key, "the certificate of the private key")?;
        let has_certificate = settings.tls.as_ref().is_some_and(|tls| tls.has_client_certificate());
        self.require(
            "external-auth",
            has_certificate || !settings.external_auth,
            "a client certificate in `tls.cert-file`",
        )
    }

    fn template(&self, settings: &TemplateSettings) -> Result<(), ConfigError> {
        self.name("exchange", &settings.exchange)?;
        self.name("routing-key", &settings.routing_key)?;
        self.name("receive-queue", settings.receive_queue.as_deref().unwrap_or_default())?;
        self.name("reply-queue", settings.reply_queue.as_deref().unwrap_or_default())?;
        self.deadline("send-timeout", settings.send_timeout)?;
        self.wait("receive-timeout", Some(settings.receive_timeout))?;
        self.deadline("reply-timeout", settings.reply_timeout)?;
        let ladder = &settings.delay_ladder;
        let is_name = (1..=100).contains(&ladder.len()) && !ladder.contains(char::is_control);
        let is_reserved = ladder == "amq" || ladder.starts_with("amq.");
        self.require(
            "delay-ladder",
            is_name && !is_reserved,
            "a name of 1 to 100 bytes that does not start with `amq.`",
        )?;
        self.require("max-pending", settings.max_pending > 0, "at least 1")?;
        self.require("max-pending-bytes", settings.max_pending_bytes > 0, "at least 1")?;
        let Some(retry) = &settings.retry else { return Ok(()) };
        self.require("retry.later-attempts", retry.later_attempts == 0, "0: only listeners retry through the broker")?;
        self.require("retry.later-for", retry.later_for.is_zero(), "0: only listeners retry through the broker")?;
        self.retry(retry)
    }

    fn listener(&self, settings: &ListenerSettings) -> Result<(), ConfigError> {
        self.require("concurrency", settings.concurrency != Some(0), "at least 1")?;
        self.require("prefetch", settings.prefetch != Some(0), "at least 1: an unlimited prefetch can exhaust memory")?;
        self.require("batch-size", settings.batch_size != Some(0), "at least 1")?;
        if let Some(super::RecovererSetting::Republish { exchange, routing_key }) = &settings.recoverer {
            self.name("recoverer", exchange)?;
            self.name("recoverer", routing_key.as_deref().unwrap_or_default())?;
        }
        settings.rate_limit.map_or(Ok(()), |limit| self.rate_limit(limit))?;
        self.wait("timeout", settings.timeout)?;
        self.wait("batch-wait", settings.batch_wait)?;
        self.wait("shutdown-timeout", settings.shutdown_timeout)?;
        if let Some(breaker) = settings.breaker {
            self.wait("breaker.max-pause", Some(breaker.max_pause))?;
            self.require("breaker.max-pause", breaker.max_pause >= breaker.first_pause, "at least the first pause")?;
        }
        settings.retry.as_ref().map_or(Ok(()), |retry| self.retry(retry))
    }

    fn rate_limit(&self, limit: RateLimit) -> Result<(), ConfigError> {
        if limit == RateLimit::off() {
            return Ok(());
        }
        self.require("rate-limit", limit.messages > 0 && limit.burst > 0, "at least 1 message, also in a burst")?;
        self.require("rate-limit", !limit.period.is_zero(), "a period above zero")?;
        let expected = "at least one message in 5 minutes: a delivery that waits longer may meet the consumer time-out";
        self.require("rate-limit", limit.time_for(1) <= RateLimit::LONGEST_WAIT, expected)
    }

    fn retry(&self, retry: &RetryPolicy) -> Result<(), ConfigError> {
        self.require("retry.attempts", retry.attempts > 0, "at least 1: the first attempt counts")?;
        self.require("retry.multiplier", retry.multiplier.is_finite() && retry.multiplier >= 1.0, "at least 1")?;
        self.wait("retry.max-interval", Some(retry.max_interval))?;
        self.require(
            "retry.max-interval",
            retry.max_interval >= retry.initial_interval,
            "at least the initial interval",
        )?;
        self.later_retry(retry)
    }

    fn later_retry(&self, retry: &RetryPolicy) -> Result<(), ConfigError> {
        let RetryPolicy { later_interval: first, later_multiplier, later_max_interval, later_jitter, .. } = *retry;
        if retry.later_attempts == 0 && retry.later_for.is_zero() {
            let has_waits = later_multiplier.is_some() || later_max_interval.is_some() || later_jitter.is_some();
            let expected =
                "a duration, or else `later-attempts`: without either, nothing is retried through the broker";
            return self.require("retry.later-for", !has_waits, expected);
        }
        self.deadline("retry.later-interval", first)?;
        self.require("retry.later-interval", first <= LONGEST_LATER_WAIT, "at most 30 days, the longest delay")?;
        self.wait("retry.later-for", Some(retry.later_for))?;
        let has_room = retry.later_for.is_zero() || retry.later_for >= first;
        self.require("retry.later-for", has_room, &format!("at least the first wait, which is {first:?}"))?;
        let grows = later_multiplier.is_none_or(|factor| factor.is_finite() && factor >= 1.0);
        self.require("retry.later-multiplier", grows, "at least 1")?;
        let cap_fits = later_max_interval.is_none_or(|max| (first..=LONGEST_LATER_WAIT).contains(&max));
        self.require("retry.later-max-interval", cap_fits, &format!("from the first wait, {first:?}, to 30 days"))?;
        let is_share = later_jitter.is_none_or(|share| (0.0..=1.0).contains(&share));
        self.require("retry.later-jitter", is_share, "a number from 0 to 1")
    }

    fn name(&self, key: &str, name: &str) -> Result<(), ConfigError> {
        self.require(key, amqp_transport::name_flaw(name).is_none(), "at most 255 bytes and no NUL character")
    }

    fn deadline(&self, key: &str, limit: Duration) -> Result<(), ConfigError> {
        self.require(key, !limit.is_zero(), "a duration above zero")?;
        self.wait(key, Some(limit))
    }

    fn wait(&self, key: &str, wait: Option<Duration>) -> Result<(), ConfigError> {
        self.require(key, wait.is_none_or(|wait| wait <= LONGEST_WAIT), "a duration of at most 10 years")
    }

    fn require(&self, key: &str, holds: bool, expected: &str) -> Result<(), ConfigError> {
        if holds {
            return Ok(());
        }
        Err(ConfigError::new(format!("expected {expected}")).at(&format!("{}{key}", self.0), None))
    }
}
