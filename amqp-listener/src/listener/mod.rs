//! The description of a listener.

mod hooks;
mod options;
mod plan;
mod rate;
mod values;

use std::{
    fmt,
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use amqp_core::{
    AckMode, CircuitBreaker, ListenerSettings, MessagePostProcessor, Queue, RateLimit, RetryPolicy, Table, Topology,
    Value,
};
pub(crate) use hooks::{Hooks, hook_setters};
use options::Options;
pub use options::{Given, Setting};
pub(crate) use plan::{Plan, Route, STREAM_OFFSET};
use tokio::runtime::Handle;
pub use values::{Names, StreamOffset};

use crate::{
    Delivery, FromDelivery, Handler,
    handler::{Endpoint, erase},
};

type KeyOf = Box<dyn Fn(Delivery<'_>) -> Option<u64> + Send + Sync>;

/// A handler with its queues and options. `#[rabbit_listener]` makes one, and more options can be chained on that.
///
/// An option that is not set comes from the named settings, then from the app's configuration, then from the defaults.
/// Names and textual values may hold `${key:default}` placeholders.
///
/// ```
/// # use {amqp_core::*, amqp_listener::*, amqp_template::*}; use std::time::Duration;
/// async fn on_order(Payload(id): Payload<u64>) -> Result<(), BoxError> {
///     Ok(println!("order {id}"))
/// }
///
/// let listener = Listener::new(on_order)
///     .queues("${orders.queue:orders.placed}")
///     .concurrency(8)
///     .retry(RetryPolicy::attempts(3).then_later(3, Duration::from_secs(30 * 60)));
/// ```
#[must_use = "a listener does nothing until it is given to an app"]
pub struct Listener {
    handler: Endpoint,
    name: String,
    id: Option<String>,
    queues: Vec<String>,
    topology: Topology,
    settings: ListenerSettings,
    named_settings: Option<String>,
    options: Options,
    exclusive: bool,
    arguments: Table,
    send_to: Option<String>,
    reply_errors: bool,
    max_wait: Option<Duration>,
    key_of: Option<KeyOf>,
    runtime: Option<Handle>,
    after_receive: Vec<Box<dyn MessagePostProcessor>>,
    hooks: Hooks,
}

impl Listener {
    /// A listener whose id is the handler's name.
    pub fn new<Args: 'static, H: Handler<Args>>(handler: H) -> Self {
        let path = std::any::type_name::<H>().trim_end_matches('>').trim_end_matches("::{{closure}}");
        Self::named(path.rsplit("::").next().unwrap_or(path), handler)
    }

    /// A listener whose id is `name`, with a number added if another listener has that id.
    pub fn named<Args: 'static>(name: impl Into<String>, handler: impl Handler<Args>) -> Self {
        Self {
            handler: erase(handler),
            name: name.into(),
            id: None,
            queues: Vec::new(),
            topology: Topology::new(),
            settings: ListenerSettings::default(),
            named_settings: None,
            options: Options::default(),
            exclusive: false,
            arguments: Table::new(),
            send_to: None,
            reply_errors: false,
            max_wait: None,
            key_of: None,
            runtime: None,
            after_receive: Vec::new(),
            hooks: Hooks::default(),
        }
    }

    /// Sets the id by which it is controlled, and named in health, logs and metrics. No other listener may have it.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Listens to these queues too. They share the listener's concurrency; each has its own prefetch.
    pub fn queues(mut self, queues: impl Names) -> Self {
        self.queues.extend(queues.into_names());
        self
    }

    /// Declares a queue, and listens to it.
    pub fn declare_queue(self, queue: impl Into<Queue>) -> Self {
        let queue = queue.into();
        self.queues(&queue).declare(queue)
    }

    /// Declares exchanges, queues or bindings before it starts.
    pub fn declare(mut self, topology: impl Into<Topology>) -> Self {
        self.topology.merge(topology.into());
        self
    }

    /// Takes the options that are not set here from the configuration's settings of this name.
    pub fn settings(self, name: impl Into<String>) -> Self {
        Self { named_settings: Some(name.into()), ..self }
    }

    /// How many messages are handled at once. The default of 1 keeps their order. `"2-8"` means up to 8.
    pub fn concurrency(mut self, handlers: impl Setting<u16>) -> Self {
        self.options.concurrency = Some(handlers.into_given());
        self
    }

    /// How many unacked messages the broker sends for each concurrent handler, from the start. By default it begins at
    /// one for each, and grows with the handlers' speed to 250 in all, or twice the concurrency if that is more.
    pub fn prefetch(mut self, per_handler: impl Setting<u16>) -> Self {
        self.options.prefetch = Some(per_handler.into_given());
        self
    }

    /// The most messages that the handler gets in a period, such as `"100/s"`: in this instance, from all its queues.
    /// Each attempt counts, and each message of a batch. The prefetch is cut to match.
    pub fn rate_limit(mut self, limit: impl Setting<RateLimit>) -> Self {
        self.options.rate_limit = Some(limit.into_given());
        self
    }

    /// With [`AckMode::None`] a message is acked as its handler starts, and a failure loses it. Manual mode follows
    /// from taking an [`Acknowledgment`](crate::Acknowledgment).
    pub fn ack_mode(mut self, mode: impl Setting<AckMode>) -> Self {
        self.options.ack_mode = Some(mode.into_given());
        self
    }

    /// With `false`, it waits for [`ListenerHandle::start`](crate::ListenerHandle::start).
    pub fn auto_startup(mut self, starts: impl Setting<bool>) -> Self {
        self.options.auto_startup = Some(starts.into_given());
        self
    }

    /// With `false`, a queue that is missing at the start is waited for, and does not fail the app.
    pub fn missing_queues_fatal(mut self, fatal: impl Setting<bool>) -> Self {
        self.options.missing_queues_fatal = Some(fatal.into_given());
        self
    }

    /// With `false`, a message in Spring's batch format reaches the handler whole.
    pub fn de_batching(mut self, unpacks: impl Setting<bool>) -> Self {
        self.options.de_batching = Some(unpacks.into_given());
        self
    }

    /// Cancels a handler call that takes longer, as a failed attempt. The default is an hour; zero is no limit.
    pub fn timeout(mut self, limit: impl Setting<Duration>) -> Self {
        self.options.timeout = Some(limit.into_given());
        self
    }

    /// The most messages in a [`Batch`](crate::Batch). The default is 100.
    pub fn batch_size(mut self, messages: impl Setting<u16>) -> Self {
        self.options.batch_size = Some(messages.into_given());
        self
    }

    /// How long the first message of a batch waits for more. The default is 100 ms.
    pub fn batch_wait(mut self, wait: impl Setting<Duration>) -> Self {
        self.options.batch_wait = Some(wait.into_given());
        self
    }

    /// How often a failed message is tried, and when.
    pub fn retry(self, policy: RetryPolicy) -> Self {
        Self { settings: self.settings.retry(policy), ..self }
    }

    /// When failures in a row slow the listener down.
    pub fn breaker(self, breaker: CircuitBreaker) -> Self {
        Self { settings: self.settings.breaker(breaker), ..self }
    }

    /// Once a prefetched message has waited this long for a free handler, what waits is handed back and the prefetch
    /// starts anew. The default is 15 s, or 10 minutes with [`ordered_by`](Self::ordered_by).
    ///
    /// It is also how long a [busy](crate::HandlerError::busy) handler keeps its message, up to 5 minutes.
    pub fn max_wait(self, wait: Duration) -> Self {
        Self { max_wait: Some(wait), ..self }
    }

    /// Is the only consumer of its queues. While another is, it stands by. Only a classic queue can
    /// keep that promise, so any other fails the start.
    pub fn exclusive(self, exclusive: bool) -> Self {
        Self { exclusive, ..self }
    }

    /// The broker prefers consumers with a higher priority.
    pub fn priority(self, priority: i32) -> Self {
        self.consumer_argument("x-priority", priority)
    }

    /// Where to start reading a stream.
    pub fn stream_offset(self, offset: impl Into<StreamOffset>) -> Self {
        self.consumer_argument(STREAM_OFFSET, offset.into().0)
    }

    /// Sets any argument of `basic.consume`.
    pub fn consumer_argument(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.arguments.insert(name, value);
        self
    }

    /// Where a reply goes if the message has no `reply_to`: `exchange/key`, or the name of a queue.
    pub fn send_to(self, address: impl Into<String>) -> Self {
        Self { send_to: Some(address.into()), ..self }
    }

    /// Sends the error of a request's last attempt to its caller, instead of parking the request.
    pub fn reply_errors(self, reply_errors: bool) -> Self {
        Self { reply_errors, ..self }
    }

    /// Handles messages with the same key one at a time and in order, and others concurrently.
    ///
    /// `key` takes any extractor: `|Payload(order): Payload<Order>| order.customer`.
    pub fn ordered_by<E: FromDelivery, K: Hash>(self, key: impl Fn(E) -> K + Send + Sync + 'static) -> Self {
        let key_of = move |delivery: Delivery<'_>| {
            let mut hasher = DefaultHasher::new();
            key(E::from_delivery(delivery).ok()?).hash(&mut hasher);
            Some(hasher.finish())
        };
        Self { key_of: Some(Box::new(key_of)), ..self }
    }

    /// Runs the handlers on another tokio runtime, which needs its timers enabled.
    pub fn runtime(self, runtime: Handle) -> Self {
        Self { runtime: Some(runtime), ..self }
    }

    /// Adds a post-processor for received messages. It runs before the template's. If it fails, the message is parked.
    pub fn after_receive(mut self, processor: impl MessagePostProcessor) -> Self {
        self.after_receive.push(Box::new(processor));
        self
    }

    hook_setters!();
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = self.id.as_ref().unwrap_or(&self.name);
        f.debug_struct("Listener").field("id", id).field("queues", &self.queues).finish_non_exhaustive()
    }
}
