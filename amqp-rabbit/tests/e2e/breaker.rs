//! The circuit breaker.

use amqp_rabbit::{ListenerState, prelude::*, test::*};
use tokio::time::Instant;

use crate::{listening::support::*, manual_ack::manual};

fn opened(event: &Event) -> bool {
    matches!(event, Event::BreakerOpened { .. })
}

fn closed(event: &Event) -> bool {
    matches!(event, Event::BreakerClosed { .. })
}

#[rabbit_test]
async fn by_default_an_outage_parks_ten_messages_and_the_listener_recovers(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.retry(quick(3))).await?;
    let mut events = app.events();
    send(&rabbit, 0..300).await;

    puppet.fail(29).await;
    let began = Instant::now();
    puppet.fail(1).await;
    until_event(&mut events, opened).await;
    let trial = puppet.next().await;
    assert!(began.elapsed() >= 1000 * MS);
    assert_eq!((handle(&app).health().state, app.health().ready), (ListenerState::Throttled, true));
    assert_holds(handle(&app).health().reason.unwrap(), "circuit breaker");
    drop(trial);

    until_event(&mut events, closed).await;
    assert_eq!(puppet.pass(289).await, Vec::from_iter(11..300));
    assert!(app.health().ready);
    assert_eq!(rabbit.admin().purge_queue(PARKED).await?, 10);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn trials_run_alone_with_growing_pauses_and_a_success_restores_the_concurrency(
    rabbit: Rabbit,
) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let breaker = CircuitBreaker::after(1).pauses(20 * MS, 80 * MS);
    let app = start(&rabbit, listener.concurrency(4).retry(quick(1)).breaker(breaker)).await?;
    let mut events = app.events();
    send(&rabbit, [0]).await;
    let mut failed = Instant::now();
    puppet.fail(1).await;
    until_event(&mut events, opened).await;
    send(&rabbit, 1..=9).await;

    for pause in [20, 40, 80, 80] {
        let trial = puppet.next().await;
        assert!(failed.elapsed() >= pause * MS);
        depth(&rabbit, WORK).await;
        assert!(puppet.so_far().is_empty());
        failed = Instant::now();
        trial.fail("still down");
    }
    puppet.pass(1).await;
    assert_eq!(puppet.take(4).await.len(), 4);
    Ok(app.shutdown().await?)
}

#[rabbit_test]
async fn only_messages_that_use_up_their_attempts_in_a_row_count(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let _app = start(&rabbit, listener.retry(quick(1)).breaker(CircuitBreaker::after(2).pauses(HOUR, HOUR))).await?;
    send(&rabbit, 0..9).await;

    for _ in 0..2 {
        puppet.fail(1).await;
        puppet.next().await.fail(HandlerError::fatal("the message's own fault"));
        puppet.next().await.fail(HandlerError::undecodable("so is this"));
        puppet.pass(1).await;
    }
    assert_eq!(puppet.pass(1).await, [8]);
    Ok(())
}

#[rabbit_test]
async fn it_can_be_turned_off(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let _app = start(&rabbit, listener.retry(quick(1)).breaker(CircuitBreaker::off().pauses(HOUR, HOUR))).await?;
    send(&rabbit, 0..20).await;

    puppet.fail(20).await;
    until_depth(&rabbit, PARKED, 20).await;
    Ok(())
}

#[rabbit_test]
async fn a_shutdown_does_not_wait_for_the_next_trial(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.retry(quick(1)).breaker(CircuitBreaker::after(1).pauses(HOUR, HOUR))).await?;
    send(&rabbit, 0..5).await;

    puppet.fail(1).await;
    until_state(&app, ListenerState::Throttled).await;
    soon(app.shutdown()).await?;
    until_depth(&rabbit, WORK, 4).await;
    Ok(())
}

/// Where an unready service gets no traffic, no trial message might ever come.
#[rabbit_test]
async fn a_listener_that_only_lacks_a_trial_message_is_ready(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.retry(quick(1)).breaker(CircuitBreaker::after(1).pauses(MS, MS))).await?;
    let mut events = app.events();
    send(&rabbit, [1]).await;

    puppet.fail(1).await;
    until_event(&mut events, opened).await;
    until(async || app.health().ready).await;
    Ok(())
}

#[rabbit_test]
async fn a_token_in_another_task_counts_when_it_is_settled(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut tokens) = manual();
    let listener = listener.prefetch(1).retry(quick(1)).breaker(CircuitBreaker::after(3).pauses(MS, MS));
    let app = app(&rabbit).listener(listener).start().await?;
    let mut events = app.events();
    send(&rabbit, 1..=4).await;

    for _ in 0..3 {
        let token = tokens.next().await;
        depth(&rabbit, WORK).await;
        drop(token);
    }
    until_event(&mut events, opened).await;
    tokens.next().await.2.ack().await?;
    until_event(&mut events, closed).await;
    Ok(())
}

#[rabbit_test]
async fn retries_through_the_broker_open_it_too(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.retry(quick(1).then_later(3, HOUR))).await?;
    let mut events = app.events();
    send(&rabbit, 0..10).await;

    puppet.fail(10).await;
    until_event(&mut events, opened).await;
    assert!(app.health().ready);
    Ok(())
}
