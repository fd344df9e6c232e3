//! Concurrency, prefetch and ack modes.

mod foreign;
mod hooks;
mod options;
mod pacing;
mod rate_limit;
mod runtimes;
pub(crate) mod support;

use amqp_rabbit::{prelude::*, test::*};
use support::*;

#[rabbit_test]
async fn by_default_one_message_is_handled_at_a_time_in_order(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener).await?;
    send(&rabbit, 0..300).await;

    let first = puppet.next().await;
    until_depth(&rabbit, WORK, 299).await;
    assert_eq!(handle(&app).health().in_flight, 1);
    assert!(puppet.so_far().is_empty());
    drop(first);
    assert_eq!(puppet.pass(299).await, Vec::from_iter(1..300));
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_range_means_its_upper_bound_and_prefetch_is_per_handler(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.concurrency("2-4").prefetch(3)).await?;
    send(&rabbit, 0..20).await;

    let running = puppet.take(4).await;
    until_in_flight(&app, 12).await;
    until_depth(&rabbit, WORK, 8).await;
    assert!(puppet.so_far().is_empty());
    drop(running);
    puppet.pass(16).await;
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn the_default_prefetch_grows_to_twice_a_large_concurrency(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let _app = app(&rabbit).listener(Listener::new(async || ()).queues(WORK).concurrency(200)).start().await?;
    assert_eq!(broker.consumers().await[0].prefetch, 200);
    until(async || {
        send(&rabbit, 0..1000).await;
        broker.consumers().await.iter().any(|consumer| consumer.prefetch == 400)
    })
    .await;
    Ok(())
}

#[rabbit_test]
async fn a_message_is_acked_only_when_its_handler_has_succeeded(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let _app = start(&rabbit, listener).await?;
    send(&rabbit, [1]).await;

    let call = puppet.next().await;
    assert_eq!(broker.queue(WORK).await.unwrap().unacked, 1);
    drop(call);
    soon(broker.wait_for_queue(WORK, |queue| queue.counters.acked == 1)).await?;
    Ok(())
}

#[rabbit_test]
async fn when_tag_4_fails_beside_running_tags_only_it_is_settled(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let config = rabbit.config().listener(ListenerSettings::default().shutdown_timeout(MS));
    let app = RabbitApp::new(config).listener(listener.concurrency(4)).start().await?;
    send(&rabbit, 1..=4).await;

    let mut running = puppet.take(4).await;
    running.sort_by_key(|call| call.number);
    running.pop().unwrap().fail(HandlerError::fatal("no such product"));
    assert_eq!(take(&rabbit, PARKED).await.body, "4");
    until_in_flight(&app, 3).await;

    app.shutdown().await.unwrap_err();
    until_depth(&rabbit, WORK, 3).await;
    Ok(())
}

#[rabbit_test]
async fn one_hung_handler_does_not_stop_the_window(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.concurrency(2).prefetch(20)).await?;
    send(&rabbit, [0]).await;
    let hung = puppet.next().await;

    send(&rabbit, 1..=2000).await;
    assert_eq!(puppet.pass(2000).await, Vec::from_iter(1..=2000));
    until_in_flight(&app, 1).await;
    hung.fail(HandlerError::requeue());
    assert_eq!(puppet.pass(1).await, [0], "a multiple ack has swallowed it");
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn with_ack_mode_none_a_failure_loses_the_message(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.ack_mode(AckMode::None)).await?;
    send(&rabbit, [1, 2]).await;

    let first = puppet.next().await;
    until_in_flight(&app, 1).await;
    first.fail("the database is down");
    assert_eq!(puppet.pass(1).await, [2]);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn several_queues_share_one_listeners_concurrency(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.declare_queue(QueueBuilder::durable("更多"))).await?;
    send(&rabbit, [1]).await;
    let first = puppet.next().await;
    send_to(&rabbit, "更多", [2]).await;

    until_in_flight(&app, 2).await;
    assert!(puppet.so_far().is_empty());
    drop(first);
    assert_eq!(&*puppet.next().await.info.queue, "更多");
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_queue_that_waited_for_memory_goes_on_when_another_has_freed_it(rabbit: Rabbit) -> anyhow::Result<()> {
    let (calls, mut running) = probe::<(String, tokio::sync::oneshot::Sender<()>)>();
    let handler = move |info: DeliveryInfo| {
        let (call, over) = tokio::sync::oneshot::channel();
        calls.tell((info.queue.to_string(), call));
        async { drop(over.await) }
    };
    // Never read, so it takes no real memory.
    let huge = Bytes::from(vec![0; 300 << 20]);
    let inflate = move |message: &mut Message| {
        if message.body == "0" {
            message.body = huge.clone();
        }
    };
    let listener = Listener::new(handler).declare_queue(QueueBuilder::durable("other")).queues(WORK).prefetch(10);
    let app = app(&rabbit).listener(listener.after_receive(inflate)).start().await?;

    send_to(&rabbit, "other", [1]).await;
    let first = running.next().await;
    send(&rabbit, [1, 0]).await;
    until_in_flight(&app, 3).await;
    drop(first);
    let second = running.next().await;
    until_in_flight(&app, 2).await;
    send_to(&rabbit, "other", [1]).await;
    drop(second);
    assert_eq!(running.next().await.0, WORK);
    assert_eq!(running.next().await.0, "other");
    finish(&rabbit, app).await
}
