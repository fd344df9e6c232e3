//! What the plain and the tuned use of lapin have in common.

use anyhow::{Context, Result, ensure};
use bench_harness::{Job, Order, PREFETCH, Run, Sender};
use futures::StreamExt;
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicConsumeOptions};
use lapin::{BasicProperties, Channel, Connection, ConnectionProperties, Consumer, PublisherConfirm};
use tokio::sync::mpsc;

const DIRECT_REPLY_TO: &str = "amq.rabbitmq.reply-to";

/// A connection with one channel, for the job's queue.
pub struct Link {
    connection: Connection,
    /// The channel.
    pub channel: Channel,
    queue: String,
}

impl Link {
    /// Connects.
    pub async fn open(job: &Job) -> Result<Self> {
        let connection = Connection::connect(&job.url(), ConnectionProperties::default()).await?;
        let channel = connection.create_channel().await?;
        Ok(Self { connection, channel, queue: job.queue.clone() })
    }

    /// Connects in confirm mode.
    pub async fn confirming(job: &Job) -> Result<Self> {
        let link = Self::open(job).await?;
        link.channel.confirm_select(Default::default()).await?;
        Ok(link)
    }

    async fn for_calls(job: &Job) -> Result<Self> {
        if job.confirms_calls() { Self::confirming(job).await } else { Self::open(job).await }
    }

    /// Consumes the queue.
    pub async fn subscribe(&self) -> Result<Consumer> {
        self.channel.basic_qos(PREFETCH, Default::default()).await?;
        self.consume(&self.queue, BasicConsumeOptions::default()).await
    }

    async fn consume(&self, queue: &str, options: BasicConsumeOptions) -> Result<Consumer> {
        Ok(self.channel.basic_consume(queue.into(), "".into(), options, Default::default()).await?)
    }

    /// Writes an order to the queue.
    pub async fn write(&self, order: &Order) -> Result<PublisherConfirm> {
        self.publish(&self.queue, order, BasicProperties::default()).await
    }

    async fn publish(&self, key: &str, order: &Order, properties: BasicProperties) -> Result<PublisherConfirm> {
        let properties = properties.with_content_type("application/json".into()).with_delivery_mode(2);
        let body = serde_json::to_vec(order)?;
        Ok(self.channel.basic_publish("".into(), key.into(), Default::default(), &body, properties).await?)
    }
}

impl Sender for Link {
    async fn send(&self, order: Order) -> Result<()> {
        confirmed(self.write(&order).await?).await
    }

    async fn close(&self) -> Result<()> {
        self.channel.close(200, "OK".into()).await?;
        Ok(self.connection.close(200, "OK".into()).await?)
    }
}

/// Waits for a confirm, which must be positive.
pub async fn confirmed(confirm: PublisherConfirm) -> Result<()> {
    ensure!(confirm.await?.is_ack(), "the broker refused a message");
    Ok(())
}

/// The next delivery, and the order in it.
pub async fn receive(consumer: &mut Consumer) -> Result<(Delivery, Order)> {
    let delivery = consumer.next().await.context("the consumer was cancelled")??;
    let order = serde_json::from_slice(&delivery.data)?;
    Ok((delivery, order))
}

/// Request and reply, with a server that acknowledges every `ack_every` requests.
pub async fn rpc(run: &Run, ack_every: u64) -> Result<()> {
    let server = tokio::spawn(answer(Link::for_calls(&run.job).await?, run.job.total(), ack_every));
    let client = Link::for_calls(&run.job).await?;
    let no_ack = BasicConsumeOptions { no_ack: true, ..Default::default() };
    let replies = client.consume(DIRECT_REPLY_TO, no_ack).await?;
    // No call waits for its confirm, which can come after the reply.
    let (confirms, mut unchecked) = mpsc::unbounded_channel();
    run.call_in_turn(|order| call(&client, replies.clone(), order, &confirms)).await?;
    while let Ok(confirm) = unchecked.try_recv() {
        ensure!(confirm.await?.is_ack() == run.job.confirms_calls(), "a request was refused");
    }
    server.await??;
    client.close().await
}

async fn call(
    client: &Link,
    mut replies: Consumer,
    order: Order,
    confirms: &mpsc::UnboundedSender<PublisherConfirm>,
) -> Result<Order> {
    let properties = BasicProperties::default().with_correlation_id(order.id.to_string().into());
    confirms.send(client.publish(&client.queue, &order, properties.with_reply_to(DIRECT_REPLY_TO.into())).await?)?;
    Ok(receive(&mut replies).await?.1)
}

/// With confirms, another task awaits them and acknowledges, so that no request waits for the last reply's confirm.
async fn answer(server: Link, total: u64, ack_every: u64) -> Result<()> {
    let (channel, confirming) = (server.channel.clone(), server.channel.status().confirm());
    let settle = async move |(answered, tag, confirm): (u64, u64, PublisherConfirm)| {
        ensure!(!confirm.await?.is_nack(), "a reply was refused");
        if answered % ack_every == 0 || answered == total {
            channel.basic_ack(tag, BasicAckOptions { multiple: ack_every > 1 }).await?;
        }
        Ok(())
    };
    let (unconfirmed, mut replies) = mpsc::unbounded_channel();
    let settle_later = settle.clone();
    let settler = tokio::spawn(async move {
        while let Some(reply) = replies.recv().await {
            settle_later(reply).await?;
        }
        anyhow::Ok(())
    });
    let mut requests = server.subscribe().await?;
    for answered in 1..=total {
        let (request, order) = receive(&mut requests).await?;
        let reply_to = request.properties.reply_to().as_ref().context("a request has no reply address")?;
        let correlation_id = request.properties.correlation_id().clone().context("a request has no correlation id")?;
        let properties = BasicProperties::default().with_correlation_id(correlation_id);
        let confirm = server.publish(reply_to.as_str(), &order, properties).await?;
        let reply = (answered, request.delivery_tag, confirm);
        if confirming { unconfirmed.send(reply)? } else { settle(reply).await? }
    }
    drop(unconfirmed);
    settler.await??;
    server.close().await
}
