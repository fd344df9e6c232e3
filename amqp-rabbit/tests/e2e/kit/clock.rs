//! What an advance moves in the listeners, and what it leaves on real time.

use amqp_rabbit::{ListenerState, batch, prelude::*, test::*};

use super::{assert_says, failure_of};
use crate::{listening::support::*, manual_ack::manual};

const MINUTE: Duration = Duration::from_secs(60);

/// The number and the attempt of each call.
type Attempts = Seen<(u32, u32)>;

/// A listener that fails every number below 100.
fn failing() -> (Listener, Attempts) {
    let (tell, attempts) = probe::<(u32, u32)>();
    let handler = async |Payload(number): Payload<u32>, info: DeliveryInfo, State(to): State<Tell<(u32, u32)>>| {
        to.tell((number, info.attempt));
        if number < 100 { Err("the database is down") } else { Ok(()) }
    };
    (Listener::new(handler).queues(WORK).state(tell), attempts)
}

fn ten_minutes_apart(attempts: u32) -> RetryPolicy {
    RetryPolicy::attempts(attempts).backoff(10 * MINUTE, 1.0, 10 * MINUTE)
}

/// The documented pattern.
async fn pass_time(rabbit: &Rabbit, broker: &BrokerHandle, time: Duration) {
    rabbit.idle().await;
    broker.advance(time).await;
    rabbit.idle().await;
}

#[rabbit_test]
async fn advances_add_up_to_a_retry_s_pause(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut attempts) = failing();
    // Its configuration is not the test's.
    let app = RabbitApp::new(RabbitConfig::default()).topology(QueueBuilder::durable(WORK));
    rabbit.start(app.listener(listener.retry(ten_minutes_apart(2)))).await?;
    send(&rabbit, [1]).await;

    pass_time(&rabbit, &broker, 9 * MINUTE).await;
    assert_eq!(attempts.so_far(), [(1, 1)]);
    pass_time(&rabbit, &broker, MINUTE).await;
    assert_eq!(attempts.so_far(), [(1, 2)]);
    assert_eq!(depth(&rabbit, PARKED).await, 1);
    Ok(())
}

#[rabbit_test]
async fn any_handle_moves_an_adopted_app_by_one_pause(rabbit: Rabbit, broker: BrokerHandle) -> anyhow::Result<()> {
    let (listener, mut attempts) = failing();
    let app = rabbit.adopt(app(&rabbit).start().await?);
    app.add_listener(listener.retry(ten_minutes_apart(3))).await?;
    send(&rabbit, [1]).await;

    pass_time(&rabbit, &broker.vhost("other"), 25 * MINUTE).await;
    assert_eq!(attempts.so_far(), [(1, 1), (1, 2)]);
    Ok(())
}

#[rabbit_test(multi_thread, broker = Broker::builder().consumer_timeout(24 * HOUR))]
async fn the_documented_pattern_never_misses_a_pause(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut attempts) = failing();
    rabbit.start(app(&rabbit).listener(listener.concurrency(3).retry(ten_minutes_apart(50)))).await?;
    send(&rabbit, 1..=3).await;

    for attempt in 1..=50 {
        rabbit.idle().await;
        assert_eq!(sorted(attempts.so_far()), [(1, attempt), (2, attempt), (3, attempt)]);
        broker.advance(10 * MINUTE).await;
    }
    Ok(())
}

#[rabbit_test]
async fn real_time_ends_what_an_advance_left(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut attempts) = failing();
    rabbit.start(app(&rabbit).listener(listener.retry(ten_minutes_apart(2)))).await?;
    send(&rabbit, [1]).await;

    pass_time(&rabbit, &broker, 10 * MINUTE - 200 * MS).await;
    assert_eq!(attempts.take(2).await, [(1, 1), (1, 2)]);
    Ok(())
}

#[rabbit_test]
async fn idle_waits_out_short_pauses_beside_a_long_one(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut attempts) = failing();
    let retry = RetryPolicy::attempts(3).backoff(100 * MS, 1e6, 10 * MINUTE);
    rabbit.start(app(&rabbit).listener(listener.concurrency(2).retry(retry))).await?;

    for number in 1..=2 {
        send(&rabbit, [number]).await;
        rabbit.idle().await;
        assert_eq!(attempts.so_far(), [(number, 1), (number, 2)]);
    }
    pass_time(&rabbit, &broker, 10 * MINUTE).await;
    assert_eq!(depth(&rabbit, PARKED).await, 2);
    Ok(())
}

