//! Polling a queue for one message.

use std::{fmt, sync::Arc, time::Duration};

use amqp_core::{
    BrokerError, ConversionError, Converters, Message, connection::QueueType, time::deadline, wire::Incoming,
};
use amqp_transport::{Connection, Delivery, Settlement};
use futures::{FutureExt, future::BoxFuture};
use serde::de::DeserializeOwned;
use tokio::{sync::oneshot, time::Instant};
use tracing::Instrument;

use crate::{
    RabbitTemplate, ReceiveError,
    failed::{Taken, nears_delivery_limit, restore, restore_renewed},
    trace::receive_span,
};

/// An empty queue is asked again at least this often. A consumer would hear sooner, but cancelling it would delete an
/// auto-delete queue, and would take a turn from a single active consumer.
const LONGEST_POLL_PAUSE: Duration = Duration::from_millis(20);

/// Reads a delivery from `queue`, and makes one that came by delay, retry or replay look as it was first sent.
pub fn read_delivery(delivery: Delivery, queue: Arc<str>) -> Incoming {
    let mut incoming = Incoming::decode(delivery, queue);
    restore(&mut incoming);
    restore_renewed(&mut incoming);
    incoming
}

/// RabbitMQ answers a `basic.get` on a stream by closing the whole connection.
pub(crate) fn refuse_stream(queue_type: QueueType) -> Result<(), BrokerError> {
    if queue_type == QueueType::Stream {
        return Err(BrokerError::Invalid("it is a stream, which only a listener can read".into()));
    }
    Ok(())
}

pub(crate) type Decode<T> = fn(&Converters, Message) -> Result<T, ConversionError>;

pub(crate) fn as_message(_: &Converters, message: Message) -> Result<Message, ConversionError> {
    Ok(message)
}

pub(crate) fn as_value<T: DeserializeOwned>(converters: &Converters, message: Message) -> Result<T, ConversionError> {
    converters.decode(&message)
}

/// A receive that happens when it is awaited. It gives `None` if the queue is still empty at the time-out.
///
/// The message is acked as it is returned. If it does not convert, or the call is cancelled, it goes back to the
/// queue. Where a quorum queue would soon drop it for that, it is parked in the first case and copied to the back of
/// the queue in the second; if no copy can be made, the template holds it for its next receive. A stream cannot be
/// polled. During an outage the call waits for the configured `rpc_timeout`.
#[must_use = "a receive does nothing until it is awaited"]
pub struct ReceiveBuilder<T> {
    template: RabbitTemplate,
    queue: Option<String>,
    timeout: Duration,
    decode: Decode<T>,
}

impl RabbitTemplate {
    /// Takes one message from a queue.
    pub fn receive(&self, queue: impl AsRef<str>) -> ReceiveBuilder<Message> {
        self.receive_from(Some(queue.as_ref()), as_message)
    }

    /// Takes one message from a queue, and converts it.
    pub fn receive_and_convert<T: DeserializeOwned>(&self, queue: impl AsRef<str>) -> ReceiveBuilder<T> {
        self.receive_from(Some(queue.as_ref()), as_value)
    }

    /// [`receive`](Self::receive) from the default receive queue.
    pub fn receive_default(&self) -> ReceiveBuilder<Message> {
        self.receive_from(self.0.options.receive_queue.as_deref(), as_message)
    }

    /// [`receive_and_convert`](Self::receive_and_convert) from the default receive queue.
    pub fn receive_and_convert_default<T: DeserializeOwned>(&self) -> ReceiveBuilder<T> {
        self.receive_from(self.0.options.receive_queue.as_deref(), as_value)
    }

    fn receive_from<T>(&self, queue: Option<&str>, decode: Decode<T>) -> ReceiveBuilder<T> {
        let timeout = self.connections().config().template.receive_timeout;
        ReceiveBuilder { template: self.clone(), queue: queue.map(str::to_owned), timeout, decode }
    }

    pub(crate) fn decode_received<T>(&self, mut message: Message, decode: Decode<T>) -> Result<T, ConversionError> {
        self.process_received(&mut message)?;
        decode(self.converters(), message)
    }
}

