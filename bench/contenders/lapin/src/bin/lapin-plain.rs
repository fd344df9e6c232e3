//! lapin as its examples use it: each acknowledgement and each write is awaited in turn.

use anyhow::Result;
use bench_harness::{Contender, Job, Order, Run, Sender};
use contender_lapin::{Link, confirmed, receive};
use std::ops::Range;
use std::sync::Arc;

struct Plain(Link);

impl Contender for Plain {
    async fn listen(run: Arc<Run>) -> Result<()> {
        let link = Link::open(&run.job).await?;
        let mut consumer = link.subscribe().await?;
        for _ in 0..run.job.total() {
            let (delivery, order) = receive(&mut consumer).await?;
            run.record(order.id);
            delivery.ack(Default::default()).await?;
        }
        link.close().await
    }

    async fn sender(job: &Job) -> Result<impl Sender> {
        Link::confirming(job).await.map(Self)
    }

    async fn rpc(run: Arc<Run>) -> Result<()> {
        contender_lapin::rpc(&run, 1).await
    }
}

impl Sender for Plain {
    async fn send(&self, order: Order) -> Result<()> {
        self.0.send(order).await
    }

    async fn pipeline(&self, run: &Run, ids: Range<u64>) -> Result<()> {
        run.write_in_turn(ids, |order| async move { self.0.write(&order).await.map(confirmed) }).await
    }

    async fn close(&self) -> Result<()> {
        self.0.close().await
    }
}

fn main() -> Result<()> {
    bench_harness::serve::<Plain>()
}
