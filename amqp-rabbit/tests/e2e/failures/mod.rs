//! What a handler's failure leads to.

mod busy;
mod later;
mod recoverers;

use amqp_rabbit::{prelude::*, test::*};
use anyhow::Context;
use tokio::time::Instant;

use crate::listening::support::*;

#[rabbit_test]
async fn by_default_three_attempts_100_and_400_ms_apart_then_parked(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener).await?;
    send(&rabbit, [1, 2]).await;

    let mut failed = Instant::now();
    for (attempt, pause) in [(1, 0), (2, 100), (3, 400)] {
        let call = puppet.next().await;
        assert_eq!((call.number, call.info.attempt), (1, attempt));
        assert!(failed.elapsed() >= pause * MS);
        failed = Instant::now();
        call.fail("the database is down");
    }
    assert_eq!(puppet.pass(1).await, [2]);
    assert_eq!(take(&rabbit, PARKED).await.body, "1");
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_listeners_policy_stands_before_the_apps(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = app(&rabbit).retry(RetryPolicy::none()).listener(listener.retry(quick(5))).start().await?;
    send(&rabbit, [1]).await;

    puppet.fail(4).await;
    assert_eq!(puppet.next().await.info.attempt, 5);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn fatal_parks_at_once_requeue_puts_back_and_discard_drops(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener).await?;
    send(&rabbit, 1..=3).await;

    puppet.next().await.fail(HandlerError::fatal("no such product"));
    puppet.next().await.fail(HandlerError::discard());
    puppet.next().await.fail(HandlerError::requeue());
    let again = puppet.next().await;
    assert_eq!((again.number, again.info.redelivered, again.info.attempt), (3, true, 1));
    drop(again);
    let parked = take(&rabbit, PARKED).await;
    assert_eq!((&*reason(&parked), parked.header("retry-count")?), ("no such product", Some(1)));
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_panic_on_message_4_of_10_is_one_failure(rabbit: Rabbit) -> anyhow::Result<()> {
    #[rabbit_listener(queues = WORK, concurrency = 3)]
    async fn fragile(Payload(n): Payload<u32>, State(to): State<Tell<u32>>, State(trio): State<Trio>) {
        assert!(n != 4, "four is unlucky");
        trio.wait().await;
        to.tell(n);
    }
    // Handlers finish only in threes, so all three slots must have survived.
    type Trio = std::sync::Arc<tokio::sync::Barrier>;

    let (tell, mut seen) = probe::<u32>();
    let app = app(&rabbit).state(tell).state(Trio::new(tokio::sync::Barrier::new(3))).retry(quick(3));
    let app = app.listener(fragile::listener()).start().await?;
    send(&rabbit, 1..=10).await;

    assert_eq!(sorted(seen.take(9).await), [1, 2, 3, 5, 6, 7, 8, 9, 10]);
    assert_eq!(reason(&take(&rabbit, PARKED).await), "panicked: four is unlucky");
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn the_causes_of_an_error_are_parked_with_it(rabbit: Rabbit) -> anyhow::Result<()> {
    #[rabbit_listener(queues = WORK)]
    async fn store() -> anyhow::Result<()> {
        Err(std::io::Error::other("disk full")).context("cannot store the order")
    }

    let app = app(&rabbit).retry(RetryPolicy::none()).listener(store::listener()).start().await?;
    send(&rabbit, [1]).await;

    let parked = take(&rabbit, PARKED).await;
    assert_eq!(reason(&parked), "cannot store the order");
    assert_eq!(text(&parked, "x-exception-stacktrace"), "cannot store the order\nCaused by: disk full");
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_handler_that_takes_too_long_is_cancelled_and_retried(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.timeout("30ms").retry(quick(2))).await?;
    send(&rabbit, [1]).await;

    puppet.next().await.cancelled().await;
    puppet.next().await.cancelled().await;
    assert_eq!(reason(&take(&rabbit, PARKED).await), "the handler timed out after 30ms");
    finish(&rabbit, app).await
}

async fn requeueing_reaches_the_delivery_limit(config: RabbitConfig) -> anyhow::Result<()> {
    let (listener, mut puppet) = loose_puppet();
    let topology = QueueBuilder::durable(WORK).quorum().delivery_limit(4).with_dead_letter_queue();
    let app = RabbitApp::new(config).topology(topology).listener(listener.queues(WORK)).start().await?;
    app.template().convert_and_send("", WORK, &1).await?;

    for _ in 0..5 {
        puppet.next().await.fail(HandlerError::requeue());
    }
    let dead = soon(app.template().receive(PARKED).timeout(HOUR)).await?.unwrap();
    assert_eq!(dead.deaths()[0].reason, "rejected");
    assert!(puppet.so_far().is_empty());
    Ok(())
}

#[rabbit_test]
async fn a_handler_that_always_requeues_reaches_a_limit_that_the_app_declared(rabbit: Rabbit) -> anyhow::Result<()> {
    requeueing_reaches_the_delivery_limit(rabbit.config()).await
}

#[tokio::test]
async fn also_by_the_rules_of_4_3() -> anyhow::Result<()> {
    let broker = Broker::builder().profile(Profile::RabbitMq43).start().await?;
    requeueing_reaches_the_delivery_limit(RabbitConfig::from_url(broker.url())?).await
}
