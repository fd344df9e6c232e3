//! The `amqp-rabbit.*` keys and `AMQP_RABBIT_*` variables.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::draft::Draft;
use super::placeholders::Scope;
use super::properties::{Entry, relaxed};
use super::section::{Section, separator, words_after};
use super::values::{boolean, duration, integer, limit, multiplier, seconds, share, string};
use super::{
    AckMode, ConfigError, ListenerSettings, RateLimit, RecovererSetting, RetryPolicy, TemplateSettings, TopologyMode,
    parse,
};

pub(super) const PREFIX: &str = "amqp-rabbit";

/// Applies the entries of one source. Every key in this section must be known.
pub(super) fn apply<'a>(draft: &mut Draft, scope: Scope<'a>, entries: &[&'a Entry]) -> Result<(), ConfigError> {
    let mut keys = Section::new(PREFIX, scope, entries.iter().copied().filter(|entry| listener_name(entry).is_none()));
    connection(&mut keys, draft)?;
    tls(&mut keys, draft)?;
    template(&mut keys, &mut draft.config.template)?;
    listener(&mut keys, "listener.", &mut draft.config.listener)?;
    keys.set(&mut draft.config.topology_mode, "topology-mode", str::parse::<TopologyMode>)?;
    refuse_unknown(&keys)?;
    entries.iter().try_for_each(|entry| keys.refuse_near_prefix(entry))?;
    named_listeners(draft, scope, entries)
}

fn refuse_unknown(keys: &Section<'_>) -> Result<(), ConfigError> {
    keys.unknown().next().map_or(Ok(()), |(key, entry)| Err(keys.refuse(key, entry)))
}

fn connection(keys: &mut Section<'_>, draft: &mut Draft) -> Result<(), ConfigError> {
    keys.get("url", |url| draft.url(url))?;
    keys.get("addresses", |list| draft.addresses(list))?;
    draft.host_and_login(keys)?;
    let to = &mut draft.config.connection;
    keys.set(&mut to.password_file, "password-file", |path| Ok(PathBuf::from(path)))?;
    keys.set(&mut to.shuffle, "shuffle", boolean)?;
    keys.set(&mut to.external_auth, "external-auth", boolean)?;
    keys.set(&mut to.vhost, "vhost", string)?;
    keys.set(&mut to.name, "connection-name", string)?;
    keys.set(&mut to.heartbeat, "heartbeat", seconds)?;
    keys.set(&mut to.channel_max, "channel-max", limit::<u16>)?;
    keys.set(&mut to.frame_max, "frame-max", limit::<u32>)?;
    keys.set(&mut to.connect_timeout, "connect-timeout", duration)?;
    keys.set(&mut to.rpc_timeout, "rpc-timeout", duration)?;
    keys.set(&mut to.startup_timeout, "startup-timeout", duration)
}

fn tls(keys: &mut Section<'_>, draft: &mut Draft) -> Result<(), ConfigError> {
    let to = &mut draft.tls;
    // Whoever names a certificate wants TLS, and must not get plain TCP for want of `enabled`.
    let mut enabling = |text: &str| {
        draft.tls_enabled = true;
        string(text)
    };
    keys.set(&mut to.ca_file, "tls.ca-file", |path| enabling(path).map(PathBuf::from))?;
    keys.set(&mut to.cert_file, "tls.cert-file", |path| enabling(path).map(PathBuf::from))?;
    keys.set(&mut to.key_file, "tls.key-file", |path| enabling(path).map(PathBuf::from))?;
    keys.set(&mut to.server_name, "tls.server-name", enabling)?;
    keys.set(&mut draft.tls_enabled, "tls.enabled", boolean)
}

fn template(keys: &mut Section<'_>, to: &mut TemplateSettings) -> Result<(), ConfigError> {
    keys.set_verbatim(&mut to.exchange, "template.exchange")?;
    keys.set_verbatim(&mut to.routing_key, "template.routing-key")?;
    keys.set(&mut to.receive_queue, "template.receive-queue", string)?;
    keys.set(&mut to.reply_queue, "template.reply-queue", string)?;
    keys.set(&mut to.mandatory, "template.mandatory", boolean)?;
    keys.set(&mut to.send_timeout, "template.send-timeout", duration)?;
    keys.set(&mut to.receive_timeout, "template.receive-timeout", duration)?;
    keys.set(&mut to.reply_timeout, "template.reply-timeout", duration)?;
    keys.set(&mut to.max_pending, "template.max-pending", integer::<usize>)?;
    keys.set(&mut to.max_pending_bytes, "template.max-pending-bytes", integer::<usize>)?;
    keys.set(&mut to.delay_ladder, "template.delay-ladder", string)?;
    retry(keys, "template.retry.", &mut to.retry)
}

