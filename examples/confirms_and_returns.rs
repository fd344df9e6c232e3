//! What became of a send: as the result of awaiting it, and in the confirm and returns callbacks.

use amqp_rabbit::{Confirm, Returned, prelude::*};
use anyhow::{Result, ensure};
use examples::Journal;

const MAILBOX: &str = "example.mailbox";

fn main() -> Result<()> {
    examples::launch(run, &[MAILBOX])
}

pub(crate) async fn run(config: RabbitConfig) -> Result<()> {
    let journal = Journal::default();
    let (confirms, returns) = (journal.clone(), journal.clone());
    let template = RabbitTemplate::connect(config)
        .await?
        .on_confirm(move |Confirm { correlation, ack, .. }| {
            confirms.note(format!("{}: {}", correlation.unwrap_or_default(), if ack { "ack" } else { "nack" }));
            async {}
        })
        .on_return(move |Returned { routing_key, text, .. }| {
            returns.note(format!("returned from {routing_key}: {text}"));
            async {}
        });
    template.admin().declare(QueueBuilder::durable(MAILBOX).max_length(1).overflow(Overflow::RejectPublish)).await?;

    println!("A send is `Ok` once a queue has the message.");
    template.convert_and_send("", MAILBOX, "Grüße").correlation("first").await?;
    journal.expect(&["first: ack"]).await?;

    println!("The queue is now full, and the broker nacks the next.");
    let sent = template.convert_and_send("", MAILBOX, "Grüße").correlation("second").await;
    ensure!(matches!(sent, Err(SendError::Nacked { .. })), "expected a nack, but got {sent:?}");
    journal.expect(&["second: nack"]).await?;

    println!("One with no route is returned, then acked as in Spring. Awaiting it gives an error all the same.");
    let sent = template.convert_and_send("", "example.nowhere", "Grüße").correlation("third").await;
    ensure!(matches!(sent, Err(SendError::Unroutable(_))), "expected a return, but got {sent:?}");
    journal.expect(&["returned from example.nowhere: NO_ROUTE", "third: ack"]).await?;

    template.close().await;
    Ok(())
}
