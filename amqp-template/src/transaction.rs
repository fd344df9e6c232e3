//! Channel transactions.

use std::{
    fmt,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use amqp_core::{BrokerError, Message, time::deadline, wire::Incoming};
use amqp_transport::{Channel, Notice, Publication, Settlement};
use futures::TryFutureExt;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    RabbitTemplate, ReceiveError, Returned, SendBuilder, SendError,
    delay::WaitsIn,
    draft::Route,
    error::Failure,
    failed::{AtRisk, park_near_limit},
    receive::{Decode, as_message, as_value, read_delivery, refuse_stream},
};

/// Sends and receives that take effect together at [`commit`](Self::commit), on a channel of their own.
///
/// Dropping it, or losing the connection, rolls it back: nothing is sent, and what was received is requeued. It is
/// much slower than confirms, and RabbitMQ does not make it atomic across queues if a node fails during the commit.
///
/// ```
/// # use amqp_core::*; use amqp_template::*;
/// # #[tokio::main] async fn main() -> Result<(), BoxError> {
/// # let broker = amqp_broker::Broker::start().await?;
/// # let template = RabbitTemplate::connect(RabbitConfig::from_url(broker.url())?).await?;
/// # template.admin().declare([QueueBuilder::durable("debits"), QueueBuilder::durable("credits")]).await?;
/// let mut transfer = template.transaction().await?;
/// transfer.convert_and_send("", "debits", &100).await?;
/// transfer.convert_and_send("", "credits", &100).await?;
/// assert!(template.receive("debits").await?.is_none());
///
/// transfer.commit().await?;
/// assert_eq!(template.receive_and_convert("credits").await?, Some(100));
/// # Ok(()) }
/// ```
#[must_use = "a transaction that is not committed is rolled back"]
pub struct Transaction {
    template: RabbitTemplate,
    channel: Arc<Channel>,
    at_risk: AtRisk,
    /// The exchange and key of the last send, for the commit's errors.
    last_route: Route,
    /// A send failed or was cancelled after it may have been queued, so a commit could send what its caller gave up.
    spoilt: bool,
    /// The delay plugin keeps a message as soon as it is written, even in a transaction. So these wait for the commit.
    for_plugin: Vec<Publication>,
}

impl RabbitTemplate {
    /// Begins a transaction. During an outage it waits for the configured `send_timeout`.
    pub async fn transaction(&self) -> Result<Transaction, BrokerError> {
        let connection = self.connections().publishing().connected_by(self.send_deadline()).await?;
        let channel = connection.channel().await?;
        channel.begin_transactions().await?;
        Ok(Transaction {
            template: self.clone(),
            channel: Arc::new(channel),
            at_risk: AtRisk::default(),
            last_route: Default::default(),
            spoilt: false,
            for_plugin: Vec::new(),
        })
    }

    fn send_deadline(&self) -> tokio::time::Instant {
        deadline(self.connections().config().template.send_timeout)
    }
}

impl Transaction {
    /// Adds a send that was built on the template, with all its options. Callbacks do not hear of it.
    pub async fn add(&mut self, send: SendBuilder) -> Result<(), SendError> {
        let SendBuilder { template, mut draft, .. } = send;
        self.last_route = draft.route.clone();
        let span = draft.span("producer");
        let added = async {
            let Some(publication) = draft.prepare(&template, template.send_deadline(), &span).await? else {
                return Ok(());
            };
            if draft.waits_in == Some(WaitsIn::Plugin) {
                self.for_plugin.push(publication);
                return Ok(());
            }
            let was_spoilt = std::mem::replace(&mut self.spoilt, true);
            // The round trip is so that a refusal is reported for the send that caused it.
            let accepted = self.channel.publish(&publication).and_then(|()| self.channel.round_trip()).await;
            self.spoilt = was_spoilt || !matches!(accepted, Ok(()) | Err(BrokerError::Invalid(_)));
            accepted.map_err(Failure::Stopped)
        };
        added.await.map_err(|failure| self.error(failure))
    }

    /// Adds a message.
    pub async fn send(
        &mut self,
        exchange: impl AsRef<str>,
        routing_key: impl AsRef<str>,
        message: Message,
    ) -> Result<(), SendError> {
        self.add(self.template.send(exchange, routing_key, message)).await
    }

