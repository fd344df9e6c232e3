//! A `.delayed()` exchange, with the delay set in a post-processor, as Spring programs do it.
//!
//! It uses the delayed-message plugin where the broker has it, and ordinary queues where it has not.

use std::time::Instant;

use amqp_rabbit::prelude::*;
use anyhow::{Result, ensure};
use examples::Journal;

const TIMERS: &str = "example.timers";
const RINGING: &str = "example.timers.ringing";

fn main() -> Result<()> {
    examples::launch(run, &[RINGING])
}

#[rabbit_listener(queues = RINGING)]
async fn ring(dish: String, journal: State<Journal>) {
    journal.note(format!("the {dish} is ready"));
}

pub(crate) async fn run(config: RabbitConfig) -> Result<()> {
    let timers = ExchangeBuilder::direct(TIMERS).delayed().build();
    let ringing = QueueBuilder::durable(RINGING).build();
    let binding = BindingBuilder::bind(&ringing).to(&timers).with("ring");

    let journal = Journal::default();
    let app = RabbitApp::new(config)
        .topology(Topology::new().with(timers).with(ringing).with(binding))
        .state(journal.clone())
        .listener(ring::listener())
        .start()
        .await?;

    println!("The soufflé goes in first, for 2 s, and then the crêpe, for 0.2 s.");
    let (template, started) = (app.template(), Instant::now());
    let timers = [("soufflé", 2000), ("crêpe", 200)].map(|(dish, millis)| {
        let delay = |message: &mut Message| message.properties.delay = Some(Duration::from_millis(millis));
        template.convert_and_send(TIMERS, "ring", dish).post_process(delay)
    });
    template.send_all(timers).await.into_iter().collect::<Result<(), _>>()?;

    journal.expect(&["the crêpe is ready", "the soufflé is ready"]).await?;
    ensure!(started.elapsed() >= Duration::from_secs(2), "a delayed message is never early");

    Ok(app.shutdown().await?)
}
