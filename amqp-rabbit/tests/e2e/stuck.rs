//! One message, key, copy or reply that is stuck holds up nothing else, and health says what to do about it.

use amqp_rabbit::{prelude::*, test::*};

use crate::listening::support::*;

#[rabbit_test]
async fn a_slow_key_holds_up_no_other(rabbit: Rabbit) -> anyhow::Result<()> {
    let queues = [
        ("a", QueueBuilder::durable("a")),
        ("b", QueueBuilder::durable("b").single_active_consumer()),
        ("c", QueueBuilder::durable("c").quorum().single_active_consumer()),
    ];
    for (name, queue) in queues {
        let (listener, mut puppet) = loose_puppet();
        let listener = listener.declare_queue(queue).concurrency(8).max_wait(30 * MS);
        let _app = start(&rabbit, listener.ordered_by(|Payload(number): Payload<u32>| number / 100)).await?;
        send_to(&rabbit, name, 0..31).await;
        let slow = puppet.next().await;

        // Long enough for several reviews of what waits.
        tokio::time::sleep(100 * MS).await;
        send_to(&rabbit, name, [100]).await;
        assert_eq!(puppet.pass(1).await, [100]);
        drop(slow);
        assert_eq!(puppet.pass(30).await, Vec::from_iter(1..31));
    }
    Ok(())
}

