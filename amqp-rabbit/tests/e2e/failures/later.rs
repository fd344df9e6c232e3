//! Retry through the broker.

use amqp_rabbit::{prelude::*, test::*};

use crate::listening::support::*;

#[rabbit_test]
async fn with_a_limit_of_3_the_message_is_parked_after_its_third_attempt(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = loose_puppet();
    let listener = listener.declare_queue(QueueBuilder::durable(WORK).quorum());
    let app = start(&rabbit, listener.retry(RetryPolicy::none().then_later(2, 20 * MS))).await?;
    send(&rabbit, [1]).await;

    assert_eq!(puppet.fail(3).await, [(1, 1), (1, 2), (1, 3)]);
    let parked = take(&rabbit, PARKED).await;
    assert_eq!(parked.header("retry-count")?, Some(3));
    let names = sorted(parked.properties.headers.keys().filter(|name| !name.ends_with("-count")).collect());
    assert_eq!(names, ["x-exception-message", "x-original-exchange", "x-original-queue", "x-original-routingKey"]);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_retry_goes_to_its_own_queue_only_and_keeps_its_route(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let topology = Topology::new()
        .with(QueueBuilder::durable("audit"))
        .with(BindingBuilder::bind("audit").to("amq.topic").with("#"))
        .with(BindingBuilder::bind(WORK).to("amq.topic").with("#"));
    let app = start(&rabbit, listener.declare(topology).retry(quick(1).then_later(2, 20 * MS))).await?;
    let sent = json(1).with_message_id("m-1").with_header("CC", vec!["audit"]).with_header("tenant", 7);
    rabbit.template().send("amq.topic", "order.placed", sent).await?;

    puppet.fail(2).await;
    let Call { info, message, .. } = puppet.next().await;
    assert_eq!((&*info.exchange, &*info.routing_key, info.attempt), ("amq.topic", "order.placed", 3));
    assert_eq!((message.properties.message_id.as_deref(), message.header("tenant")?), (Some("m-1"), Some(7)));
    assert!(message.deaths().is_empty());
    assert_eq!(depth(&rabbit, "audit").await, 1);
    Ok(app.shutdown().await?)
}

#[rabbit_test]
async fn three_more_times_30_minutes_apart_holds_no_prefetch_slot(
    rabbit: Rabbit,
    broker: Broker,
) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.prefetch(1).retry(quick(2).then_later(3, HOUR / 2))).await?;
    send(&rabbit, [1]).await;

    assert_eq!(puppet.fail(2).await, [(1, 1), (1, 2)]);
    for attempt in 3..=5 {
        soon(app.idle()).await;
        broker.advance(HOUR / 2 - HOUR / 60).await;
        send(&rabbit, [2]).await;
        assert_eq!(puppet.pass(1).await, [2], "the retry is early");
        broker.advance(HOUR / 60).await;
        assert_eq!(puppet.fail(1).await, [(1, attempt)]);
    }
    assert_eq!(take(&rabbit, PARKED).await.header("retry-count")?, Some(5));
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_handler_can_name_the_wait_and_it_counts_as_an_attempt(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener).await?;
    send(&rabbit, [1]).await;

    let began = tokio::time::Instant::now();
    for (attempt, wait) in [(1, 40 * MS), (2, Duration::ZERO), (3, HOUR)] {
        let call = puppet.next().await;
        assert_eq!(call.info.attempt, attempt);
        call.fail(HandlerError::retry_after(wait, "rate limited"));
    }
    assert!(began.elapsed() >= 40 * MS);
    assert_eq!(reason(&take(&rabbit, PARKED).await), "rate limited");
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_wait_over_the_limit_parks_the_message(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener).await?;
    send(&rabbit, [1]).await;

    puppet.next().await.fail(HandlerError::retry_after(Duration::MAX, "some day"));
    assert_eq!(reason(&take(&rabbit, PARKED).await), "some day");
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_retry_finds_an_anonymous_queue(rabbit: Rabbit) -> anyhow::Result<()> {
    let (queue, (listener, mut puppet)) = (QueueBuilder::anonymous().build(), loose_puppet());
    let _app = start(&rabbit, listener.declare_queue(queue.clone()).retry(quick(1).then_later(1, 10 * MS))).await?;
    send_to(&rabbit, &queue.name, [1]).await;

    assert_eq!(puppet.fail(2).await, [(1, 1), (1, 2)]);
    Ok(())
}

