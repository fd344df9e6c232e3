//! What the cases share: a broker, a stopwatch, and the proof that each message arrived.

use amqp_broker::{Broker, QueueSpec};
use amqp_load::{FIRST_ID, Tally, process_cpu_time};
use amqp_rabbit::SendBuilder;
use amqp_rabbit::prelude::*;
use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use tokio::sync::Notify;

/// Every rig has this queue.
pub const QUEUE: &str = "work";
const SENDS_OPEN: usize = 1_000;

/// Microseconds for one unit of work.
#[derive(Clone, Copy)]
pub struct Cost {
    pub wall: f64,
    pub cpu: f64,
}

pub async fn timed(units: u64, work: impl Future<Output = Result<()>>) -> Result<Cost> {
    let (wall, cpu) = (Instant::now(), process_cpu_time());
    work.await?;
    let each = |total: Duration| total.as_secs_f64() * 1e6 / units as f64;
    Ok(Cost { wall: each(wall.elapsed()), cpu: each(process_cpu_time() - cpu) })
}

pub struct Rig {
    pub broker: Broker,
    pub template: RabbitTemplate,
    config: RabbitConfig,
}

impl Rig {
    pub async fn start() -> Result<Self> {
        let broker = Broker::start().await?;
        broker.declare_queue(QueueSpec::new(QUEUE)).await?;
        let config = RabbitConfig::from_url(broker.url())?;
        Ok(Self { template: RabbitTemplate::connect(config.clone()).await?, broker, config })
    }

    pub fn app(&self) -> RabbitApp {
        RabbitApp::new(self.config.clone())
    }

    /// Makes `count` sends, pipelined, and waits for their confirms.
    pub async fn send(&self, count: u64, send: impl Fn(&RabbitTemplate, u64) -> SendBuilder) -> Result<()> {
        let mut open = std::collections::VecDeque::new();
        for number in 0..count {
            open.push_back(send(&self.template, number).enqueue().await);
            if open.len() > SENDS_OPEN {
                open.pop_front().context("no send is open")?.await?;
            }
        }
        Ok(stream::iter(open).then(|sent| sent).try_collect().await?)
    }

    /// Puts the numbers below `count` in the queue.
    pub async fn fill(&self, count: u64) -> Result<()> {
        self.send(count, |template, number| template.convert_and_send("", QUEUE, &number)).await
    }

    /// Fails unless this many messages are ready, in all queues together.
    pub async fn expect_ready(&self, count: u64) -> Result<()> {
        let ready = self.broker.overview().await.ready as u64;
        ensure!(ready == count, "{ready} messages are ready instead of {count}");
        Ok(())
    }
}

pub fn queue_name(index: u64) -> String {
    format!("queue-{index}")
}

/// Shuffles the numbers below `count`, which must not be a multiple of the prime.
pub fn scatter(number: u64, count: u64) -> u64 {
    const PRIME: u64 = 2_654_435_761;
    number * PRIME % count
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The numbers that handlers have seen.
pub struct Seen {
    expected: u64,
    tally: Mutex<Tally>,
    complete: Notify,
}

impl Seen {
    pub fn expecting(expected: u64) -> Arc<Self> {
        Arc::new(Self { expected, tally: Mutex::default(), complete: Notify::new() })
    }

    pub fn add(&self, number: u64) {
        let mut tally = lock(&self.tally);
        tally.add(FIRST_ID + number);
        if tally.count == self.expected {
            self.complete.notify_one();
        }
    }

    /// Waits for the expected count, and fails unless each number below it came once.
    pub async fn all(&self) -> Result<()> {
        self.complete.notified().await;
        lock(&self.tally).verify(self.expected)
    }
}
