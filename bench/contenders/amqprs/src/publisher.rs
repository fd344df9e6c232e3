//! Confirmed sends. amqprs reports confirms to a callback and leaves the matching to its user.

use crate::link::Link;
use amqprs::callbacks::ChannelCallback;
use amqprs::channel::{Channel, ConfirmSelectArguments};
use amqprs::error::Error;
use amqprs::{Ack, BasicProperties, Cancel, CloseChannel, Nack, Return};
use anyhow::{Context, Result};
use bench_harness::{Job, Order, Run, Sender};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio::sync::oneshot;

pub struct Publisher {
    link: Link,
    queue: String,
    unconfirmed: Unconfirmed,
    /// Held while publishing, so that waiters line up in the order of their tags.
    turn: tokio::sync::Mutex<()>,
}

impl Publisher {
    pub async fn open(job: &Job) -> Result<Self> {
        let (link, unconfirmed) = (Link::open(job).await?, Unconfirmed::default());
        link.channel.register_callback(unconfirmed.clone()).await?;
        link.channel.confirm_select(ConfirmSelectArguments::default()).await?;
        Ok(Self { link, queue: job.queue.clone(), unconfirmed, turn: Default::default() })
    }

    async fn write(&self, order: Order) -> Result<impl Future<Output = Result<()>>> {
        let body = serde_json::to_vec(&order)?;
        let (waiter, confirm) = oneshot::channel();
        let _turn = self.turn.lock().await;
        self.unconfirmed.lock().waiters.push_back(Some(waiter));
        self.link.publish(&self.queue, body, BasicProperties::default()).await?;
        Ok(async { confirm.await.context("the broker refused a message") })
    }
}

impl Sender for Publisher {
    async fn send(&self, order: Order) -> Result<()> {
        self.write(order).await?.await
    }

    /// A publish only queues its frames for the writer task, so awaiting each in turn costs nothing.
    async fn pipeline(&self, run: &Run, ids: Range<u64>) -> Result<()> {
        run.write_in_turn(ids, |order| self.write(order)).await
    }

    async fn close(&self) -> Result<()> {
        self.link.close().await
    }
}

#[derive(Default)]
struct Waiters {
    /// The tag before that of the first waiter.
    confirmed: u64,
    waiters: VecDeque<Option<oneshot::Sender<()>>>,
}

#[derive(Clone, Default)]
struct Unconfirmed(Arc<Mutex<Waiters>>);

impl Unconfirmed {
    fn lock(&self) -> MutexGuard<'_, Waiters> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn fail_all(&self) {
        self.lock().waiters.clear();
    }
}

#[async_trait::async_trait]
impl ChannelCallback for Unconfirmed {
    async fn publish_ack(&mut self, _: &Channel, ack: Ack) {
        let Waiters { confirmed, waiters } = &mut *self.lock();
        let end = ack.delivery_tag().saturating_sub(*confirmed) as usize;
        let start = if ack.mutiple() { 0 } else { end.saturating_sub(1) };
        for waiter in waiters.iter_mut().take(end).skip(start).filter_map(Option::take) {
            let _ = waiter.send(());
        }
        while let Some(None) = waiters.front() {
            waiters.pop_front();
            *confirmed += 1;
        }
    }

    async fn publish_nack(&mut self, _: &Channel, _: Nack) {
        self.fail_all();
    }

    async fn publish_return(&mut self, _: &Channel, _: Return, _: BasicProperties, _: Vec<u8>) {
        self.fail_all();
    }

    async fn close(&mut self, _: &Channel, _: CloseChannel) -> Result<(), Error> {
        self.fail_all();
        Ok(())
    }

    async fn cancel(&mut self, _: &Channel, _: Cancel) -> Result<(), Error> {
        Ok(())
    }

    async fn flow(&mut self, _: &Channel, active: bool) -> Result<bool, Error> {
        Ok(active)
    }
}
