//! amqprs tuned by hand: one acknowledgement settles many deliveries, and confirms are matched in a ring.

mod link;
mod publisher;

use amqprs::BasicProperties;
use amqprs::channel::BasicConsumeArguments;
use anyhow::{Context, Result};
use bench_harness::{Contender, Job, Run, Sender};
use link::{Link, receive};
use std::sync::Arc;
use tokio::sync::Mutex;

const DIRECT_REPLY_TO: &str = "amq.rabbitmq.reply-to";

struct Tuned;

impl Contender for Tuned {
    async fn listen(run: Arc<Run>) -> Result<()> {
        let link = Link::open(&run.job).await?;
        let mut deliveries = link.subscribe(&run.job.queue).await?;
        for _ in 0..run.job.total() {
            let (message, order) = receive(&mut deliveries).await?;
            run.record(order.id);
            link.settle(&message, &run.job).await?;
        }
        link.close().await
    }

    async fn sender(job: &Job) -> Result<impl Sender> {
        publisher::Publisher::open(job).await
    }

    async fn rpc(run: Arc<Run>) -> Result<()> {
        let server = tokio::spawn(answer(run.job.clone()));
        let (client, queue) = (&Link::for_calls(&run.job).await?, &run.job.queue);
        let no_ack = BasicConsumeArguments::new(DIRECT_REPLY_TO, "").manual_ack(false).finish();
        let replies = &Mutex::new(client.channel.basic_consume_rx(no_ack).await?.1);
        run.call_in_turn(|order| async move {
            let mut properties = BasicProperties::default();
            properties.with_reply_to(DIRECT_REPLY_TO).with_correlation_id(&order.id.to_string());
            client.publish(queue, serde_json::to_vec(&order)?, properties).await?;
            Ok(receive(&mut *replies.lock().await).await?.1)
        })
        .await?;
        server.await??;
        client.close().await
    }
}

async fn answer(job: Job) -> Result<()> {
    let server = Link::for_calls(&job).await?;
    let mut requests = server.subscribe(&job.queue).await?;
    for _ in 0..job.total() {
        let (request, order) = receive(&mut requests).await?;
        let asked = request.basic_properties.as_ref().context("a request has no properties")?;
        let reply_to = asked.reply_to().context("a request has no reply address")?;
        let mut properties = BasicProperties::default();
        properties.with_correlation_id(asked.correlation_id().context("a request has no correlation id")?);
        server.publish(reply_to, serde_json::to_vec(&order)?, properties).await?;
        server.settle(&request, &job).await?;
    }
    server.close().await
}

fn main() -> Result<()> {
    bench_harness::serve::<Tuned>()
}
