//! An order service. It accepts orders, confirms those that are paid, and cancels those that are not paid in time.
//!
//! | Send to [`EXCHANGE`] | With the key | And [`NOTICES`] gets |
//! |---|---|---|
//! | [`Order`] | `order.placed` | A [`Notice`] of [`Status::Accepted`], and of [`Status::Cancelled`] if no payment follows |
//! | [`Payment`] | `order.paid` | A [`Notice`] of [`Status::Paid`] |

mod model;

use amqp_rabbit::prelude::*;
use anyhow::{Context, Result};
pub use model::{Notice, Order, OrderBook, Payment, PaymentTerms, Status};

/// The topic exchange that every message goes through.
pub const EXCHANGE: &str = "example.orders";
/// The queue of new orders.
pub const PLACED: &str = "example.orders.placed";
/// The queue of the orders that could not be accepted.
pub const PLACED_DLQ: &str = "example.orders.placed.dlq";
/// The queue of payments.
pub const PAID: &str = "example.orders.paid";
/// The queue of the payments that came too late, and have to be refunded.
pub const PAID_DLQ: &str = "example.orders.paid.dlq";
/// The queue of the orders whose time to pay is over.
pub const DUE: &str = "example.orders.due";
/// The queue of what customers are to be told. Another service reads it.
pub const NOTICES: &str = "example.orders.notices";

/// The service, ready to start. A later `.state(..)` replaces its [`OrderBook`] or its [`PaymentTerms`].
pub fn app(config: RabbitConfig) -> RabbitApp {
    RabbitApp::new(config).topology(topology()).state(OrderBook::default()).state(PaymentTerms::default()).listeners([
        on_placed::listener(),
        on_paid::listener(),
        on_due::listener(),
    ])
}

/// The service's exchange, queues and bindings.
pub fn topology() -> Topology {
    let bind = |queue: &str, key: &str| BindingBuilder::bind(queue).to(EXCHANGE).with(key);
    Topology::new()
        .with(ExchangeBuilder::topic(EXCHANGE))
        .with([PLACED, PAID].map(|queue| QueueBuilder::durable(queue).with_dead_letter_queue()))
        .with([DUE, NOTICES].map(QueueBuilder::durable))
        .with([bind(PLACED, "order.placed"), bind(PAID, "order.paid"), bind(DUE, "order.due")])
        .with(bind(NOTICES, "notice.*"))
}

/// Accepts an order, and has the broker bring it up again when the time to pay is over.
#[rabbit_listener(queues = PLACED, concurrency = 8)]
pub async fn on_placed(
    Payload(order): Payload<Order>,
    State(book): State<OrderBook>,
    State(terms): State<PaymentTerms>,
    template: RabbitTemplate,
) -> Result<(), HandlerError> {
    if order.quantity == 0 {
        // Any other error is retried first. This one would only fail again.
        return Err(HandlerError::fatal(format!("order {} is for nothing", order.id)));
    }
    book.open(order.id);
    notify(&template, order.id, Status::Accepted).await?;
    template.convert_and_send(EXCHANGE, "order.due", &order.id).delay(terms.time_to_pay(&order)).await?;
    Ok(())
}

/// Confirms an order, or rejects a payment that comes too late.
///
/// A payment can overtake its order, so an unknown order is an error that is retried, at last through the broker.
#[rabbit_listener(queues = PAID, concurrency = 4, retry = RetryPolicy::attempts(3).then_later(3, Duration::from_secs(60)))]
pub async fn on_paid(
    Payload(payment): Payload<Payment>,
    State(book): State<OrderBook>,
    template: RabbitTemplate,
    ack: Acknowledgment,
) -> Result<()> {
    if book.close(payment.order, Status::Paid).context("the payment is for an unknown order")? == Status::Paid {
        notify(&template, payment.order, Status::Paid).await?;
        ack.ack().await?;
    } else {
        ack.reject().await?;
    }
    Ok(())
}

/// Cancels an order that is still unpaid.
#[rabbit_listener(queues = DUE)]
pub async fn on_due(Payload(id): Payload<u64>, State(book): State<OrderBook>, template: RabbitTemplate) -> Result<()> {
    if book.close(id, Status::Cancelled) == Some(Status::Cancelled) {
        notify(&template, id, Status::Cancelled).await?;
    }
    Ok(())
}

async fn notify(template: &RabbitTemplate, order: u64, status: Status) -> Result<(), SendError> {
    template.convert_and_send(EXCHANGE, format!("notice.{status}"), &Notice { order, status }).await
}
