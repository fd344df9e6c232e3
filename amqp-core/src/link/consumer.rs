//! Deliveries, pushed or fetched.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    task::{Context, Poll},
};

use futures::{Stream, StreamExt};
use lapin::{
    message::Delivery,
    options::{BasicCancelOptions, BasicConsumeOptions, BasicGetOptions},
};

use super::{Channel, declare::field_table, error::broker_error, short, wake_gate::GatedWaker};
use crate::{
    BrokerError, Table,
    wire::{Incoming, split_preamble},
};

fn incoming(queue: Arc<str>, delivery: Delivery) -> Incoming {
    let mut incoming = split_preamble(delivery.data, queue);
    incoming.info.redelivered = delivery.redelivered;
    incoming.info.delivery_tag = delivery.delivery_tag;
    incoming
}

/// Short, since each delivery carries its consumer's tag, which lapin parses, copies and hashes.
fn next_tag() -> String {
    static COUNT: AtomicU64 = AtomicU64::new(1);
    format!("c{}", COUNT.fetch_add(1, Ordering::Relaxed))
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
        delivery.map_ok(|delivery| incoming(queue.clone(), delivery)).map_err(broker_error)
    }
}

impl Channel {
    /// If this is cancelled, drop the channel: the consumer may have started.
    pub async fn consume(&self, queue: &str, options: &ConsumeOptions) -> Result<Consumer, BrokerError> {
        let ConsumeOptions { no_ack, exclusive, ref arguments } = *options;
        let options = BasicConsumeOptions { no_ack, exclusive, ..BasicConsumeOptions::default() };
        let consume = self.0.inner.basic_consume(
            short("queue name", queue)?,
            next_tag().into(),
            options,
            field_table(arguments)?,
        );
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
        Ok(got.map(|got| incoming(queue.into(), got.delivery)))
    }
}
