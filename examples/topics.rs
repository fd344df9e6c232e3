//! A topic exchange matches keys against patterns, where `*` is one word and `#` is any number of words.

use amqp_rabbit::prelude::*;
use anyhow::Result;
use examples::Journal;

const WEATHER: &str = "example.météo";

fn main() -> Result<()> {
    examples::launch(run, &[])
}

#[rabbit_listener(bind(exchange = WEATHER, kind = "topic", keys = "ísland.#"))]
async fn iceland(report: String, journal: State<Journal>) {
    journal.note(format!("Iceland desk: {report}"));
}

#[rabbit_listener(bind(exchange = WEATHER, kind = "topic", keys = ["*.*.storm", "*.*.flood"]))]
async fn alerts(report: String, journal: State<Journal>) {
    journal.note(format!("alerts: {report}"));
}

pub(crate) async fn run(config: RabbitConfig) -> Result<()> {
    let journal = Journal::default();
    let listeners = [iceland::listener(), alerts::listener()];
    let app = RabbitApp::new(config).state(journal.clone()).listeners(listeners).start().await?;

    let reports: [(&str, &str, &[&str]); 3] = [
        ("ísland.akureyri.sun", "sun in Akureyri", &["Iceland desk: sun in Akureyri"]),
        ("česko.plzeň.flood", "a flood in Plzeň", &["alerts: a flood in Plzeň"]),
        ("ísland.vík.storm", "a storm in Vík", &["Iceland desk: a storm in Vík", "alerts: a storm in Vík"]),
    ];
    for (key, report, readers) in reports {
        println!("With the key {key}:");
        app.template().convert_and_send(WEATHER, key, report).await?;
        journal.expect_in_any_order(readers).await?;
    }

    Ok(app.shutdown().await?)
}
