//! A channel: settlements, transactions and closing.

use std::sync::Arc;

use futures::FutureExt;
use lapin::options::{BasicAckOptions, BasicNackOptions, BasicQosOptions, BasicRejectOptions};

use super::{Publication, mailbox::Mailbox, session::Watchdog};
use crate::{BrokerError, Returned, wire::Signal};

/// What becomes of a delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[doc(hidden)]
pub enum Settlement {
    /// It is done with.
    Ack,
    /// The broker drops or dead-letters it.
    Reject,
    /// Back to the queue, never handled. As a nack, it does not count toward a delivery limit on RabbitMQ 4.3.
    HandBack,
    /// Back to the queue after a failure. As a reject, it counts.
    Requeue,
}

/// Closes when its last clone and consumer are dropped.
#[derive(Clone)]
#[doc(hidden)]
pub struct Channel(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub(super) inner: lapin::Channel,
    pub(super) watchdog: Watchdog,
    pub(super) mailbox: Arc<Mailbox>,
    pub(super) frame_max: usize,
}

impl Channel {
    pub(super) fn new(inner: lapin::Channel, watchdog: Watchdog, frame_max: u32) -> Self {
        let mailbox = watchdog.socket.mailboxes.open(inner.id());
        let ended = watchdog.socket.ended.borrow().clone();
        mailbox.post(ended.map(Signal::Closed));
        Self(Arc::new(Shared { inner, watchdog, mailbox, frame_max: frame_max as usize }))
    }

    pub(super) async fn call<T>(&self, call: impl Future<Output = lapin::Result<T>>) -> Result<T, BrokerError> {
        self.0.watchdog.call(call).await
    }

    pub fn is_open(&self) -> bool {
        self.0.inner.status().connected()
    }

    /// Limits each consumer that is started from now on.
    pub async fn set_prefetch(&self, count: u16) -> Result<(), BrokerError> {
        self.call(self.0.inner.basic_qos(count, BasicQosOptions::default())).await
    }

    /// Returns once the broker has accepted everything that was written to this channel before.
    pub async fn round_trip(&self) -> Result<(), BrokerError> {
        self.set_prefetch(0).await
    }

    /// Queues a settlement, in call order.
    pub fn settle(&self, tag: u64, settlement: Settlement) {
        self.settle_frame(tag, settlement, false);
    }

    /// Acks `tag` and every earlier delivery.
    pub fn ack_through(&self, tag: u64) {
        self.settle_frame(tag, Settlement::Ack, true);
    }

    /// lapin queues the frame at the first poll. It fails only on a dead channel, whose deliveries the broker has
    /// taken back, so there is nothing to wait for.
    fn settle_frame(&self, tag: u64, settlement: Settlement, multiple: bool) {
        let channel = &self.0.inner;
        let _ = match settlement {
            Settlement::Ack => channel.basic_ack(tag, BasicAckOptions { multiple }).now_or_never(),
            Settlement::Reject => channel.basic_reject(tag, BasicRejectOptions { requeue: false }).now_or_never(),
            Settlement::Requeue => channel.basic_reject(tag, BasicRejectOptions { requeue: true }).now_or_never(),
            Settlement::HandBack => {
                channel.basic_nack(tag, BasicNackOptions { multiple, requeue: true }).now_or_never()
            }
        };
        self.0.watchdog.socket.bell.ring();
    }

    /// The returns that have arrived since the last call, oldest first.
    pub fn take_returns(&self) -> Vec<Returned> {
        let returned = |signal| if let Signal::Returned(returned) = signal { Some(*returned) } else { None };
        self.0.mailbox.take().into_iter().filter_map(returned).collect()
    }

    pub async fn begin_transactions(&self) -> Result<(), BrokerError> {
        self.call(self.0.inner.tx_select()).await
    }

    /// Publishes on a channel without confirms.
    pub async fn publish(&self, publication: &Publication) -> Result<(), BrokerError> {
        self.call(self.write(publication)?).await.map(drop)
    }

    pub async fn commit(&self) -> Result<(), BrokerError> {
        self.call(self.0.inner.tx_commit()).await
    }

    /// The broker requeues what is unsettled and rolls back what is uncommitted.
    pub async fn close(&self) -> Result<(), BrokerError> {
        self.call(self.0.inner.close(200, "OK".into())).await
    }
}
