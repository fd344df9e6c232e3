//! The prefetch follows slow handlers, large messages and slow links.

use amqp_rabbit::{prelude::*, test::*};

use super::support::*;

async fn lowers_the_prefetch_and_keeps_the_order(rabbit: &Rabbit, listener: Listener, mut puppet: Puppet, count: u32) {
    send(rabbit, 0..count).await;
    let app = start(rabbit, listener.max_wait(60 * MS)).await.unwrap();

    let slow = puppet.next().await;
    until(async || handle(&app).health().in_flight <= 2 && depth(rabbit, WORK).await >= count - 2).await;
    drop(slow);
    assert_eq!(puppet.pass(count as usize - 1).await, Vec::from_iter(1..count));
    finish(rabbit, app).await.unwrap();
}

#[rabbit_test]
async fn a_slow_handler_hands_back_what_waits(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable(WORK)).await?;
    let (listener, puppet) = puppet();
    lowers_the_prefetch_and_keeps_the_order(&rabbit, listener, puppet, 100).await;
    Ok(())
}

#[rabbit_test]
async fn also_on_a_queue_that_another_app_declared(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable(WORK)).await?;
    let (listener, puppet) = loose_puppet();
    lowers_the_prefetch_and_keeps_the_order(&rabbit, listener.queues(WORK), puppet, 100).await;
    Ok(())
}

#[rabbit_test]
async fn also_on_a_quorum_queue(rabbit: Rabbit) -> anyhow::Result<()> {
    // Without a limit, a quorum queue puts what comes back at its tail. RabbitMQ 3.10 shuffles all but the first 32.
    rabbit.admin().declare(QueueBuilder::durable(WORK).quorum().delivery_limit(20)).await?;
    let (listener, puppet) = loose_puppet();
    lowers_the_prefetch_and_keeps_the_order(&rabbit, listener.queues(WORK), puppet, 30).await;
    Ok(())
}

#[rabbit_test]
async fn an_anonymous_queue_survives_the_change(rabbit: Rabbit) -> anyhow::Result<()> {
    let queue = QueueBuilder::anonymous().build();
    let (listener, mut puppet) = loose_puppet();
    let app = start(&rabbit, listener.declare_queue(queue.clone()).max_wait(60 * MS)).await?;
    send_to(&rabbit, &queue.name, 0..50).await;

    let slow = puppet.next().await;
    until(async || app.admin().queue_info(&queue.name).await.unwrap().unwrap().messages >= 48).await;
    drop(slow);
    assert_eq!(puppet.pass(49).await, Vec::from_iter(1..50));
    Ok(())
}

#[rabbit_test]
async fn handlers_that_take_minutes_never_meet_the_ack_time_out(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.max_wait(60 * MS).timeout(HOUR)).await?;
    let mut events = app.events();
    send(&rabbit, 0..100).await;

    for number in 0..8 {
        let call = puppet.next().await;
        assert_eq!(call.number, number);
        // The broker's clock runs only while the listener is paced, as it is all but 15 s of the time.
        soon(broker.wait_for_queue(WORK, |queue| queue.unacked <= 3)).await?;
        broker.advance(HOUR / 10).await;
    }
    puppet.pass(92).await;
    finish(&rabbit, app).await?;
    let first = until_event(&mut events, |it| matches!(it, Event::Interrupted { .. } | Event::Stopped { .. })).await;
    assert_eq!(first, Event::Stopped { listener: WORK.into() });
    Ok(())
}

#[rabbit_test]
async fn the_prefetch_comes_back_when_handlers_are_quick_again(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.prefetch(10).max_wait(150 * MS)).await?;
    let prefetch = async || broker.consumers().await.first().map(|consumer| consumer.prefetch);
    send(&rabbit, 0..10).await;

    let slow = puppet.next().await;
    until(async || prefetch().await == Some(1)).await;
    drop(slow);
    puppet.pass(9).await;
    until(async || {
        send(&rabbit, 0..10).await;
        puppet.pass(10).await;
        prefetch().await == Some(10)
    })
    .await;
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_batch_message_that_handlers_have_begun_is_not_handed_back(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = loose_puppet();
    rabbit.admin().declare(QueueBuilder::durable(WORK).classic()).await?;
    for first in [0, 3, 6] {
        rabbit.template().convert_and_send_batch("", WORK, first..first + 3).await?;
    }
    let listener = listener.declare_queue(QueueBuilder::durable(WORK).classic());
    let app = start(&rabbit, listener.prefetch(10).max_wait(60 * MS)).await?;
    assert_eq!(puppet.pass(1).await, [0]);
    let slow = puppet.next().await;
    until_depth(&rabbit, WORK, 1).await;
    drop(slow);
    assert_eq!(puppet.pass(7).await, Vec::from_iter(2..9));
    finish(&rabbit, app).await
}

