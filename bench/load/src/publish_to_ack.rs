//! The broker's whole path: publish, confirm, route, deliver, acknowledge.

use crate::body::{ORDER_SIZE, order_json};
use crate::connection::Connection;
use crate::consumer::{consume, subscribe};
use crate::process_cpu_time;
use crate::publisher::{Publisher, Template};
use anyhow::{Result, anyhow, ensure};
use clap::value_parser;
use std::time::{Duration, Instant};
use std::{process, thread};

/// One publisher and one consumer, on a connection each, with a topic exchange and durable queues between them.
#[derive(Clone, Debug, clap::Args)]
pub struct Load {
    /// How many messages to send
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(u64).range(1..=1_000_000_000))]
    pub count: u64,
    /// How many queues share the messages, each bound by a key of its own
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    pub queues: u16,
    /// Bytes in a body
    #[arg(long, default_value_t = ORDER_SIZE)]
    pub size: usize,
    /// The most publishes that may be unconfirmed
    #[arg(long, default_value_t = Load::WINDOW, value_parser = value_parser!(u16).range(1..))]
    pub window: u16,
    /// The prefetch of each queue's consumer
    #[arg(long, default_value_t = Load::WINDOW)]
    pub prefetch: u16,
    /// Send persistent messages
    #[arg(long)]
    pub persistent: bool,
}

/// What a [`Load`] measured.
#[derive(Clone, Copy, Debug)]
pub struct Throughput {
    /// From the first publish until the broker has taken the last acknowledgement.
    pub elapsed: Duration,
    /// The generator's own CPU time over that span.
    pub generator_cpu: Duration,
}

impl Load {
    const WINDOW: u16 = 2_000;

    /// Transient messages, with the default window and prefetch.
    pub fn new(count: u64, queues: u16, size: usize) -> Self {
        Self { count, queues, size, window: Self::WINDOW, prefetch: Self::WINDOW, persistent: false }
    }

    /// Runs the load, checks that every message came once and that none is left, and deletes what it declared.
    pub fn run(&self, port: u16) -> Result<Throughput> {
        let exchange = format!("load.{}", process::id());
        let queues: Vec<_> = (0..self.queues).map(|index| format!("{exchange}.{index}")).collect();
        let body = order_json(self.size)?;
        let mut admin = Connection::open(port)?;
        admin.declare_topic_exchange(&exchange)?;
        let mut templates = Vec::new();
        for (index, queue) in queues.iter().enumerate() {
            admin.declare_queue(queue)?;
            admin.bind(queue, &exchange, &format!("order.{index}.*"))?;
            templates.push(Template::new(&exchange, &format!("order.{index}.placed"), &body, self.persistent)?);
        }

        let measured = self.measure(port, &queues, &templates);
        let removed = remove(admin, &exchange, &queues);
        let throughput = measured?;
        let left = removed?;
        ensure!(left == 0, "{left} acknowledged messages were still queued");
        Ok(throughput)
    }

    fn measure(&self, port: u16, queues: &[String], templates: &[Template]) -> Result<Throughput> {
        let mut consumer = Connection::open(port)?;
        subscribe(&mut consumer, queues, self.prefetch)?;
        let mut publisher = Publisher::open(port)?;
        let (count, size) = (self.count, self.size);

        let (started, cpu_before) = (Instant::now(), process_cpu_time());
        let consuming = thread::spawn(move || consume(&mut consumer, count, size).and_then(|()| consumer.close()));
        publisher.publish(templates, count, self.window.into())?;
        consuming.join().map_err(|_| anyhow!("the consumer panicked"))??;
        let throughput = Throughput { elapsed: started.elapsed(), generator_cpu: process_cpu_time() - cpu_before };
        publisher.connection.close()?;
        Ok(throughput)
    }
}

/// Deletes the topology and says how many messages went with it.
fn remove(mut admin: Connection, exchange: &str, queues: &[String]) -> Result<u64> {
    let mut left = 0;
    for queue in queues {
        left += u64::from(admin.queue_depth(queue)?);
        admin.delete_queue(queue)?;
    }
    admin.delete_exchange(exchange)?;
    admin.close()?;
    Ok(left)
}
