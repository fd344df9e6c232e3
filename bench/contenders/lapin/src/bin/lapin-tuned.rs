//! lapin tuned by hand: publishes are polled together, and one acknowledgement, off the consuming task, settles many
//! deliveries.

use anyhow::Result;
use bench_harness::{ACK_EVERY, Contender, Job, Run, Sender};
use contender_lapin::{Link, receive};
use lapin::options::BasicAckOptions;
use std::sync::Arc;
use tokio::sync::mpsc;

struct Tuned;

impl Contender for Tuned {
    async fn listen(run: Arc<Run>) -> Result<()> {
        let link = Link::open(&run.job).await?;
        let mut consumer = link.subscribe().await?;
        let (settled, mut tags) = mpsc::unbounded_channel();
        let acknowledger = tokio::spawn(async move {
            while let Some(tag) = tags.recv().await {
                link.channel.basic_ack(tag, BasicAckOptions { multiple: true }).await?;
            }
            link.close().await
        });
        for handled in 1..=run.job.total() {
            let (delivery, order) = receive(&mut consumer).await?;
            run.record(order.id);
            if handled % ACK_EVERY == 0 || handled == run.job.total() {
                settled.send(delivery.delivery_tag)?;
            }
        }
        drop(settled);
        acknowledger.await?
    }

    async fn sender(job: &Job) -> Result<impl Sender> {
        Link::confirming(job).await
    }

    async fn rpc(run: Arc<Run>) -> Result<()> {
        contender_lapin::rpc(&run, ACK_EVERY).await
    }
}

fn main() -> Result<()> {
    bench_harness::serve::<Tuned>()
}
