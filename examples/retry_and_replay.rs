//! A failing message is retried in the process, then through the broker, and then parked. A replay brings it back.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use amqp_rabbit::prelude::*;
use anyhow::{Result, ensure};
use examples::{Journal, PATIENCE};

const INVOICES: &str = "example.invoices";
const PARKED: &str = "example.invoices.dlq";

/// Two attempts in the process, then one more after a wait in the broker, which might as well be an hour.
const PATIENTLY: RetryPolicy = RetryPolicy::attempts(2).then_later(1, Duration::from_millis(200));

fn main() -> Result<()> {
    examples::launch(run, &[INVOICES, PARKED])
}

#[derive(Default)]
struct Printer {
    has_paper: AtomicBool,
}

#[rabbit_listener]
impl Printer {
    #[rabbit_listener(bind(queue = INVOICES), retry = PATIENTLY)]
    async fn print(&self, invoice: String, info: DeliveryInfo, journal: State<Journal>) -> Result<()> {
        journal.note(format!("attempt {} at {invoice}", info.attempt));
        ensure!(self.has_paper.load(Ordering::SeqCst), "out of paper");
        journal.note("printed");
        Ok(())
    }
}

pub(crate) async fn run(config: RabbitConfig) -> Result<()> {
    let (journal, printer) = (Journal::default(), Arc::new(Printer::default()));
    let app = RabbitApp::new(config).state(journal.clone()).listeners(printer.clone().listeners()).start().await?;
    let (template, mut events) = (app.template(), app.events());

    println!("The printer has no paper.");
    template.convert_and_send("", INVOICES, "№ 17").await?;
    journal.expect(&["attempt 1 at № 17", "attempt 2 at № 17", "attempt 3 at № 17"]).await?;
    let parked = async { while !matches!(events.recv().await, Some(Event::Parked { .. }) | None) {} };
    tokio::time::timeout(PATIENCE, parked).await?;

    println!("The invoice is parked in {PARKED}, with the reason.");
    for letter in template.dead_letters(PARKED).list().await? {
        journal.note(letter.reason.unwrap_or_default());
    }
    journal.expect(&["out of paper"]).await?;

    println!("With paper in the printer, it is replayed.");
    printer.has_paper.store(true, Ordering::SeqCst);
    ensure!(template.dead_letters(PARKED).replay().await?.replayed == 1);
    journal.expect(&["attempt 1 at № 17", "printed"]).await?;

    Ok(app.shutdown().await?)
}
