//! A listener with its placeholders filled, its settings merged and its handler checked.

use std::{sync::Arc, time::Duration};

use amqp_core::{
    AckMode, CircuitBreaker, Clock, ConfigError, Destination, ListenerSettings, MessagePostProcessor, RabbitConfig,
    RateLimit, RetryPolicy, Table, Topology, Value,
};
use amqp_template::{RabbitTemplate, SharedParts};
use tokio::runtime::Handle;

use super::{Hooks, KeyOf, Listener, hooks::ErrorHandler, rate::Rate};
use crate::{Middleware, Needs, Recoverer, StartError, container::Bounds, extract::States, handler::Endpoint};

pub(crate) const STREAM_OFFSET: &str = "x-stream-offset";

const DEFAULT_PREFETCH: u32 = 250;
const DEFAULT_TIMEOUT: Duration = Duration::from_hours(1);
const DEFAULT_BATCH_SIZE: u16 = 100;
const DEFAULT_BATCH_WAIT: Duration = Duration::from_millis(100);
const DEFAULT_MAX_WAIT: Duration = Duration::from_secs(15);
/// Handing back costs a listener with keys more, and a few slow keys can fill all its handlers for a while.
const DEFAULT_MAX_WAIT_WITH_KEYS: Duration = Duration::from_mins(10);
const DEFAULT_SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(25);

pub(crate) struct Plan {
    pub(crate) id: String,
    pub(crate) queues: Vec<String>,
    pub(crate) topology: Topology,
    pub(crate) exclusive: bool,
    pub(crate) consumer_arguments: Table,
    pub(crate) auto_startup: bool,
    pub(crate) missing_queues_fatal: bool,
    pub(crate) shutdown_timeout: Duration,

    pub(crate) concurrency: u16,
    prefetch: Option<u16>,
    pub(crate) rate: Option<Rate>,
    /// How long a delivery may wait to start. That includes the time that a rate limit needs for the widest prefetch.
    pub(crate) max_wait: Duration,
    /// How long a busy handler may keep its message in its slot.
    pub(crate) max_busy_wait: Duration,
    /// The size and wait of a batch listener.
    pub(crate) batch: Option<(u16, Duration)>,
    pub(crate) key_of: Option<KeyOf>,
    pub(crate) runtime: Handle,
    pub(crate) clock: Clock,

    pub(crate) after_receive: Vec<Box<dyn MessagePostProcessor>>,
    pub(crate) de_batching: bool,
    pub(crate) template: RabbitTemplate,
    pub(crate) states: States,
    pub(crate) middleware: Vec<Arc<dyn Middleware>>,
    pub(crate) handler: Endpoint,
    pub(crate) timeout: Option<Duration>,

    pub(crate) acks_first: bool,
    pub(crate) send_to: Option<Route>,
    pub(crate) reply_errors: bool,
    pub(crate) on_error: Option<ErrorHandler>,
    pub(crate) retry: RetryPolicy,
    pub(crate) breaker: CircuitBreaker,
    pub(crate) recoverer: Arc<dyn Recoverer>,
}

/// Where a reply goes.
#[derive(Clone)]
pub(crate) struct Route {
    pub(crate) exchange: String,
    pub(crate) routing_key: String,
}

impl Route {
    /// Reads Spring's `exchange/key`. A direct reply-to address may hold a slash, and is never split.
    pub(crate) fn parse(address: &str) -> Self {
        let split = address.split_once('/').filter(|_| !address.starts_with("amq.rabbitmq.reply-to"));
        let (exchange, routing_key) = split.unwrap_or(("", address));
        Self { exchange: exchange.to_owned(), routing_key: routing_key.to_owned() }
    }
}

