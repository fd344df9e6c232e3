//! Changes of the prefetch, and stops, keep the order.

use super::*;

#[rabbit_test]
async fn a_window_that_grows_and_is_then_handed_back_keeps_the_order(rabbit: Rabbit) -> anyhow::Result<()> {
    declare_elsewhere(&rabbit).await;
    send(&rabbit, 0..300).await;
    let (calls, mut seen) = probe::<(u32, bool)>();
    let handler = move |Payload(number): Payload<u32>, info: DeliveryInfo| {
        calls.tell((number, info.redelivered));
        async move {
            if number == 100 {
                tokio::time::sleep(500 * MS).await;
            }
        }
    };
    let app = start(&rabbit, Listener::new(handler).queues(WORK).max_wait(100 * MS)).await?;

    let (numbers, redelivered): (Vec<_>, Vec<_>) = seen.take(300).await.into_iter().unzip();
    assert_eq!(numbers, Vec::from_iter(0..300));
    assert!(redelivered.contains(&true), "nothing was handed back");
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_message_that_a_shutdown_interrupts_comes_back_first(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.admin().declare(strict_queue()).await?;
    send(&rabbit, 0..30).await;
    let mut config = rabbit.config();
    config.listener.shutdown_timeout = Some(50 * MS);
    let (listener, mut puppet) = loose_puppet();
    let app = RabbitApp::new(config).listener(listener.declare_queue(strict_queue()).prefetch(20)).start().await?;
    let _interrupted = puppet.next().await;
    until(async || handle(&app).health().in_flight >= 20).await;
    app.shutdown().await.expect_err("the handler is still running");

    let (listener, mut puppet) = loose_puppet();
    let app = start(&rabbit, listener.queues(WORK)).await?;
    assert_eq!(puppet.pass(30).await, Vec::from_iter(0..30));
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_standby_gets_nothing_though_another_team_declared_the_queue(rabbit: Rabbit) -> anyhow::Result<()> {
    for (name, queue) in [("a", QueueBuilder::durable("a")), ("b", QueueBuilder::durable("b").quorum())] {
        rabbit.admin().declare(queue.single_active_consumer()).await?;
        let ((active, mut first), (standby, mut second)) = (loose_puppet(), loose_puppet());
        let _active = start(&rabbit, active.queues(name)).await?;
        let _standby = start(&rabbit, standby.queues(name)).await?;
        send_to(&rabbit, name, 0..20).await;

        assert_eq!(first.pass(20).await, Vec::from_iter(0..20));
        assert!(second.so_far().is_empty());
    }
    Ok(())
}

#[rabbit_test]
async fn a_resume_does_not_pass_a_message_that_the_pause_took_from_its_retry(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = loose_puppet();
    let listener = listener.declare_queue(strict_queue().single_active_consumer()).concurrency(2).prefetch(5);
    let listener = listener.retry(RetryPolicy::attempts(2).backoff(HOUR, 1.0, HOUR));
    let app = start(&rabbit, listener.ordered_by(|Payload(number): Payload<u32>| number / 10)).await?;
    send(&rabbit, [20]).await;
    let other_key = puppet.next().await;
    send(&rabbit, [10, 11]).await;
    puppet.fail(1).await;
    until_in_flight(&app, 3).await;

    handle(&app).pause().await;
    until_in_flight(&app, 1).await;
    handle(&app).resume().await?;
    drop(other_key);
    assert_eq!(puppet.pass(2).await, [10, 11]);
    finish(&rabbit, app).await
}
