//! One queue, one listener, one message.

use amqp_rabbit::prelude::*;
use anyhow::Result;
use examples::Journal;

const GREETINGS: &str = "example.greetings";

fn main() -> Result<()> {
    examples::launch(run, &[GREETINGS])
}

#[rabbit_listener(queues = GREETINGS)]
async fn on_greeting(text: String, journal: State<Journal>) {
    journal.note(format!("received: {text}"));
}

pub(crate) async fn run(config: RabbitConfig) -> Result<()> {
    let journal = Journal::default();
    let app = RabbitApp::new(config)
        .topology(QueueBuilder::durable(GREETINGS))
        .state(journal.clone())
        .listener(on_greeting::listener())
        .start()
        .await?;

    println!("The default exchange, whose name is empty, routes by the name of the queue.");
    app.template().convert_and_send("", GREETINGS, "Hello, 世界!").await?;
    journal.expect(&["received: Hello, 世界!"]).await?;

    Ok(app.shutdown().await?)
}