impl Plan {
    pub(crate) fn new(
        listener: Listener,
        app: &Hooks,
        template: &RabbitTemplate,
        is_taken: impl Fn(&str) -> bool,
    ) -> Result<Self, StartError> {
        let config = template.connections().config();
        let name = listener.id.clone().unwrap_or_else(|| listener.name.clone());
        let invalid = |reason: String| StartError::InvalidListener { listener: name.clone(), reason };
        let resolve = |text: &str| config.resolve(text).map_err(|error| invalid(error.to_string()));

        let id = match &listener.id {
            Some(id) => Some(resolve(id)?).filter(|id| !is_taken(id)),
            None => std::iter::once(name.clone()).chain((2..).map(|n| format!("{name}-{n}"))).find(|id| !is_taken(id)),
        };
        let id = id.ok_or_else(|| invalid("another listener has this id".into()))?;
        let mut queues = listener.queues.iter().map(|queue| resolve(queue)).collect::<Result<Vec<_>, _>>()?;
        let mut seen = std::collections::HashSet::new();
        queues.retain(|queue| seen.insert(queue.clone()));
        if queues.is_empty() || seen.contains("") {
            return Err(invalid("it needs at least one queue, and each needs a name".into()));
        }

        let own = own_settings(&listener, config).map_err(invalid)?;
        let needs = listener.handler.needs();
        check_handler(&needs, &own).map_err(invalid)?;
        let hooks = listener.hooks.over(app);
        if let Some((_, state)) = needs.states.iter().find(|(state, _)| !hooks.states.contains(*state)) {
            return Err(StartError::MissingState { listener: id, state });
        }
        let settings = match listener.named_settings.as_deref().map(resolve).transpose()? {
            Some(name) => own.or(config.named_settings(&name).map_err(|error| invalid(error.to_string()))?),
            None => own,
        };
        let settings = settings.or(&config.listener);

        let limit = settings.rate_limit.filter(|limit| *limit != RateLimit::off());
        let rate = limit.map(|limit| Rate::new(limit, queues.len(), listener.key_of.is_some()));
        let rate = rate.transpose().map_err(invalid)?;
        let batch_size = settings.batch_size.unwrap_or(DEFAULT_BATCH_SIZE);
        let batch_size = rate.map_or(batch_size, |rate| rate.cut_batch(batch_size));
        let batch = (batch_size, settings.batch_wait.unwrap_or(DEFAULT_BATCH_WAIT));
        let default_max_wait = if listener.key_of.is_some() { DEFAULT_MAX_WAIT_WITH_KEYS } else { DEFAULT_MAX_WAIT };
        let max_wait = listener.max_wait.unwrap_or(default_max_wait);
        let mut arguments = listener.arguments;
        resolve_values(&mut arguments, config).map_err(|error| invalid(error.to_string()))?;
        let mut plan = Self {
            id,
            queues,
            topology: resolve_topology(&listener.topology, config).map_err(|error| invalid(error.to_string()))?,
            exclusive: listener.exclusive,
            consumer_arguments: arguments,
            auto_startup: settings.auto_startup.unwrap_or(true),
            missing_queues_fatal: settings.missing_queues_fatal.unwrap_or(true),
            shutdown_timeout: Self::shutdown_timeout(&settings),
            concurrency: settings.concurrency.unwrap_or(1),
            prefetch: settings.prefetch,
            rate,
            max_wait,
            max_busy_wait: max_wait,
            batch: needs.batch.then_some(batch),
            key_of: listener.key_of,
            runtime: listener.runtime.unwrap_or_else(Handle::current),
            clock: config.clock.clone(),
            after_receive: listener.after_receive,
            de_batching: settings.de_batching.unwrap_or(true),
            template: template.clone(),
            states: hooks.states,
            middleware: hooks.middleware,
            handler: listener.handler,
            timeout: Some(settings.timeout.unwrap_or(DEFAULT_TIMEOUT)).filter(|limit| !limit.is_zero()),
            acks_first: settings.ack_mode == Some(AckMode::None) && needs.acknowledgments == 0,
            send_to: listener.send_to.as_deref().map(resolve).transpose()?.as_deref().map(Route::parse),
            reply_errors: listener.reply_errors,
            on_error: hooks.on_error,
            retry: settings.retry.unwrap_or_default(),
            breaker: settings.breaker.unwrap_or_default(),
            recoverer: hooks.recoverer.unwrap_or_else(|| crate::recoverer::configured(settings.recoverer.as_ref())),
        };
        if let Some(rate) = rate {
            plan.max_wait = plan.max_wait.saturating_add(rate.time_to_pass(plan.bounds(plan.concurrency).most));
        }
        Ok(plan)
    }

