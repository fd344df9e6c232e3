//! Publish and subscribe: a fanout exchange gives each subscriber a copy.

use amqp_rabbit::prelude::*;
use anyhow::Result;
use examples::Journal;

const NEWS: &str = "example.news";

fn main() -> Result<()> {
    examples::launch(run, &[])
}

/// With no `queue`, each listener that is made of this gets an anonymous one, which ends with its connection.
#[rabbit_listener(bind(exchange = NEWS, kind = "fanout"))]
async fn read(headline: String, State(reader): State<&'static str>, journal: State<Journal>) {
    journal.note(format!("{reader} reads: {headline}"));
}

pub(crate) async fn run(config: RabbitConfig) -> Result<()> {
    let journal = Journal::default();
    let app = RabbitApp::new(config)
        .state(journal.clone())
        .listeners(["Zoë", "José"].map(|reader| read::listener().state(reader)))
        .start()
        .await?;

    println!("One message is sent, and both subscribers get it.");
    app.template().convert_and_send(NEWS, "", "Snow in São Paulo").await?;
    journal.expect_in_any_order(&["Zoë reads: Snow in São Paulo", "José reads: Snow in São Paulo"]).await?;

    Ok(app.shutdown().await?)
}
