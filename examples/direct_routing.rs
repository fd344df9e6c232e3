//! A direct exchange gives a message to the queues that are bound with its key.

use amqp_rabbit::prelude::*;
use anyhow::Result;
use examples::Journal;

const LOGS: &str = "example.logs";

fn main() -> Result<()> {
    examples::launch(run, &[])
}

#[rabbit_listener(bind(exchange = LOGS, kind = "direct", keys = ["info", "warning", "error"]))]
async fn console(line: String, info: DeliveryInfo, journal: State<Journal>) {
    journal.note(format!("console: [{}] {line}", info.routing_key));
}

#[rabbit_listener(bind(exchange = LOGS, kind = "direct", keys = "error"))]
async fn pager(line: String, journal: State<Journal>) {
    journal.note(format!("pager: {line}"));
}

pub(crate) async fn run(config: RabbitConfig) -> Result<()> {
    let journal = Journal::default();
    let listeners = [console::listener(), pager::listener()];
    let app = RabbitApp::new(config).state(journal.clone()).listeners(listeners).start().await?;

    println!("A warning goes to the console alone.");
    app.template().convert_and_send(LOGS, "warning", "the rack is at 35 °C").await?;
    journal.expect(&["console: [warning] the rack is at 35 °C"]).await?;

    println!("An error goes to the pager too.");
    app.template().convert_and_send(LOGS, "error", "the rack is on fire").await?;
    journal.expect_in_any_order(&["console: [error] the rack is on fire", "pager: the rack is on fire"]).await?;

    Ok(app.shutdown().await?)
}
