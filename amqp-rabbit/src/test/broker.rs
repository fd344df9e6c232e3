//! The bundled broker as a fixture.

use std::{io, ops::Deref, sync::Arc};

use amqp_broker::BrokerBuilder;

/// A share in a bundled broker, with all the controls of [`BrokerHandle`](super::BrokerHandle).
///
/// A test that takes one always runs on the bundled broker. The kit holds a share too, so that the broker is still
/// there for the report of a failure.
///
/// On the test's own broker, [`advance`](super::BrokerHandle::advance) also moves the [`Clock`](crate::Clock) of the
/// test's listeners. Call [`idle`](super::Rabbit::idle) first: a handler that is running is cancelled if the advance
/// passes its time-out.
#[derive(Clone, Debug)]
pub struct Broker(Arc<amqp_broker::Broker>);

impl Broker {
    /// Starts another broker, which stops when its last clone is dropped.
    pub async fn start() -> io::Result<Self> {
        amqp_broker::Broker::start().await.map(Self::from)
    }

    /// Options for a broker, as in `#[rabbit_test(broker = Broker::builder().profile(Profile::RabbitMq43))]`.
    pub fn builder() -> BrokerBuilder {
        amqp_broker::Broker::builder()
    }
}

impl From<amqp_broker::Broker> for Broker {
    fn from(broker: amqp_broker::Broker) -> Self {
        Self(Arc::new(broker))
    }
}

impl Deref for Broker {
    type Target = amqp_broker::Broker;

    fn deref(&self) -> &amqp_broker::Broker {
        &self.0
    }
}
