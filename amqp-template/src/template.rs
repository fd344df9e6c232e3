//! The template, and the calls that start a send.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use amqp_core::{
    ConnectError, ConversionError, Message, RabbitAdmin, RabbitConfig, batch,
    connection::{ChannelPool, Connections},
    time::deadline,
};
use amqp_transport::Channel;
use serde::Serialize;
use tokio::{
    sync::{RwLock, watch},
    time::{Instant, timeout_at},
};

use crate::{
    Event, Events, Health, SendBuilder, SendError,
    callbacks::Runner,
    delay::{DelayService, Ladder},
    failed::Unsettled,
    options::Options,
    publisher::{LookAhead, Publisher},
    rpc::Requests,
    status::EventBus,
};

/// Sends, receives and makes requests. Cheap to clone; clones share one connection and one order of sends.
///
/// ```
/// # use amqp_core::*; use amqp_template::*;
/// # #[tokio::main] async fn main() -> Result<(), BoxError> {
/// # let broker = amqp_broker::Broker::start().await?;
/// let template = RabbitTemplate::connect(RabbitConfig::from_url(broker.url())?).await?;
/// template.admin().declare(QueueBuilder::durable("greetings")).await?;
///
/// template.convert_and_send("", "greetings", "hello").await?; // confirmed and routed
/// assert_eq!(template.receive_and_convert::<String>("greetings").await?.as_deref(), Some("hello"));
///
/// let lost = template.convert_and_send("", "nowhere", "hello").await;
/// assert!(matches!(lost, Err(SendError::Unroutable(_))));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct RabbitTemplate(pub(crate) Arc<Inner>);

#[derive(Clone)]
pub(crate) struct Inner {
    pub(crate) shared: Arc<Shared>,
    pub(crate) options: Options,
}

/// What a template shares with those derived from it.
pub(crate) struct Shared {
    pub(crate) connections: Connections,
    pub(crate) publisher: Publisher,
    copy_publisher: OnceLock<Publisher>,
    /// Whoever awaits a copy holds a receiver of this.
    pub(crate) awaited_copies: watch::Sender<()>,
    pub(crate) requests: Requests,
    pub(crate) ladder: Arc<Ladder>,
    pub(crate) delay_service: DelayService,
    pub(crate) receive_channels: ChannelPool<Arc<Channel>>,
    pub(crate) unsettled: Unsettled,
    pub(crate) callback_runner: OnceLock<Runner>,
    /// Each commit holds this for reading, so that a shutdown can wait for those under way.
    pub(crate) may_commit: RwLock<bool>,
    events: EventBus,
}

impl Shared {
    /// A queue with no leader hangs each channel that publishes to it, and a copy is tried until it gets through. So
    /// copies have channels of their own.
    pub(crate) fn copy_publisher(&self) -> &Publisher {
        self.copy_publisher.get_or_init(|| Publisher::spawn(self.ladder.clone(), None))
    }

    /// Nothing depends on a copy that nobody awaits any more, since its original is not acked for it.
    async fn flush_copies(&self) {
        let Some(publisher) = self.copy_publisher.get() else { return };
        tokio::select! {
            biased;
            () = self.awaited_copies.closed() => {}
            () = publisher.flush() => {}
        }
    }
}

impl RabbitTemplate {
    /// Connects, waiting up to the configured `startup_timeout` for the broker. Bad credentials fail at once.
    pub async fn connect(config: RabbitConfig) -> Result<Self, ConnectError> {
        let template = Self::new(config)?;
        let connections = template.connections();
        connections.publishing().open(connections.config().connection.startup_timeout).await?;
        Ok(template)
    }

    /// A template that connects at its first use. It has to be made inside a tokio runtime.
    pub fn new(config: RabbitConfig) -> Result<Self, ConnectError> {
        let events = EventBus::new();
        let bus = events.clone();
        let connections = Connections::new(config, move |role, event| bus.on_connection_event(role, event))?;
        let options = Options::new(&connections.config().template);
        let ladder = Arc::new(Ladder::new(connections.clone()));
        let shared = Shared {
            publisher: Publisher::spawn(ladder.clone(), None),
            delay_service: DelayService::spawn(ladder.clone(), events.subscribe()),
            copy_publisher: OnceLock::new(),
            awaited_copies: watch::Sender::new(()),
            requests: Requests::default(),
            ladder,
            receive_channels: ChannelPool::default(),
            unsettled: Unsettled::default(),
            callback_runner: OnceLock::new(),
            may_commit: RwLock::new(true),
            events,
            connections,
        };
        Ok(Self(Arc::new(Inner { shared: Arc::new(shared), options })))
    }

    pub(crate) fn connections(&self) -> &Connections {
        &self.0.shared.connections
    }

    /// Sends a message as it is, with a unique `message_id` if it has none. See [`SendBuilder`] for the outcomes.
    pub fn send(&self, exchange: impl AsRef<str>, routing_key: impl AsRef<str>, message: Message) -> SendBuilder {
        SendBuilder::new(self, exchange.as_ref(), routing_key.as_ref(), Ok(message))
    }

    /// Sends a value: a string as `text/plain`, bytes as they are, anything else as JSON.
    pub fn convert_and_send(
        &self,
        exchange: impl AsRef<str>,
        routing_key: impl AsRef<str>,
        value: &(impl Serialize + ?Sized),
    ) -> SendBuilder {
        SendBuilder::new(self, exchange.as_ref(), routing_key.as_ref(), self.converters().encode(value))
    }

