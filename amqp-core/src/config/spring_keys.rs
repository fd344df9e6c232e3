//! The `spring.rabbitmq.*` keys and `SPRING_RABBITMQ_*` variables.

use std::time::Duration;

use super::draft::Draft;
use super::placeholders::Scope;
use super::properties::Entry;
use super::section::Section;
use super::values::{boolean, choice, integer, limit, millis, multiplier, positive, seconds, string};
use super::{
    AckMode, ConfigError, ListenerSettings, RecovererSetting, RetryPolicy, TemplateSettings, TopologyMode, parse,
};
use crate::time::LONGEST_WAIT;

const PREFIX: &str = "spring.rabbitmq";

const SIMPLE: &str = "listener.simple.";
const DIRECT: &str = "listener.direct.";

/// What `retry.enabled: true` alone gives in Spring Boot 3.
const SPRING_RETRY: RetryPolicy =
    RetryPolicy::attempts(3).backoff(Duration::from_secs(1), 1.0, Duration::from_secs(10));

/// Groups in which any key is accepted and changes nothing.
const IDLE_GROUPS: &[&str] = &["cache", "stream", "listenerstream"];
/// Groups in which applications keep no keys of their own, so an unknown key is a mistake.
const CLOSED_GROUPS: &[&str] = &["ssl", "listenersimple", "listenerdirect", "templateretry"];

const IDLE_KEYS: &[&str] = &[
    "publisher-confirm-type",
    "publisher-confirms",
    "publisher-returns",
    "max-inbound-message-body-size",
    "template.observation-enabled",
    "template.allowed-list-patterns",
    "ssl.algorithm",
    "ssl.key-store",
    "ssl.key-store-type",
    "ssl.key-store-password",
    "ssl.key-store-algorithm",
    "ssl.trust-store",
    "ssl.trust-store-type",
    "ssl.trust-store-password",
    "ssl.trust-store-algorithm",
];
const IDLE_LISTENER_KEYS: &[&str] =
    &["consumer-batch-enabled", "force-stop", "idle-event-interval", "observation-enabled", "retry.stateless"];

/// Reads one source. Keys that qualify others, such as `retry.enabled`, count from whichever source has the last word.
pub(super) struct SpringKeys<'a> {
    keys: Section<'a>,
    all_sources: Section<'a>,
}