    pub(crate) fn shutdown_timeout(settings: &ListenerSettings) -> Duration {
        settings.shutdown_timeout.unwrap_or(DEFAULT_SHUTDOWN_TIMEOUT)
    }

    pub(crate) fn has_own_prefetch(&self) -> bool {
        self.prefetch.is_some()
    }

    pub(crate) fn bounds(&self, concurrency: u16) -> Bounds {
        let call = self.batch.map_or(1, |(size, _)| size);
        let busy = u32::from(concurrency) * u32::from(call);
        let wanted = match self.prefetch {
            Some(each) => (u32::from(each) * u32::from(concurrency)).max(busy),
            None => busy.saturating_mul(2).max(DEFAULT_PREFETCH),
        };
        let capped = |count| u16::try_from(count).unwrap_or(u16::MAX);
        let bounds = Bounds { concurrency, least: capped(busy), most: capped(wanted) };
        self.rate.map_or(bounds, |rate| rate.cut_prefetch(bounds, call))
    }
}

fn own_settings(listener: &Listener, config: &RabbitConfig) -> Result<ListenerSettings, String> {
    let settings = listener.options.resolve(config)?.or(&listener.settings);
    settings.validate().map_err(|error| error.to_string())?;
    Ok(settings)
}

fn check_handler(needs: &Needs, own: &ListenerSettings) -> Result<(), String> {
    let manual = needs.acknowledgments > 0;
    Err(if needs.acknowledgments > 1 {
        "its handler takes more than one Acknowledgment".into()
    } else if own.ack_mode.is_some_and(|mode| (mode == AckMode::Manual) != manual) {
        "its ack mode is manual if, and only if, its handler takes an Acknowledgment".into()
    } else if let Some(single) = needs.single.filter(|_| needs.batch) {
        format!("its handler takes a Batch, so {single} has to be inside the Batch")
    } else if needs.batch && needs.replies {
        "a batch handler cannot reply: return (), Result<(), E> or Vec<Result<(), E>>".into()
    } else if !needs.batch && own.batch_size.is_some() {
        "it has a batch size, but its handler takes no Batch".into()
    } else {
        return Ok(());
    })
}

fn resolve_values(table: &mut Table, config: &RabbitConfig) -> Result<(), ConfigError> {
    let resolve = |(name, value)| match value {
        Value::String(text) if text.contains("${") => {
            // A placeholder that stands for a TTL or a length has to become a number.
            let text = config.resolve(&text)?;
            Ok((name, text.parse::<i64>().map_or_else(|_| Value::String(text), Value::I64)))
        }
        value => Ok((name, value)),
    };
    *table = std::mem::take(table).into_iter().map(resolve).collect::<Result<_, ConfigError>>()?;
    Ok(())
}

fn resolve_topology(topology: &Topology, config: &RabbitConfig) -> Result<Topology, ConfigError> {
    let resolve = |text: &mut String| config.resolve(text).map(|resolved| *text = resolved);
    let mut resolved = Topology::new();
    for mut exchange in topology.exchanges().cloned() {
        resolve(&mut exchange.name)?;
        exchange.kind = config.resolve(exchange.kind.as_str())?.into();
        resolve_values(&mut exchange.arguments, config)?;
        resolved.merge(exchange.into());
    }
    for mut queue in topology.queues().cloned() {
        resolve(&mut queue.name)?;
        resolve_values(&mut queue.arguments, config)?;
        resolved.merge(queue.into());
    }
    for mut binding in topology.bindings().cloned() {
        let (Destination::Queue(destination) | Destination::Exchange(destination)) = &mut binding.destination;
        [destination, &mut binding.source, &mut binding.routing_key].into_iter().try_for_each(resolve)?;
        resolve_values(&mut binding.arguments, config)?;
        resolved.merge(binding.into());
    }
    Ok(resolved)
}