#[test]
fn idle_waits_for_a_long_pause_in_a_test_that_cannot_advance() {
    let test = async |rabbit: Rabbit| {
        let (listener, _attempts) = failing();
        rabbit.start(app(&rabbit).listener(listener.retry(ten_minutes_apart(2)))).await.unwrap();
        send(&rabbit, [1]).await;
        rabbit.within(300 * MS).idle().await;
    };
    assert_says(&failure_of(|| RabbitTest::new().run(test)), &["gave up after"]);
}

#[rabbit_test]
async fn idle_leaves_out_what_is_held_up_behind_a_long_pause(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut attempts) = failing();
    let listener = listener.concurrency(2).prefetch(2).ordered_by(|_: DeliveryInfo| "one key");
    rabbit.start(app(&rabbit).listener(listener.retry(ten_minutes_apart(2)))).await?;
    rabbit.template().send("", WORK, batch::pack(vec![json(1), json(100)])?).await?;
    send(&rabbit, 101..110).await;

    rabbit.idle().await;
    assert_eq!(attempts.so_far(), [(1, 1)]);
    assert_eq!(depth(&rabbit, WORK).await, 6);
    pass_time(&rabbit, &broker, 10 * MINUTE).await;
    assert_eq!(attempts.so_far().len(), 11);
    Ok(())
}

async fn is_busy(rabbit: &Rabbit) -> bool {
    tokio::time::timeout(100 * MS, rabbit.idle()).await.is_err()
}

#[rabbit_test]
async fn idle_waits_for_a_handler_that_runs_beside_a_long_pause(rabbit: Rabbit, _: Broker) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = rabbit.start(rabbit.app().listener(listener.concurrency(2).retry(ten_minutes_apart(2)))).await?;
    send(&rabbit, 1..=2).await;
    puppet.fail(1).await;
    let running = puppet.next().await;

    assert!(is_busy(&rabbit).await);
    handle(&app).pause().await;
    assert!(is_busy(&rabbit).await);
    drop(running);
    rabbit.idle().await;
    Ok(())
}

#[rabbit_test]
async fn idle_waits_for_an_acknowledgment_but_not_for_its_retry(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut tokens) = manual();
    rabbit.start(app(&rabbit).listener(listener.retry(ten_minutes_apart(2)))).await?;
    send(&rabbit, 1..=2).await;
    let dropped = tokens.next().await;
    let (_, _, held) = tokens.next().await;
    drop(dropped);

    assert!(is_busy(&rabbit).await);
    held.ack().await?;
    rabbit.idle().await;
    broker.advance(10 * MINUTE).await;
    let (number, info, again) = tokens.next().await;
    assert_eq!((number, info.attempt), (1, 2));
    Ok(again.ack().await?)
}

#[rabbit_test]
async fn an_advance_ends_the_breaker_s_pauses(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut attempts) = failing();
    let breaker = CircuitBreaker::after(1).pauses(5 * MINUTE, HOUR);
    let app = rabbit.start(app(&rabbit).listener(listener.retry(RetryPolicy::none()).breaker(breaker))).await?;
    send(&rabbit, [1, 2, 100, 101]).await;

    pass_time(&rabbit, &broker, 4 * MINUTE).await;
    assert_eq!(attempts.so_far(), [(1, 1)]);
    pass_time(&rabbit, &broker, MINUTE).await;
    assert_eq!(attempts.so_far(), [(2, 1)]);

    pass_time(&rabbit, &broker, 9 * MINUTE).await;
    assert_eq!(attempts.so_far(), []);
    assert_eq!(handle(&app).health().state, ListenerState::Throttled);
    pass_time(&rabbit, &broker, MINUTE).await;
    assert_eq!(attempts.so_far(), [(100, 1), (101, 1)]);
    assert_eq!(handle(&app).health().state, ListenerState::Consuming);
    Ok(())
}

