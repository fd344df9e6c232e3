//! amqp-rabbit as its README shows it, with every default on.

use amqp_rabbit::prelude::*;
use anyhow::Result;
use bench_harness::{Contender, Job, Order, Run, Sender, serve};
use std::ops::Range;
use std::sync::Arc;

#[rabbit_listener(queues = "${queue}")]
async fn on_order(Payload(order): Payload<Order>, State(run): State<Arc<Run>>) {
    run.record(order.id);
}

#[rabbit_listener(queues = "${queue}")]
async fn on_request(order: Payload<Order>) -> Payload<Order> {
    order
}

fn config(job: &Job) -> Result<RabbitConfig> {
    Ok(RabbitConfig::from_url(job.url())?.property("queue", &job.queue))
}

struct Ours {
    template: RabbitTemplate,
    queue: String,
}

impl Contender for Ours {
    async fn listen(run: Arc<Run>) -> Result<()> {
        let app = RabbitApp::new(config(&run.job)?).state(run.clone()).listener(on_order::listener()).start().await?;
        Ok(app.run_until(run.finished()).await?)
    }

    async fn sender(job: &Job) -> Result<impl Sender> {
        Ok(Self { template: RabbitTemplate::connect(config(job)?).await?, queue: job.queue.clone() })
    }

    async fn rpc(run: Arc<Run>) -> Result<()> {
        let server = RabbitApp::new(config(&run.job)?).listener(on_request::listener()).start().await?;
        let client = RabbitTemplate::connect(config(&run.job)?).await?;
        run.call_in_turn(|order| {
            let call = client.convert_send_and_receive("", &run.job.queue, &order);
            async { Ok(call.await?) }
        })
        .await?;
        client.close().await;
        Ok(server.shutdown().await?)
    }
}

impl Sender for Ours {
    async fn send(&self, order: Order) -> Result<()> {
        Ok(self.template.convert_and_send("", &self.queue, &order).await?)
    }

    async fn pipeline(&self, run: &Run, ids: Range<u64>) -> Result<()> {
        run.write_in_turn(ids, |order| async move {
            let pending = self.template.convert_and_send("", &self.queue, &order).enqueue().await;
            Ok(async { Ok(pending.await?) })
        })
        .await
    }

    async fn close(&self) -> Result<()> {
        self.template.close().await;
        Ok(())
    }
}

fn main() -> Result<()> {
    serve::<Ours>()
}