impl<T> ReceiveBuilder<T> {
    /// Waits this long for a message. By default it does not wait.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    async fn run(self) -> Result<Option<T>, ReceiveError> {
        let Some(queue) = self.queue.clone() else {
            let cause = BrokerError::Invalid("no default receive queue is set".into());
            return Err(ReceiveError::Broker { queue: String::new(), cause });
        };
        let (give_up, mut pause) = (deadline(self.timeout), Duration::from_millis(1));
        loop {
            match self.fetch(&queue).await {
                Ok(Some(fetched)) => {
                    return self
                        .accept(fetched)
                        .await
                        .map(Some)
                        .map_err(|cause| ReceiveError::Undecodable { queue, cause });
                }
                Ok(None) if Instant::now() >= give_up => return Ok(None),
                Err(cause) if !cause.is_transient() || Instant::now() >= give_up => {
                    return Err(ReceiveError::Broker { queue, cause });
                }
                Ok(None) | Err(_) => tokio::time::sleep_until(give_up.min(Instant::now() + pause)).await,
            }
            pause = LONGEST_POLL_PAUSE.min(pause * 2);
        }
    }

    async fn fetch(&self, queue: &str) -> Result<Option<(Offer, Lending)>, BrokerError> {
        let connections = self.template.connections();
        let give_up = deadline(connections.config().connection.rpc_timeout);
        let connection = connections.consuming().connected_by(give_up).await?;
        let (caller, offered) = oneshot::channel();
        let lending = tokio::spawn(lend(self.template.clone(), connection, queue.into(), caller));
        match offered.await {
            Ok(offer) => Ok(Some((offer, lending))),
            Err(_) => lending.await.unwrap_or(Err(BrokerError::Closed)).map(|()| None),
        }
    }

    /// Does not wait between a successful decoding and its return, so a cancellation cannot come between them.
    async fn accept(&self, (offer, lending): (Offer, Lending)) -> Result<T, ConversionError> {
        let Offer { taken, answer } = offer;
        match self.template.decode_received(taken.incoming.message.clone(), self.decode) {
            Ok(value) => {
                taken.settle(Settlement::Ack);
                drop(answer.send(Answer::Acked));
                Ok(value)
            }
            Err(cause) => {
                drop(answer.send(Answer::Undecodable(cause.clone())));
                // So that the next receive comes after the message is put back.
                drop(lending.await);
                Err(cause)
            }
        }
    }
}

/// The task that runs [`lend`].
type Lending = tokio::task::JoinHandle<Result<(), BrokerError>>;

/// A message for the caller. If the call is cancelled, this is dropped with no answer.
struct Offer {
    taken: Taken,
    answer: oneshot::Sender<Answer>,
}

enum Answer {
    Acked,
    Undecodable(ConversionError),
}

/// Fetches a message for `caller`, and looks after it unless the caller acks it. It outlives a cancelled call.
async fn lend(
    template: RabbitTemplate,
    connection: Connection,
    queue: Arc<str>,
    caller: oneshot::Sender<Offer>,
) -> Result<(), BrokerError> {
    let shared = &template.0.shared;
    let _task = shared.unsettled.start_task()?;
    if let Some(kept) = shared.unsettled.take_kept(|kept| kept.incoming.info.queue == queue) {
        if let Err(flaw) = offer(&kept, caller).await {
            kept.replace(&template, flaw).await;
        }
        return Ok(());
    }

    // The channel stays ours until the message is settled: another call could make the broker close it. After an
    // error it is not put back, and so closes.
    let (slot, idle) = shared.receive_channels.take().await;
    refuse_stream(shared.connections.queue_type(&queue).await?)?;
    let channel = match idle {
        Some(channel) if channel.is_open() => channel,
        _ => Arc::new(connection.channel().await?),
    };
    if !caller.is_closed()
        && let Some(delivery) = channel.get(&queue).await?
    {
        let taken = Taken { channel: channel.clone(), incoming: read_delivery(delivery, queue) };
        if let Err(flaw) = offer(&taken, caller).await {
            if nears_delivery_limit(&shared.connections, &taken.incoming.message, &taken.incoming.info).await {
                // A copy can take long, and other receives are not to wait for it.
                drop(slot);
                taken.replace(&template, flaw).await;
                return Ok(());
            }
            taken.settle(Settlement::HandBack);
        }
    }
    slot.put_back(channel);
    Ok(())
}

/// Fails unless the caller acks the message: with its flaw if it does not convert, and with none after a cancellation.
async fn offer(taken: &Taken, caller: oneshot::Sender<Offer>) -> Result<(), Option<ConversionError>> {
    let (answer, answered) = oneshot::channel();
    drop(caller.send(Offer { taken: taken.clone(), answer }));
    match answered.await {
        Ok(Answer::Acked) => Ok(()),
        Ok(Answer::Undecodable(flaw)) => Err(Some(flaw)),
        Err(_) => Err(None),
    }
}

impl<T: Send + 'static> IntoFuture for ReceiveBuilder<T> {
    type Output = Result<Option<T>, ReceiveError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let span = receive_span(self.queue.as_deref().unwrap_or_default());
        self.run().instrument(span).boxed()
    }
}

impl<T> fmt::Debug for ReceiveBuilder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReceiveBuilder").field("queue", &self.queue).field("timeout", &self.timeout).finish()
    }
}
