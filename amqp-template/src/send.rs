//! One send: its options, and its way to the publisher.

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use amqp_core::{
    BrokerError, ConversionError, DeliveryMode, Message, MessagePostProcessor, TYPE_ID_HEADER, Value,
    internal::{Publication, deadline},
};
use futures::{FutureExt, future::BoxFuture};
use tokio::{
    sync::oneshot::{self, error::TryRecvError},
    time::Instant,
};
use tracing::Span;

use crate::{
    RabbitTemplate, SendError, delay, error::Failure, message_id, publisher::Publisher, report::Report, trace,
};

/// A send, or with `K` = [`Reply`](crate::Reply) a request, that happens when it is awaited.
///
/// A send is `Ok` only once the broker has confirmed the message and not returned it; [`SendError`] tells the other
/// outcomes apart. During an outage it waits for the next connection, up to its deadline (30 s by default). If the
/// future is dropped, the message may still be sent.
#[must_use = "a send does nothing until it is awaited"]
pub struct SendBuilder<K = ()> {
    pub(crate) template: RabbitTemplate,
    pub(crate) draft: Draft,
    pub(crate) kind: K,
}

pub(crate) struct Draft {
    pub(crate) exchange: Arc<str>,
    pub(crate) routing_key: Arc<str>,
    pub(crate) message: Result<Message, ConversionError>,
    pub(crate) timeout: Option<Duration>,
    mandatory: bool,
    correlation: Option<String>,
    /// A copy of a received message gets no post-processors and no callbacks.
    is_copy: bool,
}

impl SendBuilder {
    pub(crate) fn new(
        template: &RabbitTemplate,
        exchange: &str,
        routing_key: &str,
        mut message: Result<Message, ConversionError>,
    ) -> Self {
        if let Ok(message) = &mut message {
            message.properties.message_id.get_or_insert_with(message_id::next);
        }
        let draft = Draft {
            exchange: exchange.into(),
            routing_key: routing_key.into(),
            message,
            timeout: None,
            mandatory: template.connections().config().template.mandatory,
            correlation: None,
            is_copy: false,
        };
        Self { template: template.clone(), draft, kind: () }
    }

    pub(crate) fn copy(template: &RabbitTemplate, exchange: &str, routing_key: &str, message: Message) -> Self {
        let mut send = Self::new(template, exchange, routing_key, Ok(message)).mandatory();
        send.draft.is_copy = true;
        send
    }

    /// Gives the send its place in the order, without waiting for its outcome.
    ///
    /// It waits only while the window of unconfirmed sends is full, so a loop of these runs at the speed of the broker.
    pub async fn enqueue(self) -> PendingSend {
        let Self { template, draft, kind: () } = self;
        let deadline = deadline(draft.timeout.unwrap_or(template.connections().config().template.send_timeout));
        let span = draft.span("producer");
        draft.submit(&template, &template.0.engine.publisher, deadline, span, None).await
    }
}

impl<K> SendBuilder<K> {
    /// Changes the message, before the template's post-processors do.
    pub fn post_process(mut self, change: impl FnOnce(&mut Message)) -> Self {
        if let Ok(message) = &mut self.draft.message {
            change(message);
        }
        self
    }

    /// [`post_process`](Self::post_process) with a processor that can fail, such as [`Compress`](amqp_core::Compress).
    pub fn process_with(mut self, processor: impl MessagePostProcessor) -> Self {
        if let Ok(message) = &mut self.draft.message
            && let Err(error) = processor.process(message)
        {
            self.draft.message = Err(ConversionError::new(error));
        }
        self
    }

    /// Sets a header.
    pub fn header(self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.post_process(|message| drop(message.properties.headers.insert(name, value)))
    }

    /// Sets Spring's `__TypeId__` header: the Java class name or alias of the body.
    pub fn type_id(self, id: impl Into<String>) -> Self {
        self.header(TYPE_ID_HEADER, id.into())
    }

    /// Replaces the generated `message_id`.
    pub fn message_id(self, id: impl Into<String>) -> Self {
        self.post_process(|message| message.properties.message_id = Some(id.into()))
    }

    /// Sets the priority, for a queue that has priorities.
    pub fn priority(self, priority: u8) -> Self {
        self.post_process(|message| message.properties.priority = Some(priority))
    }

    /// Has the broker drop or dead-letter the message once it has waited this long in a queue.
    pub fn expiration(self, expiration: Duration) -> Self {
        self.post_process(|message| message.properties.expiration = Some(expiration))
    }

    /// Lets the broker keep the message in memory only.
    pub fn transient(self) -> Self {
        self.post_process(|message| message.properties.delivery_mode = DeliveryMode::Transient)
    }

