//! Jobs and pauses that last as long as the broker's consumer time-out.

use amqp_rabbit::{prelude::*, test::*};

use crate::listening::support::*;

/// Waits for the time-out to end the subscription, and gives the reason.
async fn time_out(app: &AppHandle, broker: &Broker) -> String {
    let mut events = app.events();
    broker.advance(HOUR * 3 / 5).await;
    match until_event(&mut events, |event| matches!(event, Event::Interrupted { .. })).await {
        Event::Interrupted { reason, .. } => reason,
        other => panic!("{other:?}"),
    }
}

#[rabbit_test]
async fn a_job_of_ten_minutes_finishes(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener).await?;
    send(&rabbit, [1]).await;
    let call = puppet.next().await;
    broker.advance(HOUR / 6).await;
    call.fail(HandlerError::discard());
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn one_that_outlasts_the_consumer_time_out_runs_once(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener).await?;
    send(&rabbit, [1, 2]).await;
    let call = puppet.next().await;

    assert_holds(time_out(&app, &broker).await, "consumer_timeout");
    drop(call);
    assert_eq!(puppet.pass(1).await, [2]);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn one_that_keeps_outlasting_it_and_failing_is_parked(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener).await?;
    send(&rabbit, [1]).await;
    for _ in 0..2 {
        let call = puppet.next().await;
        time_out(&app, &broker).await;
        call.fail("the database is down");
    }
    assert_holds(reason(&take(&rabbit, PARKED).await), "consumer_timeout");
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_long_pause_loses_nothing_of_an_auto_delete_queue(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut puppet) = loose_puppet();
    let app = start(&rabbit, listener.declare_queue(QueueBuilder::durable(WORK).auto_delete()).prefetch(3)).await?;
    handle(&app).pause().await;
    send(&rabbit, 0..5).await;

    until(async || broker.channels().await.iter().all(|channel| channel.unacked == 0)).await;
    broker.advance(10 * HOUR).await;
    handle(&app).resume().await?;
    assert_eq!(puppet.pass(5).await, Vec::from_iter(0..5));
    soon(broker.wait_for_queue(WORK, |queue| queue.unacked == 0)).await?;
    Ok(())
}
