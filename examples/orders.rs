//! A day in the life of the order service in `src/orders`: confirms, a return, a dead letter and delayed messages.

use amqp_rabbit::prelude::*;
use anyhow::{Context, Result, ensure};
use examples::{
    Journal, PATIENCE,
    orders::{self, EXCHANGE, Notice, Order, Payment, PaymentTerms},
};

fn main() -> Result<()> {
    use orders::{DUE, NOTICES, PAID, PAID_DLQ, PLACED, PLACED_DLQ};
    examples::launch(run, &[PLACED, PLACED_DLQ, PAID, PAID_DLQ, DUE, NOTICES])
}

/// Stands in for the service that writes to customers.
#[rabbit_listener(queues = orders::NOTICES)]
async fn tell_customer(Payload(notice): Payload<Notice>, journal: State<Journal>) {
    journal.note(format!("order {} is {}", notice.order, notice.status));
}

pub(crate) async fn run(config: RabbitConfig) -> Result<()> {
    let journal = Journal::default();
    let app = orders::app(config)
        .state(PaymentTerms { usual: Duration::from_secs(3), flash_sale: Duration::from_millis(300) })
        .state(journal.clone())
        .listener(tell_customer::listener())
        .start()
        .await?;
    let returns = journal.clone();
    let shop = app.template().on_return(move |returned| {
        returns.note(format!("the returns callback gets it back: {} {}", returned.code, returned.text));
        async {}
    });

    println!("Two orders are placed, and the broker confirms each. Customers have 3 s to pay.");
    let placed = [Order::new(1, "crème brûlée"), Order::new(2, "抹茶")];
    for confirmed in shop.send_all(placed.iter().map(|it| shop.convert_and_send(EXCHANGE, "order.placed", it))).await {
        confirmed?;
    }
    journal.expect_in_any_order(&["order 1 is accepted", "order 2 is accepted"]).await?;

    println!("Order 1 is paid for. The payment's listener acks it by hand.");
    shop.convert_and_send(EXCHANGE, "order.paid", &Payment { order: 1 }).await?;
    journal.expect(&["order 1 is paid"]).await?;

    println!("Order 3 is in a flash sale, with 0.3 s to pay. Nobody pays, and its short delay passes order 2's.");
    shop.convert_and_send(EXCHANGE, "order.placed", &Order { flash_sale: true, ..Order::new(3, "smørrebrød") }).await?;
    journal.expect(&["order 3 is accepted", "order 3 is cancelled", "order 2 is cancelled"]).await?;

    println!("Order 4 is sent with a misspelt routing key.");
    let sent = shop.convert_and_send(EXCHANGE, "order.palced", &Order::new(4, "пельмени")).await;
    ensure!(matches!(sent, Err(SendError::Unroutable(_))), "expected it to be unroutable, but got {sent:?}");
    journal.expect(&["the returns callback gets it back: 312 NO_ROUTE"]).await?;

    println!("Order 5 is poison: it has a quantity of zero.");
    shop.convert_and_send(EXCHANGE, "order.placed", &Order { quantity: 0, ..Order::new(5, "jalapeños") }).await?;
    let parked = shop.receive(orders::PLACED_DLQ).timeout(PATIENCE).await?.context("it was not dead-lettered")?;
    let reason = amqp_rabbit::DeadLetter::new(parked, orders::PLACED_DLQ).reason.unwrap_or_default();
    journal.note(format!("the dead-letter queue has it, and why: {reason}"));
    journal.expect(&["the dead-letter queue has it, and why: order 5 is for nothing"]).await?;

    app.shutdown().await?;
    println!("The service has shut down, and every order is accounted for.");
    Ok(())
}
