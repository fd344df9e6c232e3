//! A listener's rate limit.

use amqp_rabbit::{prelude::*, test::*};
use tokio::time::Instant;

use super::support::*;

const MINUTE: Duration = Duration::from_mins(1);

/// Message 0 fails.
#[rabbit_listener(queues = WORK, rate_limit = "${rate:1/min}", retry = quick(3))]
async fn limited(Payload(number): Payload<u32>, State(to): State<Tell<u32>>) -> Result<(), BoxError> {
    to.tell(number);
    if number == 0 { Err("the database is down".into()) } else { Ok(()) }
}

fn one_a_minute() -> (Listener, Seen<u32>) {
    let (tell, seen) = probe::<u32>();
    (limited::listener().state(tell), seen)
}

/// What has run once the apps only wait for the clock. It then moves on by a minute.
async fn this_minute<T>(rabbit: &Rabbit, broker: &Broker, seen: &mut Seen<T>) -> Vec<T> {
    rabbit.idle().await;
    let calls = seen.so_far();
    broker.advance(MINUTE).await;
    calls
}

#[rabbit_test]
async fn all_queues_and_handlers_share_one_limit(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let listener = listener.declare_queue(QueueBuilder::durable("more")).concurrency(8).rate_limit("100/s");
    let app = start(&rabbit, listener).await?;
    let began = Instant::now();
    send(&rabbit, 0..20).await;
    send_to(&rabbit, "more", 20..42).await;

    assert_eq!(sorted(puppet.pass(42).await), Vec::from_iter(0..42));
    assert!(began.elapsed() >= 400 * MS);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn the_wait_costs_no_order_no_return_and_none_of_the_time_out(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable(WORK).quorum().delivery_limit(3)).await?;
    send(&rabbit, 0..6).await;
    let (tell, mut seen) = probe::<(u32, bool)>();
    let handler = async |Payload(number): Payload<u32>, info: DeliveryInfo, State(to): State<Tell<(u32, bool)>>| {
        to.tell((number, info.redelivered || info.attempt > 1));
    };
    let listener = Listener::new(handler).queues(WORK).state(tell).rate_limit(RateLimit::per_second(10));
    // With keys, the limit needs 10 s for the prefetch, so that a slow machine does not make a message overdue.
    let listener = listener.prefetch(100).ordered_by(|Payload(number): Payload<u32>| number);
    let app = start(&rabbit, listener.timeout(20 * MS).max_wait(60 * MS)).await?;

    assert_eq!(seen.take(6).await, Vec::from_iter((0..6).map(|number| (number, false))));
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn it_holds_little_and_a_pause_or_a_shutdown_does_not_wait(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable(WORK)).await?;
    send(&rabbit, 1..=100).await;
    let (listener, mut seen) = one_a_minute();
    let app = start(&rabbit, listener.concurrency(64).prefetch(100)).await?;

    assert_eq!(seen.next().await, 1);
    until_depth(&rabbit, WORK, 94).await;
    soon(handle(&app).pause()).await;
    until_depth(&rabbit, WORK, 99).await;
    handle(&app).resume().await?;
    until_depth(&rabbit, WORK, 94).await;
    soon(app.shutdown()).await?;
    until_depth(&rabbit, WORK, 99).await;
    assert_eq!(seen.so_far(), [0; 0]);
    Ok(())
}

#[rabbit_test]
async fn a_long_backlog_never_meets_the_consumer_time_out(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable(WORK).quorum().delivery_limit(3)).await?;
    send(&rabbit, 1..=100).await;
    let (listener, mut seen) = one_a_minute();
    rabbit.start(rabbit.app().listener(listener.concurrency(64))).await?;

    for number in 1..=40 {
        assert_eq!(this_minute(&rabbit, &broker, &mut seen).await, [number]);
    }
    let queue = broker.queue(WORK).await.unwrap();
    assert!(queue.unacked <= 5 && queue.counters.redelivered == 0, "{queue:?}");
    Ok(())
}

#[rabbit_test]
async fn the_prefetch_follows_the_limit_and_not_the_quick_handler(
    rabbit: Rabbit,
    broker: Broker,
) -> anyhow::Result<()> {
    let (listener, mut seen) = one_a_minute();
    let _app = app(&rabbit).listener(listener.rate_limit("100/s")).start().await?;
    send(&rabbit, 1..=500).await;

    seen.take(40).await;
    let consumers = broker.consumers().await;
    assert!(consumers.iter().all(|consumer| consumer.prefetch <= 21), "{consumers:?}");
    Ok(())
}

#[rabbit_test]
async fn slow_handlers_still_run_side_by_side(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.concurrency(4).rate_limit("1/min, burst 4")).await?;
    send(&rabbit, 0..4).await;

    drop(puppet.take(4).await);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_quiet_spell_saves_up_one_burst(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut seen) = one_a_minute();
    let config = rabbit.config().property("rate", "1/min, burst 3");
    rabbit.start(RabbitApp::new(config).topology(QueueBuilder::durable(WORK)).listener(listener)).await?;
    broker.advance(HOUR).await;
    send(&rabbit, 1..=10).await;

    assert_eq!(this_minute(&rabbit, &broker, &mut seen).await, [1, 2, 3]);
    assert_eq!(this_minute(&rabbit, &broker, &mut seen).await, [4]);
    Ok(())
}

#[rabbit_test]
async fn each_retry_counts(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut seen) = one_a_minute();
    rabbit.start(app(&rabbit).listener(listener)).await?;
    send(&rabbit, [0, 1]).await;

    for number in [0, 0, 0, 1] {
        assert_eq!(this_minute(&rabbit, &broker, &mut seen).await, [number]);
    }
    Ok(())
}

#[rabbit_test]
async fn each_message_of_a_batch_counts_and_a_batch_fits_a_period(
    rabbit: Rabbit,
    broker: Broker,
) -> anyhow::Result<()> {
    #[rabbit_listener(queues = WORK, rate_limit = RateLimit::per_minute(3), batch_wait = "5s")]
    async fn store(batch: Batch<Payload<u32>>, State(to): State<Tell<Vec<u32>>>) {
        to.tell(batch.iter().map(|number| number.0).collect());
    }

    let (tell, mut seen) = probe::<Vec<u32>>();
    rabbit.start(app(&rabbit).state(tell).listener(store::listener())).await?;
    send(&rabbit, 1..=9).await;

    rabbit.idle().await;
    broker.advance(MINUTE / 2).await;
    assert_eq!(this_minute(&rabbit, &broker, &mut seen).await, [[1, 2, 3]]);
    assert_eq!(this_minute(&rabbit, &broker, &mut seen).await, [[4, 5, 6]]);
    Ok(())
}

#[rabbit_test]
async fn a_listener_can_turn_the_apps_limit_off(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let config = rabbit.config().listener(ListenerSettings::default().rate_limit(RateLimit::per_minute(1)));
    let app = RabbitApp::new(config).listener(listener.rate_limit("off")).start().await?;
    send(&rabbit, 0..3).await;

    assert_eq!(puppet.pass(3).await, [0, 1, 2]);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_limit_that_cannot_work_fails_the_start(rabbit: Rabbit) {
    let error = start_error(app(&rabbit).listener(one_a_minute().0.rate_limit("100"))).await;
    assert_holds(error, "rate-limit: expected a rate such as `100/s`");
    let error = start_error(app(&rabbit).listener(one_a_minute().0.queues("more").rate_limit("1/4min"))).await;
    assert_holds(error, "for each of its 2 queues");
}