    /// [`send`](Self::send) to the default exchange and routing key.
    pub fn send_default(&self, message: Message) -> SendBuilder {
        self.send(&self.0.options.exchange, &self.0.options.routing_key, message)
    }

    /// [`convert_and_send`](Self::convert_and_send) to the default exchange and routing key.
    pub fn convert_and_send_default(&self, value: &(impl Serialize + ?Sized)) -> SendBuilder {
        self.convert_and_send(&self.0.options.exchange, &self.0.options.routing_key, value)
    }

    /// Sends many values as one message in Spring's batch format. Listeners, ours and Spring's, unpack it.
    pub fn convert_and_send_batch<T: Serialize>(
        &self,
        exchange: impl AsRef<str>,
        routing_key: impl AsRef<str>,
        values: impl IntoIterator<Item = T>,
    ) -> SendBuilder {
        let parts: Result<_, ConversionError> =
            values.into_iter().map(|value| self.converters().encode(&value)).collect();
        SendBuilder::new(self, exchange.as_ref(), routing_key.as_ref(), parts.and_then(batch::pack))
    }

    /// Sends many in order, without waiting for one confirm before the next write, and gives each one's outcome.
    ///
    /// It takes sends up only as fast as the link carries them, and the time-out of each starts then. If this is
    /// cancelled, the sends that were already taken up go on.
    pub async fn send_all(&self, sends: impl IntoIterator<Item = SendBuilder>) -> Vec<Result<(), SendError>> {
        let mut outcomes = Vec::new();
        let mut pending = std::collections::VecDeque::new();
        let mut look_ahead = LookAhead::new(&self.0.shared.publisher);
        for send in sends {
            let body_size = send.draft.message.as_ref().map_or(0, |message| message.body.len());
            let start = look_ahead.take_up(body_size).await;
            pending.push_back(send.enqueue_since(start).await);
            // Collecting outcomes early frees what they hold.
            while let Some(outcome) = pending.front_mut().and_then(crate::PendingSend::try_outcome) {
                outcomes.push(outcome);
                pending.pop_front();
            }
        }
        for send in pending {
            outcomes.push(send.await);
        }
        outcomes
    }

    /// Waits until every send so far has its outcome, and its callbacks have run. Do not call it from a callback.
    ///
    /// Later sends do not wait for it, and cancelling it has no effect on any send.
    pub async fn flush(&self) {
        let shared = &self.0.shared;
        tokio::join!(shared.publisher.flush(), shared.requests.flush(), shared.flush_copies());
        if let Some(runner) = shared.callback_runner.get() {
            runner.flush().await;
            shared.publisher.flush().await;
        }
    }

    /// Flushes, then closes the connections of this template and all its clones. A send that another task makes
    /// meanwhile is either confirmed or not sent, and later ones are not sent.
    ///
    /// It waits at most the configured `send_timeout`. The template of an app is closed by the app's shutdown. If this is
    /// cancelled, the template may refuse sends while its connections stay open.
    pub async fn close(&self) {
        let config = self.connections().config();
        let by = deadline(config.template.send_timeout);
        let _ = timeout_at(by, self.finish_receiving()).await;
        self.finish_sends(by).await;
        self.connections().close(config.connection.connect_timeout).await;
    }

    /// An admin on this template's connections.
    pub fn admin(&self) -> RabbitAdmin {
        self.connections().admin()
    }

    /// The health of the connections.
    pub fn health(&self) -> Health {
        Health::new(self.connections().health(), Vec::new())
    }

    /// The lifecycle events from now on.
    pub fn events(&self) -> Events {
        self.0.shared.events.subscribe()
    }
}

/// What an app's listeners share with its template. It is a trait so that users of a template do not meet it.
pub trait SharedParts {
    /// The supervised connections that it works on.
    fn connections(&self) -> &Connections;

    /// Adds an event to every stream from [`RabbitTemplate::events`].
    fn emit(&self, event: Event);

    /// Prepares for a close at `deadline`: flushes, has later sends fail as not sent, and flushes again.
    ///
    /// Returns whether every send has its outcome. If this is cancelled, later sends may fail all the same.
    fn finish_sends(&self, deadline: Instant) -> impl Future<Output = bool> + Send;

    /// Stops polling, scans of dead letters and the taking of due messages for good, and waits until they have settled
    /// what they hold. They need to send for that. They stop even if this is cancelled.
    fn finish_receiving(&self) -> impl Future<Output = ()> + Send;
}

impl SharedParts for RabbitTemplate {
    fn connections(&self) -> &Connections {
        &self.0.shared.connections
    }

    fn emit(&self, event: Event) {
        self.0.shared.events.emit(event);
    }

    async fn finish_sends(&self, deadline: Instant) -> bool {
        let shared = &self.0.shared;
        let publishers = [&shared.publisher, shared.direct_publisher(), shared.copy_publisher()];
        for publisher in publishers {
            publisher.expect_close(deadline);
        }
        // Callbacks can still send during this flush. One stuck send must leave time for those that come meanwhile.
        let half = deadline.saturating_duration_since(Instant::now()) / 2;
        let _ = tokio::time::timeout(half, self.flush()).await;

        for publisher in publishers {
            publisher.refuse_new_sends();
        }
        let end_commits = async { *shared.may_commit.write().await = false };
        timeout_at(deadline, futures::future::join(self.flush(), end_commits)).await.is_ok()
    }

    async fn finish_receiving(&self) {
        let shared = &self.0.shared;
        tokio::join!(shared.unsettled.finish(), shared.delay_service.finish());
    }
}

impl fmt::Debug for RabbitTemplate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RabbitTemplate").field(self.connections()).finish()
    }
}