    /// Adds a value.
    pub fn convert_and_send<T: Serialize + ?Sized, E: AsRef<str>, K: AsRef<str>>(
        &mut self,
        exchange: E,
        routing_key: K,
        value: &T,
    ) -> impl Future<Output = Result<(), SendError>> + Send + use<'_, T, E, K> {
        self.add(self.template.convert_and_send(exchange, routing_key, value))
    }

    /// Takes a message if one is ready. It leaves its queue for good at the commit.
    pub async fn receive(&mut self, queue: impl AsRef<str>) -> Result<Option<Message>, ReceiveError> {
        self.take(queue.as_ref(), as_message).await
    }

    /// Takes a message if one is ready, and converts it. One that does not convert is requeued at the end; where a
    /// quorum queue would soon drop it for that, a copy is parked.
    pub async fn receive_and_convert<T: DeserializeOwned + Send>(
        &mut self,
        queue: impl AsRef<str>,
    ) -> Result<Option<T>, ReceiveError> {
        self.take(queue.as_ref(), as_value).await
    }

    async fn take<T: Send>(&mut self, queue: &str, decode: Decode<T>) -> Result<Option<T>, ReceiveError> {
        let failed = |cause| ReceiveError::Broker { queue: queue.into(), cause };
        self.template.connections().queue_type(queue).await.and_then(refuse_stream).map_err(failed)?;
        let got = self.channel.get(queue).await.map_err(failed)?;
        let Some(delivery) = got else { return Ok(None) };
        let incoming = read_delivery(delivery, queue.into());
        self.at_risk.note_received(&incoming);
        let Incoming { message, info, .. } = &incoming;
        match self.template.decode_received(message.clone(), decode) {
            Ok(value) => {
                self.channel.settle(info.delivery_tag, Settlement::Ack);
                Ok(Some(value))
            }
            Err(cause) => {
                if park_near_limit(&self.template, message, info, &cause).await {
                    self.at_risk.note_parked(info.delivery_tag);
                    self.channel.settle(info.delivery_tag, Settlement::Ack);
                }
                Err(ReceiveError::Undecodable { queue: queue.into(), cause })
            }
        }
    }

    /// Commits. If this is cancelled, the outcome is unknown.
    ///
    /// The broker routes at the commit, so [`SendError::Unroutable`] means that the rest has been committed. It holds
    /// the first message that came back; the returns callback gets each.
    pub async fn commit(mut self) -> Result<(), SendError> {
        let shared = self.template.0.shared.clone();
        let may_commit = shared.may_commit.read().await;
        if !*may_commit {
            return Err(self.error(Failure::Stopped(BrokerError::Closed)));
        }
        if self.spoilt || !self.channel.is_open() {
            let cause =
                BrokerError::Disconnected("the transaction lost its channel or a send, which rolled it back".into());
            return Err(self.error(Failure::Stopped(cause)));
        }
        self.write_for_plugin().await?;
        // From here on it may be committed, and a copy would repeat a message.
        self.at_risk = AtRisk::default();
        self.channel.commit().await.map_err(|cause| self.error(Failure::Unknown(cause)))?;
        drop(may_commit);
        let mut outcome = Ok(());
        for returned in self.take_returns() {
            let unroutable = Err(SendError::Unroutable(Box::new(returned)));
            if let Some(callbacks) = &self.template.0.options.callbacks {
                callbacks.notify_return(&unroutable);
            }
            outcome = outcome.and(unroutable);
        }
        let _ = self.channel.close().await;
        outcome
    }

    /// Rolls back, and returns once what was received is back in its queue. A message that a quorum queue would soon
    /// drop for that is copied to the back of the queue instead. It rolls back even if this is cancelled.
    pub async fn rollback(mut self) {
        if let Some(rolling_back) = self.at_risk.roll_back(&self.template, &self.channel) {
            drop(rolling_back.await);
        }
        // A channel that cannot be closed is gone, which has rolled it back too.
        let _ = self.channel.close().await;
    }

    async fn write_for_plugin(&mut self) -> Result<(), SendError> {
        for (written, publication) in self.for_plugin.iter().enumerate() {
            let accepted = self.channel.publish(publication).and_then(|()| self.channel.round_trip()).await;
            let failure = match accepted {
                Ok(()) => continue,
                Err(cause @ BrokerError::Refused { code: 403..=406, .. }) if written == 0 => Failure::Stopped(cause),
                Err(cause) => Failure::Unknown(cause),
            };
            return Err(failure.at(publication.exchange(), publication.routing_key()));
        }
        Ok(())
    }

    fn take_returns(&self) -> Vec<Returned> {
        let Poll::Ready(Ok(notices)) = self.channel.poll_notices(&Context::from_waker(Waker::noop())) else {
            return Vec::new();
        };
        let returned = |notice| match notice {
            Notice::Returned(returned) => Some(Returned::decode(*returned)),
            Notice::Confirmed { .. } => None,
        };
        notices.into_iter().filter_map(returned).collect()
    }

    fn error(&self, failure: Failure) -> SendError {
        failure.at(&self.last_route.exchange, &self.last_route.routing_key)
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        self.at_risk.roll_back(&self.template, &self.channel);
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").field("open", &self.channel.is_open()).finish()
    }
}
