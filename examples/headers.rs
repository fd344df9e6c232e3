//! A headers exchange routes by a message's headers, of which all or any have to match.

use amqp_rabbit::prelude::*;
use anyhow::Result;
use examples::Journal;

const DOCUMENTS: &str = "example.documents";

fn main() -> Result<()> {
    examples::launch(run, &[])
}

#[rabbit_listener(bind(exchange = DOCUMENTS, kind = "headers", where_all = [("format", "pdf"), ("signed", true)]))]
async fn archive(name: String, journal: State<Journal>) {
    journal.note(format!("archive: {name}"));
}

#[rabbit_listener(bind(exchange = DOCUMENTS, kind = "headers", where_any = [("format", "pdf"), ("signed", true)]))]
async fn review(name: String, #[header("format")] format: String, journal: State<Journal>) {
    journal.note(format!("review: {name}.{format}"));
}

pub(crate) async fn run(config: RabbitConfig) -> Result<()> {
    let journal = Journal::default();
    let listeners = [archive::listener(), review::listener()];
    let app = RabbitApp::new(config).state(journal.clone()).listeners(listeners).start().await?;
    let template = app.template();

    println!("A PDF that is not signed matches `any`.");
    template.convert_and_send(DOCUMENTS, "", "résumé").header("format", "pdf").header("signed", false).await?;
    journal.expect(&["review: résumé.pdf"]).await?;

    println!("A signed one matches `all` too.");
    template.convert_and_send(DOCUMENTS, "", "契約書").header("format", "pdf").header("signed", true).await?;
    journal.expect_in_any_order(&["review: 契約書.pdf", "archive: 契約書"]).await?;

    Ok(app.shutdown().await?)
}
