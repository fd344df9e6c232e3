//! Several types of message share a queue, and each has its method, as with Spring's `@RabbitHandler`.

use amqp_rabbit::prelude::*;
use anyhow::Result;
use examples::Journal;
use serde::{Deserialize, Serialize};

const ACCOUNTS: &str = "example.accounts";

fn main() -> Result<()> {
    examples::launch(run, &[ACCOUNTS])
}

#[derive(Serialize, Deserialize)]
struct Opened {
    owner: String,
}

#[derive(Serialize, Deserialize)]
struct Credited {
    euros: u32,
}

struct Ledger {
    journal: Journal,
}

#[rabbit_listener(bind(queue = ACCOUNTS))]
impl Ledger {
    #[rabbit_handler(type_id = "com.bank.Opened")]
    async fn opened(&self, event: Payload<Opened>) {
        self.journal.note(format!("opened for {}", event.owner));
    }

    #[rabbit_handler(type_id = "com.bank.Credited")]
    async fn credited(&self, event: Payload<Credited>) {
        self.journal.note(format!("credited with {} €", event.euros));
    }

    #[rabbit_handler(default)]
    async fn other(&self, body: String) {
        self.journal.note(format!("skipped: {body}"));
    }
}

pub(crate) async fn run(config: RabbitConfig) -> Result<()> {
    let journal = Journal::default();
    let app = RabbitApp::new(config).listener(Ledger { journal: journal.clone() }.listener()).start().await?;
    let template = app.template();

    println!("The `__TypeId__` header picks the method.");
    template.convert_and_send("", ACCOUNTS, &Opened { owner: "Åsa".into() }).type_id("com.bank.Opened").await?;
    template.convert_and_send("", ACCOUNTS, &Credited { euros: 20 }).type_id("com.bank.Credited").await?;
    template.convert_and_send("", ACCOUNTS, "a postcard").await?;
    journal.expect(&["opened for Åsa", "credited with 20 €", "skipped: a postcard"]).await?;

    Ok(app.shutdown().await?)
}
