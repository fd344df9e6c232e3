//! The cases of the template and the admin.

use crate::rig::{Cost, QUEUE, Rig, Seen, queue_name, scatter, timed};
use amqp_rabbit::SendBuilder;
use amqp_rabbit::prelude::*;
use anyhow::{Context, Result, ensure};
use std::sync::Arc;
use tokio::task::JoinSet;

const KIB: u64 = 1024;
const HOUR: Duration = Duration::from_secs(3600);

pub async fn rpc(rig: Rig, open: u64) -> Result<Cost> {
    const CALLS: u64 = 20_000;
    let server = Listener::new(async |Payload(number): Payload<u64>| Payload(number + 1)).queues(QUEUE);
    let app = rig.app().listener(server.concurrency(100)).start().await?;
    let caller = |first: u64| {
        let template = rig.template.clone();
        async move {
            for number in (first..CALLS).step_by(open as usize) {
                let reply: u64 = template.convert_send_and_receive("", QUEUE, &number).timeout(HOUR).await?;
                ensure!(reply == number + 1, "call {number} got the reply {reply}");
            }
            Ok(())
        }
    };
    let calls = async { (0..open).map(caller).collect::<JoinSet<_>>().join_all().await.into_iter().collect() };
    let cost = timed(CALLS, calls).await?;
    app.shutdown().await?;
    Ok(cost)
}

pub async fn polling(rig: Rig, depth: u64) -> Result<Cost> {
    const POLLS: u64 = 1_000;
    rig.fill(depth).await?;
    timed(POLLS, async {
        for number in 0..POLLS {
            let received: Option<u64> = rig.template.receive_and_convert(QUEUE).await?;
            ensure!(received == Some(number), "poll {number} got {received:?}");
        }
        rig.expect_ready(depth - POLLS).await
    })
    .await
}

pub async fn gzip(rig: Rig, size: u64) -> Result<Cost> {
    let count = 4_096 * KIB / size;
    round_trip(rig, size, count, count * size / KIB, |send| send.process_with(Compress::gzip())).await
}

pub async fn small_bodies(rig: Rig, size: u64) -> Result<Cost> {
    round_trip(rig, size, 30_000, 30_000, |send| send).await
}

pub async fn large_bodies(rig: Rig, size: u64) -> Result<Cost> {
    let count = 128 * KIB * KIB / size;
    round_trip(rig, size, count, count * size / KIB, |send| send).await
}

/// Sends `count` bodies of `size` bytes to a running listener, which compares each with the original.
async fn round_trip(
    rig: Rig,
    size: u64,
    count: u64,
    units: u64,
    finish: fn(SendBuilder) -> SendBuilder,
) -> Result<Cost> {
    let text = (0..).flat_map(|line| format!("order {} shipped\n", scatter(line, 100_000)).into_bytes());
    let body: Bytes = text.take(size as usize).collect();
    let handler = async |message: Message, State(seen): State<Arc<Seen>>, State(original): State<Bytes>| {
        ensure!(message.body == original, "the body has changed");
        seen.add(message.header("number")?.context("the number is missing")?);
        Ok(())
    };
    let seen = Seen::expecting(count);
    let app = rig.app().state(seen.clone()).state(body.clone()).listener(Listener::new(handler).queues(QUEUE));
    let app = app.start().await?;
    let send = |template: &RabbitTemplate, number: u64| {
        finish(template.send("", QUEUE, Message::new(body.clone())).header("number", number.cast_signed()))
    };
    let cost = timed(units, async {
        rig.send(count, send).await?;
        seen.all().await
    })
    .await?;
    app.shutdown().await?;
    Ok(cost)
}

pub async fn delay_by_ladder(rig: Rig, count: u64) -> Result<Cost> {
    delay(&rig, count, "", |_| QUEUE.into()).await
}

pub async fn delay_targets(rig: Rig, queues: u64) -> Result<Cost> {
    let topology: Topology = (0..queues).map(|index| QueueBuilder::durable(queue_name(index))).collect();
    rig.template.admin().declare(topology).await?;
    delay(&rig, 10_000, "", |number| queue_name(number % queues)).await
}

pub async fn delay_by_plugin(rig: Rig, count: u64) -> Result<Cost> {
    let exchange = ExchangeBuilder::direct("later").delayed().build();
    let binding = BindingBuilder::bind(QUEUE).to(&exchange).with(QUEUE);
    rig.template.admin().declare(Topology::new().with(exchange).with(binding)).await?;
    let cost = delay(&rig, count, "later", |_| QUEUE.into()).await?;
    ensure!(rig.broker.queues().await.len() == 1, "the ladder was used instead of the plugin");
    Ok(cost)
}

/// Sends messages that are due at scattered times in the second hour from now, moves the clock past them, and
/// waits until all have arrived.
async fn delay(rig: &Rig, count: u64, exchange: &str, queue_of: impl Fn(u64) -> String + Sync) -> Result<Cost> {
    let send = |template: &RabbitTemplate, number| {
        let delay = HOUR + Duration::from_millis(scatter(number, 3_600_000));
        template.convert_and_send(exchange, queue_of(number), &number).delay(delay)
    };
    let arrived = async || {
        let queues = rig.broker.queues().await.into_iter();
        queues.filter(|queue| !queue.spec.name.starts_with("amqp-rabbit.")).map(|queue| queue.ready as u64).sum::<u64>()
    };
    timed(count, async {
        rig.send(count, send).await?;
        ensure!(arrived().await == 0, "a message came early");
        rig.broker.advance(3 * HOUR).await;
        // On a slow machine, the advance may stop waiting for the template before it is done.
        while arrived().await < count {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        ensure!(arrived().await == count, "a message came twice");
        let copies = rig.broker.queue("amqp-rabbit.delay.copies").await.map_or(0, |queue| queue.ready);
        ensure!(copies == 0, "the broker delivered {copies} messages in place of the template");
        Ok(())
    })
    .await
}

pub async fn declare(rig: Rig, queues: u64) -> Result<Cost> {
    let bound_queue = |index| {
        let queue = QueueBuilder::durable(queue_name(index)).build();
        Topology::new().with(BindingBuilder::bind(&queue).to("amq.topic").with_queue_name()).with(queue)
    };
    let declared =
        async { Ok(rig.template.admin().declare((0..queues).map(bound_queue).collect::<Topology>()).await?) };
    let cost = timed(queues, declared).await?;
    ensure!(rig.broker.bindings().await.len() as u64 == queues, "a queue or its binding is missing");
    Ok(cost)
}
