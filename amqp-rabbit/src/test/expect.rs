//! Expecting a message on a queue, or none.

use std::any::type_name;

use amqp_core::wire::Incoming;
use amqp_template::{SharedParts, read_delivery};
use amqp_transport::Settlement;
use serde::de::DeserializeOwned;

use super::{Rabbit, waiting::Pauses};
use crate::{BoxError, BrokerError, DeliveryInfo, Message};

/// Each of these panics if its expectation is not met, or not [within](Self::within) 20 s. A listener on the same
/// queue would take the message first: [tap](Self::tap) the exchange instead.
impl Rabbit {
    /// Waits for the next message on `queue`, takes it, and converts it to `T`.
    #[track_caller]
    pub fn expect<T: DeserializeOwned>(&self, queue: &str) -> impl Future<Output = T> + Send {
        self.expect_value(queue, format!("queue {queue:?}"))
    }

    /// Waits for the next message on `queue`, and takes it.
    #[track_caller]
    pub fn expect_message(&self, queue: &str) -> impl Future<Output = Message> + Send {
        self.or_panic(format!("a message on queue {queue:?}"), async { Ok(self.next(queue).await?.0) })
    }

    /// Waits until the apps are [idle](Self::idle), and then expects `queue` to exist and be empty.
    #[track_caller]
    pub fn expect_nothing(&self, queue: &str) -> impl Future<Output = ()> + Send {
        self.expect_empty(queue, format!("queue {queue:?}"))
    }

    #[track_caller]
    pub(super) fn expect_value<T: DeserializeOwned>(
        &self,
        queue: &str,
        place: String,
    ) -> impl Future<Output = T> + Send {
        self.or_panic(format!("a {} on {place}", type_name::<T>()), async {
            let (message, _) = self.next(queue).await?;
            let decoded = self.template().converters().decode(&message);
            decoded.map_err(|error| format!("{} does not convert: {error}", describe(&message)).into())
        })
    }

    #[track_caller]
    pub(super) fn expect_empty(&self, queue: &str, place: String) -> impl Future<Output = ()> + Send {
        self.or_panic(format!("nothing on {place}"), async {
            self.settle().await;
            match self.take(queue, |_| true).await? {
                Some(Incoming { message, info, .. }) => {
                    Err(format!("found {} with key {:?}", describe(&message), info.routing_key).into())
                }
                None => Ok(()),
            }
        })
    }

    pub(super) async fn next(&self, queue: &str) -> Result<(Message, DeliveryInfo), BoxError> {
        let mut pauses = Pauses::default();
        loop {
            match self.take(queue, |_| true).await {
                Ok(Some(Incoming { mut message, info, .. })) => {
                    self.template().process_received(&mut message)?;
                    return Ok((message, info));
                }
                // A queue may be declared only when it is first needed.
                Err(error) if error.code() != Some(404) && !error.is_transient() => return Err(error.into()),
                Ok(None) | Err(_) => match &self.shared.broker {
                    Some(broker) => drop(broker.wait_for_queue(queue, |queue| queue.ready > 0).await?),
                    None => pauses.pause().await,
                },
            }
        }
    }

    /// Takes the first message that is `wanted`. Those before it go back.
    pub(super) async fn take(
        &self,
        queue: &str,
        wanted: impl Fn(&Message) -> bool,
    ) -> Result<Option<Incoming>, BrokerError> {
        let channel = self.template().connections().consuming().connected().await?.channel().await?;
        let mut found = None;
        while let Some(delivery) = channel.get(queue).await? {
            let incoming = read_delivery(delivery, queue.into());
            if wanted(&incoming.message) {
                channel.settle(incoming.info.delivery_tag, Settlement::Ack);
                found = Some(incoming);
                break;
            }
        }
        channel.close().await.map(|()| found)
    }
}

fn describe(message: &Message) -> String {
    const SHOWN: usize = 200;
    let (body, content_type) = (&message.body, message.properties.content_type.as_deref());
    let start = String::from_utf8_lossy(&body[..body.len().min(SHOWN)]);
    format!("{start:?} ({} bytes of {})", body.len(), content_type.unwrap_or("no content type").escape_debug())
}
