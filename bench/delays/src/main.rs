//! Measures delayed messages on a broker that nothing else uses, from the call of the send to the handler.

use std::time::Instant;

use amqp_rabbit::prelude::*;
use anyhow::{Context, Result, ensure};
use clap::Parser;
use tokio::sync::mpsc;

const QUEUE: &str = "bench.delays";
/// The first delayed send declares the ladder, which is not timed.
const LONGEST_DELAY: Duration = Duration::from_secs(20);

#[derive(Parser)]
struct Options {
    /// The broker.
    url: String,
    /// How many messages measure the lateness. They are sent 20 ms apart.
    #[arg(long, default_value_t = 1000)]
    spaced: u64,
    /// How many messages measure a rate.
    #[arg(long, default_value_t = 20_000)]
    flood: u64,
    /// The size of a body, in bytes.
    #[arg(long, default_value_t = 256)]
    size: usize,
}

struct Bench {
    template: RabbitTemplate,
    size: usize,
    /// The number of each message that is handled, and when.
    arrivals: mpsc::UnboundedReceiver<(u64, Instant)>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    let (tell, arrivals) = mpsc::unbounded_channel();
    let note_arrival = move |message: Message| {
        if let Some(number) = message.body.first_chunk() {
            _ = tell.send((u64::from_be_bytes(*number), Instant::now()));
        }
        std::future::ready(())
    };
    let app = RabbitApp::new(RabbitConfig::from_url(&options.url)?)
        .topology(QueueBuilder::durable(QUEUE))
        .listener(Listener::new(note_arrival).queues([QUEUE]))
        .start()
        .await?;
    let mut bench = Bench { template: app.template(), size: options.size.max(8), arrivals };

    bench.send(0, LONGEST_DELAY).await?;
    bench.arrivals.recv().await;
    if options.spaced > 0 {
        bench.lateness(options.spaced).await?;
    }
    // 2,560 ms is a single level of the ladder, where holding the end of a delay saves nothing.
    for delay in [100, 1000, 2560, 5000].map(Duration::from_millis) {
        bench.rate(&format!("{delay:?}"), options.flood, |_| delay).await?;
    }
    for most in [1270, 10_000] {
        bench.rate(&format!("scattered up to {most}ms"), options.flood, |number| scattered(number, most)).await?;
    }
    Ok(app.shutdown().await?)
}

impl Bench {
    fn send(&self, number: u64, delay: Duration) -> amqp_rabbit::SendBuilder {
        let mut body = number.to_be_bytes().to_vec();
        body.resize(self.size, b'x');
        self.template.send("", QUEUE, Message::new(body)).delay(delay)
    }

    async fn lateness(&mut self, count: u64) -> Result<()> {
        let mut pace = tokio::time::interval(Duration::from_millis(20));
        let mut due = Vec::new();
        for number in 0..count {
            pace.tick().await;
            let delay = scattered(number, LONGEST_DELAY.as_millis() as u64);
            due.push(Instant::now() + delay);
            self.send(number, delay).await?;
        }
        let mut late = Vec::new();
        for _ in 0..count {
            let (number, arrived) = self.arrivals.recv().await.context("the listener has ended")?;
            let due = due[number as usize];
            ensure!(arrived >= due, "message {number} was {:?} early", due - arrived);
            late.push(arrived - due);
        }
        late.sort();
        let percentile = |share: usize| late[(late.len() - 1) * share / 100];
        println!("late: p50 {:.1?}, p99 {:.1?}, most {:.1?}", percentile(50), percentile(99), percentile(100));
        Ok(())
    }

    /// The time runs from the first send to the last arrival, less the longest delay.
    async fn rate(&mut self, name: &str, count: u64, delay: impl Fn(u64) -> Duration) -> Result<()> {
        let started = Instant::now();
        let sends = (0..count).map(|number| self.send(number, delay(number)));
        self.template.send_all(sends).await.into_iter().collect::<Result<(), _>>()?;
        let mut last = started;
        for _ in 0..count {
            (_, last) = self.arrivals.recv().await.context("the listener has ended")?;
        }
        let took = last - started - (0..count).map(delay).max().unwrap_or_default();
        println!("{name}: {:.0} a second", count as f64 / took.as_secs_f64());
        Ok(())
    }
}

/// From 1 ms to `most` ms, in no order.
fn scattered(number: u64, most: u64) -> Duration {
    Duration::from_millis(1 + (number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) % most)
}
