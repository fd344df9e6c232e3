//! Expecting a message on an exchange.

use serde::de::DeserializeOwned;

use super::Rabbit;
use crate::{Binding, BindingBuilder, BoxError, DeliveryInfo, ExchangeKind, Message, QueueBuilder, Topology};

const QUEUE_PREFIX: &str = "amqp-rabbit.tap.";

/// A queue that gets copies of an exchange's messages, from [`Rabbit::tap`] or [`Rabbit::subscribe`].
///
/// Its expectations wait and panic as those of [`Rabbit`] do.
#[derive(Clone, Debug)]
pub struct Tap {
    rabbit: Rabbit,
    queue: String,
    /// For the text of a failure.
    place: String,
}

impl Rabbit {
    /// From now on, copies every message that `exchange` routes somewhere.
    ///
    /// The tap repeats the bindings that the apps and [`admin`](Self::admin) have declared on the exchange so far. So
    /// a message that was unroutable still is, and an alternate exchange gets what it would have got. The exception is
    /// a message that the exchange passes only to another exchange, which drops it: with the tap, that is routed.
    ///
    /// # Panics
    /// If the exchange has no such binding, since the tap would then see nothing: use [`subscribe`](Self::subscribe).
    /// Also if its type is a plugin's, where one more binding can take messages from the others.
    #[track_caller]
    pub fn tap(&self, exchange: &str) -> impl Future<Output = Tap> + Send {
        self.or_panic(format!("to tap exchange {exchange:?}"), async move {
            let declared = self.declared();
            if let Some(ExchangeKind::Custom(kind)) = declared.exchange(exchange).map(|exchange| &exchange.kind) {
                return Err(format!("a tap could change how an exchange of type {kind:?} routes").into());
            }
            let bindings: Vec<_> = declared.bindings().filter(|it| it.source == exchange).cloned().collect();
            if bindings.is_empty() {
                return Err("nothing is bound to it, so it routes nothing. To stand in for a consumer, \
                            use Rabbit::subscribe"
                    .into());
            }
            self.open_tap(exchange, bindings).await
        })
    }

    /// Binds a queue of the test's own to `exchange`, as another service would. What matches `routing_key` is
    /// routable from then on.
    ///
    /// # Panics
    /// If there is no such exchange.
    #[track_caller]
    pub fn subscribe(&self, exchange: &str, routing_key: &str) -> impl Future<Output = Tap> + Send {
        let binding = BindingBuilder::bind("").to(exchange).with(routing_key);
        self.or_panic(format!("to subscribe to exchange {exchange:?}"), self.open_tap(exchange, vec![binding]))
    }

    async fn open_tap(&self, exchange: &str, bindings: Vec<Binding>) -> Result<Tap, BoxError> {
        let queue = format!("{QUEUE_PREFIX}{}", uuid::Uuid::new_v4().simple());
        // Durable and not exclusive, so that it keeps its messages through the faults that a test causes.
        // Classic, since the virtual host's default type may be a stream, which gives up no message.
        let mut topology = Topology::from(QueueBuilder::durable(&queue).classic());
        for mut binding in bindings {
            binding.destination = queue.as_str().into();
            topology.merge(binding.into());
        }
        self.admin().declare(topology).await?;
        Ok(Tap { rabbit: self.clone(), queue, place: format!("exchange {exchange:?}") })
    }
}

impl Tap {
    /// Waits for the next message, and converts it to `T`.
    #[track_caller]
    pub fn expect<T: DeserializeOwned>(&self) -> impl Future<Output = T> + Send {
        self.rabbit.expect_value(&self.queue, self.place.clone())
    }

    /// Waits for the next message.
    #[track_caller]
    pub fn expect_message(&self) -> impl Future<Output = Message> + Send {
        let delivery = self.expect_delivery();
        async { delivery.await.0 }
    }

    /// Waits for the next message, and gives its routing key too.
    #[track_caller]
    pub fn expect_delivery(&self) -> impl Future<Output = (Message, DeliveryInfo)> + Send {
        self.rabbit.or_panic(format!("a message on {}", self.place), self.rabbit.next(&self.queue))
    }

    /// Waits until the apps are [idle](Rabbit::idle), and then expects that no other message has come.
    #[track_caller]
    pub fn expect_nothing(&self) -> impl Future<Output = ()> + Send {
        self.rabbit.expect_empty(&self.queue, self.place.clone())
    }
}