impl<'a> SpringKeys<'a> {
    pub(super) fn new(scope: Scope<'a>, entries: &[&'a Entry]) -> Self {
        Self {
            keys: Section::new(PREFIX, scope, entries.iter().copied()),
            all_sources: Section::new(PREFIX, scope, scope.files.iter().chain(scope.variables.iter())),
        }
    }

    pub(super) fn apply(&mut self, draft: &mut Draft, entries: &[&Entry]) -> Result<(), ConfigError> {
        self.ssl(draft)?;
        self.connection(draft)?;
        self.template(&mut draft.config.template)?;
        let (used, unused) = self.container_groups()?;
        self.listener(used, &mut draft.config.listener)?;
        self.listener(unused, &mut ListenerSettings::default())?;
        self.keys.accept("", IDLE_KEYS);
        self.review_unknown()?;
        entries.iter().try_for_each(|entry| self.keys.refuse_near_prefix(entry))
    }

    /// Refuses a Java key store that nothing replaces: without it, the wrong certificates would be trusted or shown.
    pub(super) fn refuse_key_stores(&mut self, draft: &Draft) -> Result<(), ConfigError> {
        if !draft.amqps && !draft.tls_enabled && self.all_sources.get("ssl.enabled", boolean)? == Some(false) {
            return Ok(());
        }
        let (has_ca, has_cert) = (draft.tls.ca_file.is_some(), draft.tls.cert_file.is_some());
        let stores = [
            ("ssl.trust-store", has_ca, "`amqp-rabbit.tls.ca-file`"),
            ("ssl.key-store", has_cert, "`amqp-rabbit.tls.cert-file` and `amqp-rabbit.tls.key-file`"),
            ("ssl.bundle", has_ca || has_cert, "`amqp-rabbit.tls.ca-file`, `cert-file` and `key-file`"),
        ];
        for (key, _, instead) in stores.into_iter().filter(|(_, replaced, _)| !replaced) {
            let problem = format!("Java key stores and SSL bundles are not read; name PEM files in {instead}");
            self.all_sources.get(key, |_| Err::<(), _>(ConfigError::new(problem)))?;
        }
        Ok(())
    }

    fn ssl(&mut self, draft: &mut Draft) -> Result<(), ConfigError> {
        self.keys.set(&mut draft.tls_enabled, "ssl.enabled", boolean)?;
        self.keys.set(&mut draft.tls_enabled, "ssl.bundle", |_| Ok(true))?;
        for key in ["ssl.validate-server-certificate", "ssl.verify-hostname"] {
            if self.keys.get(key, boolean)? == Some(false) {
                tracing::warn!("`{PREFIX}.{key}: false` has no effect: the broker's certificate is always checked");
            }
        }
        Ok(())
    }

    fn connection(&mut self, draft: &mut Draft) -> Result<(), ConfigError> {
        let keys = &mut self.keys;
        draft.host_and_login(keys)?;
        keys.set(&mut draft.config.connection.vhost, "virtual-host", string)?;
        keys.get("addresses", |list| draft.addresses(list))?;
        keys.set(&mut draft.config.topology_mode, "dynamic", |text| {
            Ok(if boolean(text)? { TopologyMode::Declare } else { TopologyMode::Leave })
        })?;

        let to = &mut draft.config.connection;
        let shuffle_modes = [("none", false), ("random", true), ("inorder", true)];
        keys.set(&mut to.shuffle, "address-shuffle-mode", |mode| choice(mode, &shuffle_modes))?;
        keys.set(&mut to.heartbeat, "requested-heartbeat", seconds)?;
        keys.set(&mut to.channel_max, "requested-channel-max", limit::<u16>)?;
        for (field, key) in
            [(&mut to.connect_timeout, "connection-timeout"), (&mut to.rpc_timeout, "channel-rpc-timeout")]
        {
            // Spring's zero waits for ever, and would let one silent node stop recovery.
            *field = keys.get(key, millis)?.filter(|limit| !limit.is_zero()).unwrap_or(*field);
        }
        Ok(())
    }

    fn template(&mut self, to: &mut TemplateSettings) -> Result<(), ConfigError> {
        let keys = &mut self.keys;
        keys.set_verbatim(&mut to.exchange, "template.exchange")?;
        keys.set_verbatim(&mut to.routing_key, "template.routing-key")?;
        keys.set(&mut to.receive_queue, "template.default-receive-queue", string)?;
        keys.set(&mut to.mandatory, "template.mandatory", boolean)?;
        keys.set(&mut to.receive_timeout, "template.receive-timeout", wait)?;
        keys.set(&mut to.reply_timeout, "template.reply-timeout", wait)?;
        self.retry("template.", &mut to.retry).map(drop)
    }

    /// The container whose keys count, then the other.
    fn container_groups(&mut self) -> Result<(&'static str, &'static str), ConfigError> {
        self.keys.accept("", &["listener.type"]);
        let all = &mut self.all_sources;
        let types = [("simple", false), ("direct", true), ("stream", false)];
        let is_direct = all.get("listener.type", |name| choice(name, &types))?;
        let is_direct = is_direct.unwrap_or_else(|| !all.has_group(SIMPLE));
        Ok(if is_direct { (DIRECT, SIMPLE) } else { (SIMPLE, DIRECT) })
    }

    fn listener(&mut self, group: &str, to: &mut ListenerSettings) -> Result<(), ConfigError> {
        let key = |name| format!("{group}{name}");
        let keys = &mut self.keys;
        keys.accept(group, IDLE_LISTENER_KEYS);
        keys.set(&mut to.auto_startup, &key("auto-startup"), boolean)?;
        keys.set(&mut to.ack_mode, &key("acknowledge-mode"), str::parse::<AckMode>)?;
        keys.set(&mut to.prefetch, &key("prefetch"), positive::<u16>)?;
        keys.set(&mut to.batch_size, &key("batch-size"), positive::<u16>)?;
        keys.set(&mut to.de_batching, &key("de-batching-enabled"), boolean)?;
        keys.set(&mut to.missing_queues_fatal, &key("missing-queues-fatal"), boolean)?;

        let (mut is_set_here, mut highest) = (false, None);
        for name in ["concurrency", "max-concurrency", "consumers-per-queue"] {
            is_set_here |= keys.get(&key(name), parse::concurrency)?.is_some();
            highest = highest.max(self.all_sources.get(&key(name), parse::concurrency)?);
        }
        if is_set_here {
            to.concurrency = highest;
        }

        let retries = self.retry(group, &mut to.retry)?;
        let requeue = key("default-requeue-rejected");
        let is_set_here = self.keys.entry(&requeue).is_some() || self.keys.entry(&key("retry.enabled")).is_some();
        let rejects_at_once = is_set_here && !retries && self.all_sources.get(&requeue, boolean)? == Some(false);
        if rejects_at_once {
            to.retry = Some(RetryPolicy::none());
        }
        // Spring also rejects a message when its retries are used up.
        if rejects_at_once || (is_set_here && retries) {
            to.recoverer.get_or_insert(RecovererSetting::ParkAndReject);
        }
        Ok(())
    }

    /// Returns whether retry is enabled. As in Spring, its other keys count only then.
    fn retry(&mut self, group: &str, to: &mut Option<RetryPolicy>) -> Result<bool, ConfigError> {
        let key = |name| format!("{group}retry.{name}");
        let keys = &mut self.keys;
        keys.accept(group, &["retry.enabled"]);
        let mut policy = to.unwrap_or(SPRING_RETRY);
        keys.set(&mut policy.attempts, &key("max-attempts"), positive::<u32>)?;
        keys.set(&mut policy.attempts, &key("max-retries"), |text| Ok(integer::<u32>(text)?.saturating_add(1)))?;
        keys.set(&mut policy.initial_interval, &key("initial-interval"), millis)?;
        keys.set(&mut policy.multiplier, &key("multiplier"), multiplier)?;
        keys.set(&mut policy.max_interval, &key("max-interval"), millis)?;
        let longest = self.all_sources.get(&key("max-interval"), millis)?.unwrap_or(policy.max_interval);
        policy.initial_interval = policy.initial_interval.min(longest);

        let enabled = self.all_sources.get(&key("enabled"), boolean)? == Some(true);
        if enabled && keys.has_group(&key("")) {
            *to = Some(policy);
        }
        Ok(enabled)
    }

    /// Applications keep keys of their own here, such as `spring.rabbitmq.queue`, so only likely mistakes are refused.
    fn review_unknown(&self) -> Result<(), ConfigError> {
        for (key, entry) in self.keys.unknown() {
            let is_in = |groups: &[&str]| groups.iter().any(|group| key.starts_with(group));
            if key == "vhost" {
                return Err(entry.blame(self.keys.suggest("virtual-host", entry)));
            } else if is_in(CLOSED_GROUPS) || self.keys.is_misspelling(key) || self.keys.is_malformed(key, entry) {
                return Err(self.keys.refuse(key, entry));
            } else if !is_in(IDLE_GROUPS) {
                tracing::warn!("{}", entry.blame(ConfigError::new("not a setting; only placeholders can use it")));
            }
        }
        Ok(())
    }
}

/// A wait that Spring makes endless with `-1`.
fn wait(text: &str) -> Result<Duration, ConfigError> {
    match text.strip_prefix('-') {
        Some(magnitude) => millis(magnitude).map(|_| LONGEST_WAIT),
        None => millis(text),
    }
}