    /// Has the broker hold the message for at least `delay`, up to [`MAX_DELAY`](crate::MAX_DELAY), then route it.
    pub fn delay(self, delay: Duration) -> Self {
        self.post_process(|message| message.properties.delay = Some(delay))
    }

    /// Replaces the routing key.
    pub fn routing_key(mut self, routing_key: impl AsRef<str>) -> Self {
        self.draft.routing_key = routing_key.as_ref().into();
        self
    }

    /// Sets the correlation data that the confirm callback gets. It is not sent.
    pub fn correlation(mut self, data: impl Into<String>) -> Self {
        self.draft.correlation = Some(data.into());
        self
    }

    /// Makes it no error that no queue takes the message. The broker then drops it.
    pub fn allow_unroutable(mut self) -> Self {
        self.draft.mandatory = false;
        self
    }

    /// Makes it an error that no queue takes the message, where the configuration has turned that off.
    pub fn mandatory(mut self) -> Self {
        self.draft.mandatory = true;
        self
    }

    /// Replaces the configured deadline: of the confirm for a send, of the reply for a request.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.draft.timeout = Some(timeout);
        self
    }
}

impl Draft {
    pub(crate) fn span(&self, kind: &'static str) -> Span {
        let Ok(message) = &self.message else { return Span::none() };
        trace::send_span(kind, &self.exchange, &self.routing_key, message)
    }

    /// Runs the template's post-processors, then chooses the route.
    pub(crate) async fn prepare(
        self,
        template: &RabbitTemplate,
        deadline: Instant,
        span: &Span,
    ) -> Result<Option<Publication>, Failure> {
        let Self { exchange, routing_key, message, mandatory, is_copy, .. } = self;
        let mut message = message.map_err(Failure::invalid)?;
        if !is_copy {
            for processor in &template.0.options.before_publish {
                // A reply is sent from a listener's worker, which a panic must not end.
                let processed = catch_unwind(AssertUnwindSafe(|| processor.process(&mut message)));
                processed.unwrap_or_else(|_| Err("a post-processor panicked".into())).map_err(Failure::invalid)?;
            }
        }
        trace::propagate_trace(span, &mut message);
        match delay::take(&mut message).map_err(Failure::invalid)? {
            None => Publication::new(exchange, routing_key, message, mandatory).map(Some).map_err(Failure::Stopped),
            Some(delay) => {
                let delayed = delay::Delayed { exchange, routing_key, message, mandatory, delay };
                Box::pin(delayed.route(&template.0.engine, deadline)).await
            }
        }
    }

    pub(crate) async fn submit(
        mut self,
        template: &RabbitTemplate,
        publisher: &Publisher,
        deadline: Instant,
        span: Span,
        request: Option<String>,
    ) -> PendingSend {
        let (caller, outcome) = oneshot::channel();
        let pending = PendingSend { outcome, exchange: self.exchange.clone(), routing_key: self.routing_key.clone() };
        let report = Report {
            exchange: self.exchange.clone(),
            routing_key: self.routing_key.clone(),
            callbacks: template.0.options.callbacks.as_ref().filter(|_| !self.is_copy).cloned(),
            correlation: self.correlation.take(),
            caller,
            started: Instant::now(),
            span,
        };
        match self.prepare(template, deadline, &report.span).await {
            Ok(Some(publication)) => publisher.submit(publication, report, deadline, request).await,
            nothing_to_send => report.finish(nothing_to_send.map(drop), Instant::now()),
        }
        pending
    }
}

impl IntoFuture for SendBuilder {
    type Output = Result<(), SendError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.enqueue().flatten().boxed()
    }
}

impl<K> fmt::Debug for SendBuilder<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Draft { exchange, routing_key, message, .. } = &self.draft;
        f.debug_tuple("SendBuilder").field(exchange).field(routing_key).field(message).finish()
    }
}

/// A send that is on its way. Await it for the outcome; the send goes on if it is dropped.
#[derive(Debug)]
#[must_use = "await it to learn whether the broker has the message"]
pub struct PendingSend {
    outcome: oneshot::Receiver<Result<(), SendError>>,
    exchange: Arc<str>,
    routing_key: Arc<str>,
}

impl PendingSend {
    pub(crate) fn try_outcome(&mut self) -> Option<Result<(), SendError>> {
        match self.outcome.try_recv() {
            Ok(outcome) => Some(outcome),
            Err(TryRecvError::Empty) => None,
            Err(TryRecvError::Closed) => Some(self.abandoned()),
        }
    }

    /// The runtime that ran the publisher has shut down.
    fn abandoned(&self) -> Result<(), SendError> {
        Err(Failure::Unknown(BrokerError::Closed).at(&self.exchange, &self.routing_key))
    }
}

impl Future for PendingSend {
    type Output = Result<(), SendError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.outcome.poll_unpin(cx).map(|outcome| outcome.unwrap_or_else(|_| self.abandoned()))
    }
}