/// A listener should hold about 64 messages of this size.
const MIB: usize = 1 << 20;

/// Each is its number, followed by spaces.
async fn send_large(rabbit: &Rabbit, size: usize, count: u32) {
    for number in 0..count {
        let mut body = vec![b' '; size];
        body[..3].copy_from_slice(format!("{number:3}").as_bytes());
        rabbit.template().send("", WORK, Message::new(body).with_content_type("application/json")).await.unwrap();
    }
}

#[rabbit_test]
async fn a_listener_that_starts_wide_weighs_the_backlog_first(rabbit: Rabbit) -> anyhow::Result<()> {
    let queue = QueueBuilder::durable(WORK).classic().single_active_consumer();
    rabbit.admin().declare(queue.clone()).await?;
    send_large(&rabbit, MIB, 80).await;

    let (listener, mut puppet) = loose_puppet();
    let app = start(&rabbit, listener.declare_queue(queue).concurrency(4).ordered_by(|_: Message| 0)).await?;
    let first = puppet.next().await;
    until(async || handle(&app).health().in_flight >= 60).await;
    assert!(depth(&rabbit, WORK).await >= 80 - 64);
    assert_eq!(first.number, 0);
    Ok(())
}

#[rabbit_test]
async fn an_exclusive_listener_lets_go_of_large_messages_that_come_later(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable(WORK).classic()).await?;
    let (listener, mut puppet) = loose_puppet();
    let app = start(&rabbit, listener.queues(WORK).exclusive(true).max_wait(HOUR)).await?;
    send_large(&rabbit, MIB, 80).await;

    let first = puppet.next().await;
    until_depth(&rabbit, WORK, 0).await;
    until_in_flight(&app, 1).await;
    drop(first);
    let second = puppet.next().await;
    assert!(second.number == 1 && second.info.redelivered);
    assert!(depth(&rabbit, WORK).await >= 79 - 64);
    Ok(())
}

#[rabbit_test]
async fn an_exclusive_listener_does_not_take_the_consumer_from_an_auto_delete_queue(
    rabbit: Rabbit,
) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable(WORK).classic().auto_delete()).await?;
    send(&rabbit, 0..30).await;
    let (listener, mut puppet) = loose_puppet();
    let _app = start(&rabbit, listener.queues(WORK).exclusive(true)).await?;
    assert_eq!(puppet.pass(30).await, Vec::from_iter(0..30));
    Ok(())
}

#[rabbit_test]
async fn a_batch_of_large_messages_is_cut_short(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable(WORK)).await?;
    send_large(&rabbit, MIB, 100).await;

    let (sizes, mut seen) = probe::<usize>();
    let handler = move |batch: Batch<Message>| {
        sizes.tell(batch.len());
        std::future::pending::<()>()
    };
    let app = start(&rabbit, Listener::new(handler).queues(WORK)).await?;
    seen.next().await;
    until(async || handle(&app).health().in_flight >= 60).await;
    assert!(depth(&rabbit, WORK).await >= 100 - 65);
    Ok(())
}

#[rabbit_test]
async fn quick_handlers_behind_a_slow_link_keep_the_window_narrow(
    rabbit: Rabbit,
    broker: Broker,
) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable(WORK)).await?;
    send_large(&rabbit, MIB / 10, 100).await;
    broker.set_link(amqp_broker::Link::default().bytes_per_second(4 * MIB as u64)).await;

    let (calls, mut seen) = probe::<()>();
    let handler = async |State(calls): State<Tell<()>>| calls.tell(());
    let _app = start(&rabbit, Listener::new(handler).state(calls).queues(WORK)).await?;
    seen.take(50).await;
    let widest = broker.consumers().await.iter().map(|consumer| consumer.prefetch).max();
    assert!(widest <= Some(64), "{widest:?}");
    Ok(())
}
