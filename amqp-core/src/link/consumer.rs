//! Deliveries, pushed or fetched.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use futures::{Stream, StreamExt};
use lapin::{
    message::Delivery,
    options::{BasicCancelOptions, BasicConsumeOptions, BasicGetOptions},
};

use super::{Channel, declare::field_table, error::broker_error, short, wake_gate::GatedWaker};
use crate::{BrokerError, DeliveryInfo, Message, Table, wire::split_preamble};

#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Incoming {
    pub message: Message,
    pub info: DeliveryInfo,
    /// Whether all its properties could be read.
    pub readable: bool,
}

impl Incoming {
    fn new(queue: Arc<str>, delivery: Delivery) -> Self {
        let (message, readable, binary_key) = split_preamble(delivery.data);
        let routing_key = binary_key.unwrap_or_else(|| delivery.routing_key.into());
        let mut info = DeliveryInfo::new(queue, String::from(delivery.exchange), routing_key);
        info.redelivered = delivery.redelivered;
        info.delivery_tag = delivery.delivery_tag;
        Self { message, info, readable }
    }
}

#[derive(Clone, Debug, Default)]
#[doc(hidden)]
pub struct ConsumeOptions {
    pub no_ack: bool,
    pub exclusive: bool,
    pub arguments: Table,
}

/// Ends when it is cancelled, by us or by the broker. Gives an error when its channel dies.
#[doc(hidden)]
pub struct Consumer {
    inner: lapin::Consumer,
    queue: Arc<str>,
    waker: GatedWaker,
}

impl Stream for Consumer {
    type Item = Result<Incoming, BrokerError>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { inner, queue, waker } = self.get_mut();
        let delivery = inner.poll_next_unpin(&mut waker.context(cx.waker()));
        delivery.map_ok(|delivery| Incoming::new(queue.clone(), delivery)).map_err(broker_error)
    }
}

impl Channel {
    /// If this is cancelled, drop the channel: the consumer may have started.
    pub async fn consume(&self, queue: &str, options: &ConsumeOptions) -> Result<Consumer, BrokerError> {
        let ConsumeOptions { no_ack, exclusive, ref arguments } = *options;
        let options = BasicConsumeOptions { no_ack, exclusive, ..BasicConsumeOptions::default() };
        let consume =
            self.0.inner.basic_consume(short("queue name", queue)?, "".into(), options, field_table(arguments)?);
        let waker = GatedWaker::new(self.0.watchdog.socket.wake_gate.clone());
        Ok(Consumer { inner: self.call(consume).await?, queue: queue.into(), waker })
    }

    /// The consumer still yields what had arrived.
    pub async fn cancel(&self, consumer: &Consumer) -> Result<(), BrokerError> {
        self.call(self.0.inner.basic_cancel(consumer.inner.tag(), BasicCancelOptions::default())).await
    }

    /// Fetches one message, unacked.
    pub async fn get(&self, queue: &str) -> Result<Option<Incoming>, BrokerError> {
        if queue.is_empty() {
            return Err(BrokerError::Invalid("the queue name is empty".into()));
        }
        let got = self.call(self.0.inner.basic_get(short("queue name", queue)?, BasicGetOptions::default())).await?;
        Ok(got.map(|got| Incoming::new(queue.into(), got.delivery)))
    }
}
