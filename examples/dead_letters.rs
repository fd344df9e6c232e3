//! Five ways in which the broker dead-letters a message.

use amqp_rabbit::prelude::*;
use anyhow::{Context, Result};
use examples::Journal;

const DLX: &str = "example.dead-letters";
const PICKY: &str = "example.picky";
const UNREAD: &str = "example.unread";
const FLEETING: &str = "example.fleeting";
const SHORT: &str = "example.short";
const LIMITED: &str = "example.limited";

fn main() -> Result<()> {
    examples::launch(run, &[PICKY, UNREAD, FLEETING, SHORT, LIMITED])
}

#[rabbit_listener(bind(exchange = DLX, kind = "fanout"))]
async fn on_dead_letter(text: String, message: Message, journal: State<Journal>) -> Result<()> {
    let death = message.deaths().into_iter().next().context("it has no x-death header")?;
    journal.note(format!("{text} left {}: {}", death.queue, death.reason));
    Ok(())
}

#[rabbit_listener(queues = PICKY)]
async fn reject(ack: Acknowledgment) -> Result<()> {
    Ok(ack.reject().await?)
}

#[rabbit_listener(queues = LIMITED)]
async fn put_back(ack: Acknowledgment) -> Result<()> {
    Ok(ack.nack(true).await?)
}

pub(crate) async fn run(config: RabbitConfig) -> Result<()> {
    let (journal, moment) = (Journal::default(), Duration::from_millis(50));
    let queue = |name| QueueBuilder::durable(name).dead_letter_exchange(DLX);
    let app = RabbitApp::new(config)
        .topology([queue(PICKY), queue(UNREAD), queue(FLEETING).ttl(moment), queue(SHORT).max_length(1)])
        .topology(queue(LIMITED).quorum().delivery_limit(2))
        .state(journal.clone())
        .listeners([on_dead_letter::listener(), reject::listener(), put_back::listener()])
        .start()
        .await?;
    let template = app.template();

    println!("A listener rejects it.");
    template.convert_and_send("", PICKY, "α").await?;
    journal.expect(&["α left example.picky: rejected"]).await?;

    println!("Its own time to live runs out.");
    template.convert_and_send("", UNREAD, "β").expiration(moment).await?;
    journal.expect(&["β left example.unread: expired"]).await?;

    println!("Its queue's time to live runs out.");
    template.convert_and_send("", FLEETING, "γ").await?;
    journal.expect(&["γ left example.fleeting: expired"]).await?;

    println!("A newer message pushes it out of a full queue.");
    template.convert_and_send("", SHORT, "δ").await?;
    template.convert_and_send("", SHORT, "newer").await?;
    journal.expect(&["δ left example.short: maxlen"]).await?;

    println!("It is put back more often than its quorum queue allows.");
    template.convert_and_send("", LIMITED, "ε").await?;
    journal.expect(&["ε left example.limited: delivery_limit"]).await?;

    Ok(app.shutdown().await?)
}
