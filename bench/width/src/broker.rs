//! The cases of the broker.

use crate::rig::{Cost, QUEUE, Rig, queue_name, scatter, timed};
use amqp_broker::{Binding, QueueSpec};
use amqp_load::Connection;
use amqp_rabbit::{Bytes, Message};
use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use lapin::options::{BasicAckOptions, BasicRejectOptions};
use tokio::task::block_in_place;

const TOPIC: &str = "amq.topic";
const FANOUT: &str = "amq.fanout";
/// How many frames a window case writes, and how many of them before it waits for a write.
const SETTLEMENTS: u64 = 5_000;
const WRITES_OPEN: usize = 100;

/// Each message matches one binding.
pub async fn topics(rig: Rig, bindings: u64) -> Result<Cost> {
    const COUNT: u64 = 30_000;
    for index in 0..bindings {
        let pattern = match index % 3 {
            0 => format!("order.{index}.placed"),
            1 => format!("*.{index}.*"),
            _ => format!("#.{index}.#"),
        };
        rig.broker.bind(Binding::queue(TOPIC, QUEUE, pattern)).await?;
    }
    route(&rig, COUNT, COUNT, |number| format!("order.{}.placed", scatter(number, bindings))).await
}

/// Every `#` can take any number of the key's words, and only the last word tells the two patterns apart.
pub async fn hashes(rig: Rig, hashes: u64) -> Result<Cost> {
    const COUNT: u64 = 2_000;
    rig.broker.declare_queue(QueueSpec::new("missed")).await?;
    for (queue, last) in [(QUEUE, "y"), ("missed", "z")] {
        rig.broker.bind(Binding::queue(TOPIC, queue, "#.a.".repeat(hashes as usize) + last)).await?;
    }
    route(&rig, COUNT, COUNT * hashes, |number| format!("{number}.{}y", "a.".repeat(120))).await
}

async fn route(rig: &Rig, count: u64, units: u64, key: impl Fn(u64) -> String + Sync) -> Result<Cost> {
    let sent = rig.send(count, |template, number| template.convert_and_send(TOPIC, key(number), &number));
    let cost = timed(units, sent).await?;
    rig.expect_ready(count).await?;
    Ok(cost)
}

pub async fn fanout(rig: Rig, queues: u64) -> Result<Cost> {
    fan_out(rig, queues, 256).await
}

pub async fn fanout_bodies(rig: Rig, size: u64) -> Result<Cost> {
    fan_out(rig, 1_000, size).await
}

async fn fan_out(rig: Rig, queues: u64, size: u64) -> Result<Cost> {
    const QUEUED: u64 = 500_000;
    for name in (0..queues).map(queue_name) {
        rig.broker.declare_queue(QueueSpec::new(&name)).await?;
        rig.broker.bind(Binding::queue(FANOUT, name, "")).await?;
    }
    let body = Bytes::from(vec![0; size as usize]);
    let sent = rig.send(QUEUED / queues, |template, _| template.send(FANOUT, "", Message::new(body.clone())));
    let cost = timed(QUEUED, sent).await?;
    rig.expect_ready(QUEUED).await?;
    let (first, last) = (rig.broker.peek(&queue_name(0), 1).await?, rig.broker.peek(&queue_name(queues - 1), 1).await?);
    ensure!(first[0].message.body.as_ptr() == last[0].message.body.as_ptr(), "each queue has its own copy of a body");
    Ok(cost)
}

pub async fn deep_queue(rig: Rig, depth: u64) -> Result<Cost> {
    let port = rig.broker.addr().port();
    let fill_and_drain = || amqp_load::fill(port, QUEUE, depth).and_then(|()| amqp_load::drain(port, QUEUE, depth));
    timed(depth, async { block_in_place(fill_and_drain) }).await
}

/// Requeues deliveries from all over the window.
pub async fn requeues(rig: Rig, window: u64) -> Result<Cost> {
    let channel = take_unacked(&rig, window).await?;
    let requeue = |turn| channel.basic_reject(scatter(turn, window) + 1, BasicRejectOptions { requeue: true });
    let cost = settle(&channel, requeue).await?;
    rig.expect_ready(SETTLEMENTS).await?;
    Ok(cost)
}

/// Acks the oldest two deliveries, again and again.
pub async fn multi_acks(rig: Rig, window: u64) -> Result<Cost> {
    let channel = take_unacked(&rig, window).await?;
    let cost = settle(&channel, |turn| channel.basic_ack(2 * turn + 2, BasicAckOptions { multiple: true })).await?;
    let acked = rig.broker.overview().await.counters.acked;
    ensure!(acked == 2 * SETTLEMENTS, "{acked} messages were acked");
    Ok(cost)
}

/// A channel that holds `window` deliveries, and no longer consumes.
async fn take_unacked(rig: &Rig, window: u64) -> Result<amqp_rabbit::RawChannel> {
    rig.fill(window).await?;
    let channel = rig.template.admin().raw_channel().await?;
    let consumer = channel.basic_consume(QUEUE.into(), "taker".into(), Default::default(), Default::default());
    let mut consumer = consumer.await?;
    for _ in 0..window {
        consumer.next().await.context("the consumer was cancelled")??;
    }
    channel.basic_cancel("taker".into(), Default::default()).await?;
    Ok(channel)
}

async fn settle<F: Future<Output = lapin::Result<()>>>(
    channel: &lapin::Channel,
    frame: impl Fn(u64) -> F,
) -> Result<Cost> {
    timed(SETTLEMENTS, async {
        stream::iter((0..SETTLEMENTS).map(frame)).buffered(WRITES_OPEN).try_collect::<()>().await?;
        // The answer shows that the broker has acted on every frame before it.
        Ok(channel.basic_qos(0, Default::default()).await?)
    })
    .await
}

pub async fn connect(rig: Rig, count: u64) -> Result<Cost> {
    const VISITS: u64 = 500;
    let (_others, port) = (open(&rig, count).await?, rig.broker.addr().port());
    timed(VISITS, async { block_in_place(|| (0..VISITS).try_for_each(|_| Connection::open(port)?.close())) }).await
}

pub async fn crowd(rig: Rig, count: u64) -> Result<Cost> {
    let _others = open(&rig, count).await?;
    deep_queue(rig, 100_000).await
}

async fn open(rig: &Rig, count: u64) -> Result<Vec<Connection>> {
    let port = rig.broker.addr().port();
    let connections = block_in_place(|| (0..count).map(|_| Connection::open(port)).collect::<Result<_>>())?;
    ensure!(rig.broker.connections().await.len() as u64 >= count, "the broker has lost a connection");
    Ok(connections)
}
