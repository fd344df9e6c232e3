//! The order service's tests: a model for your own. See `docs/testing.md`.

use amqp_rabbit::{prelude::*, test::*};
use anyhow::Result;
use examples::orders::{self, EXCHANGE, NOTICES, Notice, Order, OrderBook, PAID, PLACED, Payment, Status};

const MINUTE: Duration = Duration::from_secs(60);

/// Starts the service, and gives the test a view of its database.
async fn start(rabbit: &Rabbit) -> Result<OrderBook> {
    let book = OrderBook::default();
    rabbit.start(orders::app(rabbit.config()).state(book.clone())).await?;
    Ok(book)
}

async fn place(rabbit: &Rabbit, order: Order) -> Result<()> {
    rabbit.template().convert_and_send(EXCHANGE, "order.placed", &order).await?;
    assert_eq!(rabbit.expect::<Notice>(NOTICES).await, Notice { order: order.id, status: Status::Accepted });
    // The handler goes on to set the order's timer, and that must be running before the clock moves.
    rabbit.idle().await;
    Ok(())
}

async fn pay(rabbit: &Rabbit, order: u64) -> Result<()> {
    Ok(rabbit.template().convert_and_send(EXCHANGE, "order.paid", &Payment { order }).await?)
}

// These take only `Rabbit`, so they run on RabbitMQ too when `AMQP_TEST_URL` is set.

#[rabbit_test]
async fn a_paid_order_is_confirmed(rabbit: Rabbit) -> Result<()> {
    let book = start(&rabbit).await?;
    place(&rabbit, Order::new(1, "teapot")).await?;
    pay(&rabbit, 1).await?;

    assert_eq!(rabbit.expect::<Notice>(NOTICES).await, Notice { order: 1, status: Status::Paid });
    assert_eq!(book.status(1), Some(Status::Paid));
    Ok(())
}

#[rabbit_test]
async fn a_notice_has_its_status_in_its_routing_key(rabbit: Rabbit) -> Result<()> {
    start(&rabbit).await?;
    let accepted = rabbit.subscribe(EXCHANGE, "notice.accepted").await;
    place(&rabbit, Order::new(1, "teapot")).await?;
    pay(&rabbit, 1).await?;

    assert_eq!(accepted.expect::<Notice>().await, Notice { order: 1, status: Status::Accepted });
    accepted.expect_nothing().await;
    Ok(())
}

#[rabbit_test]
async fn an_order_for_nothing_is_dead_lettered(rabbit: Rabbit) -> Result<()> {
    let book = start(&rabbit).await?;
    let order = Order { quantity: 0, ..Order::new(1, "teapot") };
    rabbit.template().convert_and_send(EXCHANGE, "order.placed", &order).await?;

    assert_eq!(rabbit.expect_dead_letter(PLACED).await.reason.as_deref(), Some("order 1 is for nothing"));
    rabbit.expect_nothing(NOTICES).await;
    assert_eq!(book.status(1), None);
    Ok(())
}

// These take `Broker` for its clock and its faults, so they always run on the bundled broker.

#[rabbit_test]
async fn an_unpaid_order_is_cancelled_after_fifteen_minutes(rabbit: Rabbit, broker: Broker) -> Result<()> {
    start(&rabbit).await?;
    place(&rabbit, Order::new(1, "teapot")).await?;

    broker.advance(14 * MINUTE).await;
    rabbit.expect_nothing(NOTICES).await;

    broker.advance(MINUTE).await;
    assert_eq!(rabbit.expect::<Notice>(NOTICES).await, Notice { order: 1, status: Status::Cancelled });
    Ok(())
}

#[rabbit_test]
async fn a_flash_sale_runs_out_before_an_earlier_order(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let book = start(&rabbit).await?;
    place(&rabbit, Order::new(1, "teapot")).await?;
    place(&rabbit, Order { flash_sale: true, ..Order::new(2, "kettle") }).await?;

    broker.advance(2 * MINUTE).await;
    rabbit.idle().await;
    assert_eq!([book.status(1), book.status(2)], [Some(Status::Accepted), Some(Status::Cancelled)]);
    Ok(())
}

#[rabbit_test]
async fn a_late_payment_is_set_aside_for_a_refund(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let book = start(&rabbit).await?;
    place(&rabbit, Order::new(1, "teapot")).await?;
    broker.advance(15 * MINUTE).await;
    rabbit.idle().await;
    pay(&rabbit, 1).await?;

    assert_eq!(rabbit.expect_dead_letter(PAID).await.reason.as_deref(), Some("rejected"));
    assert_eq!(book.status(1), Some(Status::Cancelled));
    Ok(())
}

#[rabbit_test]
async fn the_time_to_pay_survives_a_broker_restart(rabbit: Rabbit, broker: Broker) -> Result<()> {
    start(&rabbit).await?;
    place(&rabbit, Order::new(1, "teapot")).await?;

    broker.restart(Keep::Durable).await;
    broker.advance(15 * MINUTE).await;
    assert_eq!(rabbit.expect::<Notice>(NOTICES).await, Notice { order: 1, status: Status::Cancelled });
    Ok(())
}
