//! ruststream-lapin as its guide uses it: `#[subscriber]` handlers, the confirming publisher and the requester.

use anyhow::Result;
use bench_harness::{Contender, Job, Order, PREFETCH, Run, Sender};
use ruststream::{ConnectedBroker, OutgoingMessage};
use ruststream_lapin::prelude::*;
use ruststream_lapin::{ConfirmsPublisher, ConnectedLapinBroker};
use serde::Serialize;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;

#[derive(Serialize, Outgoing)]
#[serde(transparent)]
struct Outbound(Order);

#[derive(FromRef)]
struct Shared {
    run: Arc<Run>,
}

#[subscriber(RabbitQueue::new("orders"))]
async fn on_order(order: &Order, State(run): State<Arc<Run>>) -> HandlerOutcome {
    run.record(order.id);
    HandlerOutcome::ack()
}

#[subscriber(RabbitQueue::new("requests"), reply("unrouted"))]
async fn on_request(order: &Order) -> Outbound {
    Outbound(order.clone())
}

fn broker(job: &Job) -> Result<LapinBroker> {
    Ok(LapinBroker::new(job.url()).prefetch(PREFETCH.try_into()?))
}

struct Framework;

impl Contender for Framework {
    async fn listen(run: Arc<Run>) -> Result<()> {
        let (queue, shared) = (RabbitQueue::new(run.job.queue.clone()), Shared { run: run.clone() });
        let app = RustStream::new(AppInfo::new("bench", "1"))
            .on_startup(|()| async { Ok::<_, Infallible>(shared) })
            .with_broker(broker(&run.job)?, |routes| {
                routes.include(on_order.map_source(|_| queue));
            });
        Ok(app.run_until(run.finished()).await?)
    }

    async fn sender(job: &Job) -> Result<impl Sender> {
        let connected = broker(job)?.connect().await?;
        let publisher = connected.publisher(ConfirmsPublish::default());
        Ok(Confirming { publisher, queue: job.queue.clone(), connected: Mutex::new(Some(connected)) })
    }

    async fn rpc(run: Arc<Run>) -> Result<()> {
        let queue = &run.job.queue;
        let server = RustStream::new(AppInfo::new("bench", "1")).with_broker(broker(&run.job)?, |routes| {
            let handler = on_request.map_source(|_| RabbitQueue::new(queue.clone()));
            routes.include(handler).out_reply(Publish::default()).transform(DirectReplyTo);
        });
        let server = server.start().await?;
        let client = broker(&run.job)?.connect().await?;
        let requester = &client.requester(Request::default().persistent(true));
        run.call_in_turn(|order| async move {
            let body = serde_json::to_vec(&order)?;
            let reply = requester.request(OutgoingMessage::new(queue, &body[..]), Duration::from_secs(5)).await?;
            Ok(serde_json::from_slice(reply.payload())?)
        })
        .await?;
        client.shutdown().await?;
        Ok(server.shutdown().await?)
    }
}

struct Confirming {
    publisher: ConfirmsPublisher,
    queue: String,
    connected: Mutex<Option<ConnectedLapinBroker>>,
}

impl Sender for Confirming {
    async fn send(&self, order: Order) -> Result<()> {
        Ok(self.publisher.message(&Outbound(order)).to(&self.queue).publish().await?)
    }

    async fn close(&self) -> Result<()> {
        if let Some(connected) = self.connected.lock().await.take() {
            connected.shutdown().await?;
        }
        Ok(())
    }
}

fn main() -> Result<()> {
    bench_harness::serve::<Framework>()
}
