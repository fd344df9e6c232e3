//! The values that the tests exchange, and the Rust side's listeners.

use amqp_rabbit::{FromDelivery, prelude::*, test::Rabbit};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

/// The queue that the Rust side reads.
pub(crate) const RUST: &str = "to.rust";
/// The queue that the Spring side reads.
pub(crate) const JAVA: &str = "to.java";

pub(crate) const ORDER_CLASS: &str = "peer.model.Order";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) id: i64,
    item: String,
}

pub(crate) fn order(id: i64) -> Order {
    Order { id, item: "茶 à 2 € 🍵".into() }
}

/// A value with its Java type, as the peer writes it.
pub(crate) fn java(kind: &str, value: impl Serialize) -> Json {
    json!({"type": kind, "value": value})
}

pub(crate) fn java_text(text: &str) -> Json {
    java("string", text)
}

pub(crate) fn java_order(id: i64) -> Json {
    java("order", order(id))
}

/// The `format` of Spring's JSON converter.
pub(crate) fn jackson() -> Json {
    json!({"converter": "json"})
}

pub(crate) fn text_header(message: &Message, name: &str) -> Option<String> {
    message.header(name).unwrap()
}

/// What a Rust listener's handler was given.
pub(crate) struct Inbox<E>(UnboundedReceiver<(E, Message)>);

impl<E: FromDelivery> Inbox<E> {
    /// Declares `queue`, and listens to it with a handler that takes an `E`.
    pub(crate) async fn on(rabbit: &Rabbit, queue: &str) -> Result<Self> {
        let (sender, receiver) = unbounded_channel();
        let handler = move |value: E, message: Message| {
            sender.send((value, message)).expect("the test is still reading");
            async {}
        };
        serve(rabbit, queue, Listener::new(handler)).await?;
        Ok(Self(receiver))
    }

    pub(crate) async fn next(&mut self) -> (E, Message) {
        self.0.recv().await.expect("the listener is running")
    }
}

/// Declares `queue`, and starts an app with this listener on it.
pub(crate) async fn serve(rabbit: &Rabbit, queue: &str, listener: Listener) -> Result<()> {
    rabbit.start(rabbit.app().listener(listener.declare_queue(QueueBuilder::durable(queue)))).await?;
    Ok(())
}

/// A direct exchange, and a queue that is bound to it.
pub(crate) fn route(exchange: &str, key: &str, queue: &str) -> Topology {
    let queue = QueueBuilder::durable(queue).build();
    let binding = BindingBuilder::bind(&queue).to(exchange).with(key);
    Topology::new().with(ExchangeBuilder::direct(exchange).build()).with(queue).with(binding)
}