#[rabbit_test]
async fn copies_that_wait_for_an_alarm_do_not_keep_it_from_clearing(
    rabbit: Rabbit,
    broker: Broker,
) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable(WORK)).await?;
    for _ in 0..2 {
        rabbit.template().send("", WORK, Message::new("no number")).await?;
    }
    send(&rabbit, 0..100).await;
    broker.set_alarm(true).await;
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener).await?;

    assert_eq!(puppet.pass(100).await, Vec::from_iter(0..100));
    broker.set_alarm(false).await;
    until_depth(&rabbit, PARKED, 2).await;
    rabbit.admin().purge_queue(PARKED).await?;
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_user_who_may_only_read_gets_past_a_bad_message(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable(WORK)).await?;
    let reader = rabbit.user("reader", Permissions::none().read("^work$")).await;
    let (listener, mut puppet) = loose_puppet();
    let app = reader.app().listener(listener.queues(WORK).prefetch(1)).start().await?;
    rabbit.template().send("", WORK, Message::new("no number")).await?;
    send(&rabbit, 0..5).await;

    assert_eq!(puppet.pass(5).await, Vec::from_iter(0..5));
    until_unhealthy(&app, "write to amq.default").await;
    until_unhealthy(&app, "the recoverer Reject").await;
    reader.set_permissions(Permissions::all()).await;
    assert_eq!(take(&rabbit, PARKED).await.body, "no number");
    until(async || app.health().ready).await;
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_server_that_may_not_reply_is_not_ready_until_it_may(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.admin().declare([WORK, "answers"].map(QueueBuilder::durable)).await?;
    let server = rabbit.user("server", Permissions::none().read("^work$")).await;
    let double = Listener::new(async |Payload(number): Payload<u32>| Payload(2 * number));
    let app = server.app().listener(double.queues(WORK)).start().await?;
    rabbit.template().send("", WORK, json(4).with_reply_to("answers")).await?;

    until_unhealthy(&app, "write to amq.default").await;
    server.set_permissions(Permissions::all()).await;
    assert_eq!(take(&rabbit, "answers").await.body, "8");
    until(async || app.health().ready).await;
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_reply_that_one_full_queue_refuses_keeps_its_id(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let news = ExchangeBuilder::fanout("news").build();
    let full = QueueBuilder::durable("full").max_length(0).overflow(amqp_rabbit::Overflow::RejectPublish);
    let topology = Topology::new().with([&news]).with([full, QueueBuilder::durable("free")]);
    let topology = topology.with(["full", "free"].map(|queue| BindingBuilder::bind(queue).to(&news)));
    let echo = Listener::new(async |Payload(number): Payload<u32>| Payload(number)).queues(WORK).send_to("news/");
    let app = app(&rabbit).topology(topology).listener(echo).start().await?;
    send(&rabbit, [1]).await;

    let first = take(&rabbit, "free").await;
    until_unhealthy(&app, "cannot send a reply").await;
    rabbit.admin().delete_queue("full").await?;
    broker.advance(HOUR / 60).await;
    assert_eq!(take(&rabbit, "free").await.properties.message_id, first.properties.message_id);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_request_that_is_handled_twice_gives_replies_with_one_id(rabbit: Rabbit) -> anyhow::Result<()> {
    let echo = Listener::new(async |Payload(number): Payload<u32>| Payload(number)).queues(WORK).send_to("answers");
    let app = app(&rabbit).topology(QueueBuilder::durable("answers")).listener(echo).start().await?;
    let mut ids = Vec::new();
    for request in ["a", "a", "b"] {
        rabbit.template().send("", WORK, json(1).with_message_id(request)).await?;
        ids.push(take(&rabbit, "answers").await.properties.message_id.unwrap());
    }
    assert!(ids[0] == ids[1] && ids[1] != ids[2], "{ids:?}");
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn an_urgent_message_waits_behind_no_prefetched_slow_one(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = loose_puppet();
    let _app = start(&rabbit, listener.declare_queue(QueueBuilder::durable(WORK).max_priority(5))).await?;
    send(&rabbit, 0..100).await;
    let slow = puppet.next().await;
    rabbit.template().convert_and_send("", WORK, &999).priority(5).await?;
    drop(slow);
    assert_eq!(puppet.pass(1).await, [999]);
    Ok(())
}

#[rabbit_test]
async fn an_urgent_message_passes_those_held_only_if_the_app_declares_priorities(rabbit: Rabbit) -> anyhow::Result<()> {
    let queues = [
        ("own", QueueBuilder::durable("own").max_priority(5), 999),
        ("foreign", QueueBuilder::durable("foreign").max_priority(5), 1),
        ("plain", QueueBuilder::durable("plain").classic(), 1),
        ("foreign-plain", QueueBuilder::durable("foreign-plain").classic(), 1),
        ("quorum", QueueBuilder::durable("quorum").quorum(), 1),
        ("foreign-quorum", QueueBuilder::durable("foreign-quorum").quorum(), 1),
    ];
    for (name, queue, expected) in queues {
        rabbit.admin().declare(queue.clone()).await?;
        let (listener, mut puppet) = loose_puppet();
        let listener = if name.starts_with("foreign") { listener.queues(name) } else { listener.declare_queue(queue) };
        let app = start(&rabbit, listener.prefetch(50)).await?;
        send_to(&rabbit, name, 0..30).await;
        let slow = puppet.next().await;
        until_in_flight(&app, 30).await;
        rabbit.template().convert_and_send("", name, &999).priority(5).await?;
        until_in_flight(&app, 31).await;
        drop(slow);
        assert_eq!(puppet.pass(1).await, [expected], "{name}");
    }
    Ok(())
}

#[rabbit_test]
async fn a_cancelled_add_listener_leaves_its_id_free(rabbit: Rabbit) -> anyhow::Result<()> {
    let app = app(&rabbit).start().await?;
    for polls in 1..=6 {
        let mut adding = Box::pin(app.add_listener(puppet().0));
        let mut added = None;
        for _ in 0..polls {
            if added.is_none() {
                added = futures::future::poll_immediate(&mut adding).await;
                tokio::time::sleep(MS).await;
            }
        }
        drop(adding);
        if let Some(listener) = added {
            listener?.remove().await?;
        }
        assert!(app.listeners().is_empty());
    }

    until(async || consumers(&rabbit, WORK).await == 0).await;
    let (listener, mut puppet) = puppet();
    app.add_listener(listener).await?;
    send(&rabbit, 0..4).await;
    assert_eq!(puppet.pass(4).await, Vec::from_iter(0..4));
    finish(&rabbit, app).await
}
