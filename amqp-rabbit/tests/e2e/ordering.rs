//! Concurrency that keeps the order of each key, and order across a change of consumer.

use amqp_rabbit::{prelude::*, test::*};

use crate::listening::support::*;

/// The key is the tens.
fn keyed() -> (Listener, Puppet) {
    let (listener, puppet) = puppet();
    (listener.concurrency(4).retry(quick(2)).ordered_by(|Payload(number): Payload<u32>| number / 10), puppet)
}

#[rabbit_test]
async fn a_key_waits_for_its_earlier_message_and_its_retries_while_others_pass(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = keyed();
    let app = start(&rabbit, listener).await?;
    send(&rabbit, [10, 11, 12, 20, 21]).await;

    let first = puppet.next().await;
    assert_eq!(puppet.pass(2).await, [20, 21]);
    first.fail("try again");
    assert_eq!(puppet.fail(1).await, [(10, 2)]);
    assert_eq!(puppet.pass(2).await, [11, 12]);
    take(&rabbit, PARKED).await;
    finish(&rabbit, app).await
}

#[rabbit_test(multi_thread)]
async fn many_keys_keep_their_order_under_load(rabbit: Rabbit) -> anyhow::Result<()> {
    #[rabbit_listener(queues = WORK, concurrency = 8, ordered_by = |Payload(number): Payload<u32>| number % 13)]
    async fn jitter(Payload(number): Payload<u32>, State(to): State<Tell<u32>>) {
        for _ in 0..number * 7 % 5 {
            tokio::task::yield_now().await;
        }
        to.tell(number);
    }

    let (tell, mut seen) = probe::<u32>();
    let app = app(&rabbit).state(tell).listener(jitter::listener()).start().await?;
    send(&rabbit, 0..2000).await;

    let (mut handled, mut sent) = (seen.take(2000).await, Vec::from_iter(0..2000));
    handled.sort_by_key(|number| number % 13);
    sent.sort_by_key(|number| number % 13);
    assert_eq!(handled, sent);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_message_whose_key_cannot_be_read_is_parked(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.ordered_by(|Payload(number): Payload<u32>| 100 / number)).await?;
    rabbit.template().convert_and_send("", WORK, "no number").await?;
    send(&rabbit, [0, 1]).await;

    assert_eq!(puppet.pass(1).await, [1]);
    assert_eq!([take(&rabbit, PARKED).await.body, take(&rabbit, PARKED).await.body], ["no number", "0"]);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_key_stays_taken_across_a_reconnect(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut puppet) = keyed();
    let app = start(&rabbit, listener).await?;
    send(&rabbit, [10, 11]).await;
    let running = puppet.next().await;

    broker.drop_connections().await;
    broker.publish(amqp_broker::Message::new("", WORK, "20")).await?;
    assert_eq!(puppet.pass(1).await, [20]);
    drop(running);
    assert_eq!(puppet.pass(2).await, [10, 11]);
    finish(&rabbit, app).await
}

/// The active listener leaves while a handler runs: by a pause, or else to lower its prefetch.
async fn hands_over_in_order(rabbit: &Rabbit, queue: QueueBuilder, pauses: bool) -> anyhow::Result<()> {
    let queue = queue.single_active_consumer();
    let ((old, mut first), (new, mut second)) = (loose_puppet(), loose_puppet());
    let old = old.declare_queue(queue.clone()).prefetch(50).max_wait(if pauses { HOUR } else { 60 * MS });
    let old = start(rabbit, old).await?;
    let new = start(rabbit, new.declare_queue(queue)).await?;
    send(rabbit, 1..=60).await;
    let running = first.next().await;
    if pauses {
        until(async || handle(&old).health().in_flight >= 50).await;
        handle(&old).pause().await;
    } else {
        // On the bundled broker, an answer on the listener's connection comes after its deliveries.
        old.admin().queue_info(WORK).await?;
        tokio::task::yield_now().await;
    }

    until_in_flight(&old, 1).await;
    // Nothing has gone back. Where a listener looks first, one message has come before its window of 50.
    assert!((9..=10).contains(&depth(rabbit, WORK).await));
    assert!(second.so_far().is_empty(), "both consumers are active");
    drop(running);
    assert_eq!(second.pass(59).await, Vec::from_iter(2..=60));
    finish(rabbit, new).await
}

#[rabbit_test]
async fn a_single_active_consumer_hands_over_in_order_when_its_handler_is_done(rabbit: Rabbit) -> anyhow::Result<()> {
    hands_over_in_order(&rabbit, QueueBuilder::durable(WORK), true).await
}

#[rabbit_test]
async fn also_on_a_quorum_queue(rabbit: Rabbit) -> anyhow::Result<()> {
    hands_over_in_order(&rabbit, QueueBuilder::durable(WORK).quorum().delivery_limit(20), true).await
}

#[rabbit_test]
async fn also_when_it_is_slow(rabbit: Rabbit, _bundled: Broker) -> anyhow::Result<()> {
    hands_over_in_order(&rabbit, QueueBuilder::durable(WORK), false).await
}