#[rabbit_test]
async fn a_short_expiration_does_not_cut_the_wait(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.retry(quick(1).then_later(1, HOUR))).await?;
    rabbit.template().convert_and_send("", WORK, &1).expiration(HOUR / 60).await?;

    puppet.fail(1).await;
    soon(app.idle()).await;
    broker.advance(HOUR - HOUR / 60).await;
    assert_eq!(broker.queue(WORK).await.unwrap().counters.enqueued, 1);
    broker.advance(HOUR / 60).await;
    assert_eq!(puppet.pass(1).await, [1]);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn the_attempts_of_another_queue_do_not_count(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let _app = start(&rabbit, listener).await?;
    rabbit
        .template()
        .send("", WORK, json(1).with_header("x-original-queue", "other").with_header("retry-count", 9))
        .await?;

    assert_eq!(puppet.next().await.info.attempt, 1);
    Ok(())
}

#[rabbit_test]
async fn waits_grow_up_to_their_cap_and_end_with_their_total(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let policy = quick(1).then_later_for(200 * MS).later_backoff(20 * MS, 2.0, 70 * MS).later_jitter(0.0);
    let app = start(&rabbit, listener.retry(policy)).await?;
    send(&rabbit, [1]).await;

    let mut failed = tokio::time::Instant::now();
    for (attempt, wait) in [(1, 0), (2, 20), (3, 40), (4, 70), (5, 70)] {
        let call = puppet.next().await;
        assert_eq!(call.info.attempt, attempt);
        assert!(failed.elapsed() >= wait * MS);
        failed = tokio::time::Instant::now();
        call.fail("the database is down");
    }
    assert_eq!(take(&rabbit, PARKED).await.header("retry-count")?, Some(5));
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn six_hours_go_on_where_they_were_after_each_restart(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let policy = quick(1).then_later_for(6 * HOUR);
    rabbit.admin().declare(QueueBuilder::durable(WORK)).await?;
    send(&rabbit, [1]).await;

    for attempt in 1..=31 {
        let (listener, mut puppet) = puppet();
        let app = start(&rabbit, listener.retry(policy)).await?;
        assert_eq!(puppet.fail(1).await, [(1, attempt)]);
        soon(app.idle()).await;
        app.shutdown().await?;
        let Some(wait) = policy.later_wait(attempt) else { break };
        let nearly = *wait.start() - 5000 * MS;
        broker.advance(nearly).await;
        assert_eq!(depth(&rabbit, WORK).await, 0, "retry {attempt} is early");
        broker.advance(*wait.end() - nearly).await;
    }
    assert_eq!(take(&rabbit, PARKED).await.header("retry-count")?, Some(31));
    Ok(())
}

#[rabbit_test]
async fn messages_that_fail_together_come_back_apart(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let policy = quick(1).then_later_for(6 * HOUR).later_backoff(HOUR, 2.0, 2 * HOUR);
    let app = start(&rabbit, listener.retry(policy).breaker(CircuitBreaker::off())).await?;
    send(&rabbit, 0..40).await;
    puppet.fail(40).await;
    finish(&rabbit, app).await?;

    let mut back = Vec::new();
    for step in [HOUR - HOUR / 60, HOUR / 60 + HOUR / 10, HOUR / 10 + HOUR / 60] {
        broker.advance(step).await;
        back.push(depth(&rabbit, WORK).await);
    }
    assert!(matches!(back[..], [0, 1..40, 40]), "{back:?}");
    Ok(())
}
