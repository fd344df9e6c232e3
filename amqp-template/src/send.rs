//! One send, and its options.

use std::{fmt, time::Duration};

use amqp_core::{
    ConversionError, DeliveryMode, Message, MessagePostProcessor, TYPE_ID_HEADER, Value, time::LONGEST_WAIT,
};
use futures::{FutureExt, future::BoxFuture};
use tokio::time::Instant;

use crate::{
    PendingSend, RabbitTemplate, SendError,
    draft::{Draft, Route},
    message_id,
};

/// A send, or with `K` = [`Reply`](crate::Reply) a request, that happens when it is awaited.
///
/// A send is `Ok` only once the broker has confirmed the message and not returned it; [`SendError`] tells the other
/// outcomes apart. During an outage it waits for the next connection, up to its deadline (30 s by default). If the
/// future is dropped, the message may still be sent.
#[must_use = "a send does nothing until it is awaited"]
pub struct SendBuilder<K = ()> {
    pub(crate) template: RabbitTemplate,
    /// Boxed, so that the future of a send stays small enough for the allocator's fast path.
    pub(crate) draft: Box<Draft>,
    pub(crate) kind: K,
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
        let draft = Box::new(Draft {
            route: Route { exchange: exchange.into(), routing_key: routing_key.into() },
            message,
            timeout: None,
            mandatory: template.connections().config().template.mandatory,
            correlation: None,
            is_copy: false,
            waits_in: None,
        });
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
    /// A delayed send also waits for a connection and its ladder. Its time-out starts now, so on a slow link prefer
    /// [`send_all`](RabbitTemplate::send_all). If this is cancelled, nothing is sent.
    pub async fn enqueue(self) -> PendingSend {
        self.enqueue_since(None).await
    }

    /// Its time-out starts at `start`, or else now.
    pub(crate) async fn enqueue_since(self, start: Option<Instant>) -> PendingSend {
        let Self { template, draft, kind: () } = self;
        let timeout = draft.timeout.unwrap_or(template.connections().config().template.send_timeout);
        let deadline = start.unwrap_or_else(Instant::now) + timeout.min(LONGEST_WAIT);
        let span = draft.span("producer");
        let shared = &template.0.shared;
        let publisher = if draft.is_copy { shared.copy_publisher() } else { &shared.publisher };
        draft.submit(&template, publisher, deadline, span, None).await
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

    /// Has the broker hold the message for at least `delay`, up to [`MAX_DELAY`](crate::MAX_DELAY). It is routed when
    /// it is due, and parked if no queue takes it then.
    pub fn delay(self, delay: Duration) -> Self {
        self.post_process(|message| message.properties.delay = Some(delay))
    }

    /// Replaces the routing key.
    pub fn routing_key(mut self, routing_key: impl AsRef<str>) -> Self {
        self.draft.route.routing_key = routing_key.as_ref().into();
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

impl IntoFuture for SendBuilder {
    type Output = Result<(), SendError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.enqueue().flatten().boxed()
    }
}

impl<K> fmt::Debug for SendBuilder<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Draft { route: Route { exchange, routing_key }, message, .. } = &*self.draft;
        f.debug_tuple("SendBuilder").field(exchange).field(routing_key).field(message).finish()
    }
}