fn listener(keys: &mut Section<'_>, group: &str, to: &mut ListenerSettings) -> Result<(), ConfigError> {
    let key = |name| format!("{group}{name}");
    keys.set(&mut to.concurrency, &key("concurrency"), parse::concurrency)?;
    keys.set(&mut to.prefetch, &key("prefetch"), integer::<u16>)?;
    keys.set(&mut to.rate_limit, &key("rate-limit"), str::parse::<RateLimit>)?;
    keys.set(&mut to.ack_mode, &key("ack-mode"), str::parse::<AckMode>)?;
    keys.set(&mut to.auto_startup, &key("auto-startup"), boolean)?;
    keys.set(&mut to.recoverer, &key("recoverer"), str::parse::<RecovererSetting>)?;
    keys.set(&mut to.timeout, &key("timeout"), duration)?;
    keys.set(&mut to.batch_size, &key("batch-size"), integer::<u16>)?;
    keys.set(&mut to.batch_wait, &key("batch-wait"), duration)?;
    keys.set(&mut to.de_batching, &key("de-batching"), boolean)?;
    keys.set(&mut to.missing_queues_fatal, &key("missing-queues-fatal"), boolean)?;
    keys.set(&mut to.shutdown_timeout, &key("shutdown-timeout"), duration)?;

    let mut breaker = to.breaker.unwrap_or_default();
    keys.set(&mut breaker.failures, &key("breaker.failures"), integer::<u32>)?;
    keys.set(&mut breaker.first_pause, &key("breaker.first-pause"), duration)?;
    keys.set(&mut breaker.max_pause, &key("breaker.max-pause"), duration)?;
    if keys.has_group(&key("breaker.")) {
        to.breaker = Some(breaker);
    }
    retry(keys, &key("retry."), &mut to.retry)
}

fn retry(keys: &mut Section<'_>, group: &str, to: &mut Option<RetryPolicy>) -> Result<(), ConfigError> {
    let key = |name| format!("{group}{name}");
    let mut policy = to.unwrap_or_default();
    keys.set(&mut policy.attempts, &key("attempts"), integer::<u32>)?;
    keys.set(&mut policy.initial_interval, &key("initial-interval"), duration)?;
    keys.set(&mut policy.multiplier, &key("multiplier"), multiplier)?;
    keys.set(&mut policy.max_interval, &key("max-interval"), duration)?;
    // It comes first, since it brings a default for `later-interval`.
    if let Some(total) = keys.get(&key("later-for"), duration)? {
        policy = policy.then_later_for(total);
    }
    keys.set(&mut policy.later_attempts, &key("later-attempts"), integer::<u32>)?;
    keys.set(&mut policy.later_interval, &key("later-interval"), duration)?;
    keys.set(&mut policy.later_multiplier, &key("later-multiplier"), multiplier)?;
    keys.set(&mut policy.later_max_interval, &key("later-max-interval"), duration)?;
    keys.set(&mut policy.later_jitter, &key("later-jitter"), share)?;
    if keys.has_group(group) {
        *to = Some(policy);
    }
    Ok(())
}

fn named_listeners<'a>(draft: &mut Draft, scope: Scope<'a>, entries: &[&'a Entry]) -> Result<(), ConfigError> {
    let named = &mut draft.config.named_listeners;
    let mut spellings: BTreeMap<_, _> = named.keys().map(|name| (relaxed(name), name.clone())).collect();
    let mut groups = BTreeMap::<String, Vec<&Entry>>::new();
    for entry in entries {
        let Some(name) = listener_name(entry) else { continue };
        let name = spellings.entry(relaxed(&name)).or_insert(name);
        groups.entry(name.clone()).or_default().push(entry);
    }
    groups.into_iter().try_for_each(|(name, entries)| {
        let mut keys = Section::new(&format!("{PREFIX}.listeners.{name}"), scope, entries.into_iter());
        listener(&mut keys, "", named.entry(name).or_default())?;
        refuse_unknown(&keys)
    })
}

/// The name in `amqp-rabbit.listeners.NAME.*`. In a variable it is one word, in lower case.
fn listener_name(entry: &Entry) -> Option<String> {
    let (name, _) = words_after("amqprabbitlisteners", entry)?.split_once(separator(entry))?;
    Some(if entry.file.is_some() { name.to_owned() } else { name.to_lowercase() })
}