#[rabbit_test]
async fn an_advance_ends_a_batch_s_wait(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (tell, mut sizes) = probe::<usize>();
    let handler = async |batch: Batch<Payload<u32>>, State(to): State<Tell<usize>>| to.tell(batch.len());
    rabbit.start(app(&rabbit).listener(Listener::new(handler).queues(WORK).state(tell).batch_wait(5 * MINUTE))).await?;
    broker.advance(HOUR).await;
    send(&rabbit, 1..=3).await;

    pass_time(&rabbit, &broker, 4 * MINUTE).await;
    assert!(sizes.so_far().is_empty());
    pass_time(&rabbit, &broker, MINUTE).await;
    assert_eq!(sizes.so_far(), [3]);
    Ok(())
}

#[rabbit_test(broker = Broker::builder().consumer_timeout(2 * HOUR))]
async fn advances_add_up_to_a_handler_s_time_out(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    rabbit.start(rabbit.app().listener(listener.timeout(HOUR).retry(RetryPolicy::none()))).await?;
    send(&rabbit, 1..=2).await;

    let stuck = puppet.next().await;
    broker.advance(59 * MINUTE).await;
    assert!(is_busy(&rabbit).await);
    assert_eq!(depth(&rabbit, PARKED).await, 0);
    broker.advance(MINUTE).await;
    stuck.cancelled().await;
    assert_holds(reason(&take(&rabbit, PARKED).await), "timed out after 3600s");
    assert_eq!(puppet.pass(1).await, [2]);
    Ok(())
}

/// The handler's first poll lasts until the advance is over.
#[rabbit_test(multi_thread, broker = Broker::builder().consumer_timeout(2 * HOUR))]
async fn the_default_time_out_counts_from_the_handler_s_first_line(
    rabbit: Rabbit,
    broker: Broker,
) -> anyhow::Result<()> {
    let handler = async |State(broker): State<BrokerHandle>| {
        tokio::task::block_in_place(|| futures::executor::block_on(broker.advance(HOUR)));
        std::future::pending::<()>().await;
    };
    let listener = Listener::new(handler).queues(WORK).state(broker.handle()).retry(RetryPolicy::none());
    rabbit.start(app(&rabbit).listener(listener)).await?;
    send(&rabbit, [1]).await;

    assert_holds(reason(&take(&rabbit, PARKED).await), "timed out after 3600s");
    Ok(())
}

#[rabbit_test(multi_thread)]
async fn a_delivery_made_during_an_advance_has_its_whole_time(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    rabbit.start(rabbit.app().listener(listener.retry(RetryPolicy::none()))).await?;
    rabbit.template().convert_and_send("", WORK, &1).delay(MINUTE).await?;

    broker.advance(HOUR).await;
    let call = puppet.next().await;
    broker.advance(4 * MINUTE).await;
    assert!(is_busy(&rabbit).await);
    call.fail("its own error");
    assert_holds(reason(&take(&rabbit, PARKED).await), "its own error");
    Ok(())
}

#[rabbit_test]
async fn middleware_can_still_act_on_a_time_out(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    struct Alert;

    #[async_trait]
    impl Middleware for Alert {
        async fn handle(&self, delivery: Delivery<'_>, next: Next<'_>) -> HandlerResult {
            let error = next.run().await.expect_err("the handler is stuck");
            tokio::time::sleep(20 * MS).await;
            delivery.template().convert_and_send("", "alerts", &error.to_string()).await?;
            Err(error)
        }
    }

    let (listener, mut puppet) = puppet();
    let listener = listener.timeout(5 * MINUTE).middleware(Alert).retry(RetryPolicy::none());
    rabbit.start(rabbit.app().topology(QueueBuilder::durable("alerts")).listener(listener)).await?;
    send(&rabbit, [1]).await;

    let _stuck = puppet.next().await;
    broker.advance(15 * MINUTE).await;
    assert_holds(rabbit.expect::<String>("alerts").await, "timed out");
    Ok(())
}

#[rabbit_test]
async fn connections_and_sends_stay_on_real_time(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let app = rabbit.start(app(&rabbit)).await?;
    let connections = async || Vec::from_iter(broker.connections().await.iter().map(|connection| connection.id));
    let before = connections().await;
    broker.set_confirm_mode(ConfirmMode::Withhold).await;
    let pending = app.template().convert_and_send("", WORK, &1).enqueue().await;
    soon(broker.wait_for_queue(WORK, |queue| queue.ready == 1)).await?;

    broker.advance(Duration::MAX).await;
    assert!(app.admin().queue_info(WORK).await?.is_some());
    broker.set_confirm_mode(ConfirmMode::Normal).await;
    pending.await?;
    assert_eq!(connections().await, before);
    Ok(())
}
