//! A listener that takes an `Acknowledgment` settles each message itself: ack, put back or reject.

use amqp_rabbit::prelude::*;
use anyhow::{Result, ensure};
use examples::{Journal, PATIENCE};

const PARCELS: &str = "example.parcels";
const REFUSED: &str = "example.parcels.dlq";

fn main() -> Result<()> {
    examples::launch(run, &[PARCELS, REFUSED])
}

#[rabbit_listener(bind(queue = PARCELS, dead_letter_queue))]
async fn deliver(town: String, info: DeliveryInfo, ack: Acknowledgment, journal: State<Journal>) -> Result<()> {
    match town.as_str() {
        "Atlantis" => {
            journal.note(format!("{town}: no such place"));
            ack.reject().await?;
        }
        "Łódź" if !info.redelivered => {
            journal.note(format!("{town}: nobody is at home"));
            ack.nack(true).await?;
        }
        _ => {
            journal.note(format!("{town}: delivered"));
            ack.ack().await?;
        }
    }
    Ok(())
}

pub(crate) async fn run(config: RabbitConfig) -> Result<()> {
    let journal = Journal::default();
    let app = RabbitApp::new(config).state(journal.clone()).listener(deliver::listener()).start().await?;
    let template = app.template();

    println!("A message that is put back comes again, and is then acked.");
    template.convert_and_send("", PARCELS, "Łódź").await?;
    journal.expect(&["Łódź: nobody is at home", "Łódź: delivered"]).await?;

    println!("One that is rejected goes to the dead-letter queue.");
    template.convert_and_send("", PARCELS, "Atlantis").await?;
    journal.expect(&["Atlantis: no such place"]).await?;
    let refused = template.receive_and_convert::<String>(REFUSED).timeout(PATIENCE).await?;
    ensure!(refused.as_deref() == Some("Atlantis"), "the dead-letter queue has {refused:?}");

    Ok(app.shutdown().await?)
}
