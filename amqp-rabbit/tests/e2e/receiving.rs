//! Polling a queue, and the raw channel.

use amqp_rabbit::{Table, prelude::*, test::*};
use anyhow::Result;

use crate::{
    listening::support::{MS, loose_puppet},
    rig::*,
};

#[rabbit_test]
async fn receive_takes_messages_in_order_and_then_gives_none(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["orders"]).await?;
    template.send_all((0..3).map(|number| template.convert_and_send("", "orders", &number))).await;
    assert_eq!(drain::<u32>(&template, "orders").await?, [0, 1, 2]);
    let started = std::time::Instant::now();
    assert_eq!(template.receive("orders").timeout(BRIEF).await?, None);
    assert!(started.elapsed() >= BRIEF);
    Ok(())
}

#[rabbit_test]
async fn what_was_received_just_before_a_close_is_acked(rabbit: Rabbit) -> Result<()> {
    for number in 0..10 {
        let template = connect(rabbit.config(), &["orders"]).await?;
        template.convert_and_send("", "orders", &number).await?;
        assert_eq!(template.receive_and_convert("orders").await?, Some(number));
        template.close().await;
    }
    assert_eq!(rabbit.template().receive("orders").timeout(BRIEF).await?, None);
    Ok(())
}

#[rabbit_test]
async fn a_waiting_receive_gets_a_later_message_and_leaves_an_auto_delete_queue_alive(rabbit: Rabbit) -> Result<()> {
    let (template, queue) = (rabbit.template(), QueueBuilder::anonymous().build());
    template.admin().declare(&queue).await?;
    let (received, sent) = tokio::join!(next_value::<u32>(&template, &queue.name), async {
        template.receive(&queue).timeout(BRIEF / 10).await?;
        anyhow::Ok(template.convert_and_send("", &queue, &7).await?)
    });
    assert_eq!((received?, sent?), (7, ()));
    assert_eq!(depth(&template, &queue.name).await, 0);
    Ok(())
}

#[rabbit_test]
async fn receive_uses_the_default_queue_and_time_out(rabbit: Rabbit) -> Result<()> {
    let template =
        connect(rabbit.config().receive_queue("first").receive_timeout(PATIENCE), &["first", "second"]).await?;
    template.convert_and_send("", "first", &1).delay(Duration::from_millis(10)).await?;
    template.convert_and_send("", "second", &2).await?;
    assert_eq!(template.receive_and_convert_default().await?, Some(1));
    assert_eq!(template.with_receive_queue("second").receive_default().await?.map(|it| it.body), Some("2".into()));
    assert_mentions(rabbit.template().receive_default().await.unwrap_err(), &["no default receive queue"]);
    Ok(())
}

#[rabbit_test]
async fn a_missing_queue_fails_at_once_and_spares_other_receives(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["orders"]).await?;
    for number in 0..10 {
        template.convert_and_send("", "orders", &number).await?;
        let (missing, present) = tokio::join!(
            soon(template.receive("missing").timeout(PATIENCE * 2)),
            next_value::<u32>(&template, "orders")
        );
        assert_mentions(missing.unwrap_err(), &["404", "missing"]);
        assert_eq!(present?, number);
    }
    assert_mentions(template.receive("").await.unwrap_err(), &["empty"]);
    assert_eq!(template.receive("orders").await?, None);
    Ok(())
}

#[rabbit_test]
async fn a_message_that_does_not_convert_is_at_the_head_again_when_the_call_returns(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["orders"]).await?;
    template.send_all(["first", "second"].map(|text| template.convert_and_send("", "orders", text))).await;
    for _ in 0..40 {
        let refused = template.receive_and_convert::<Vec<bool>>("orders").await;
        assert!(matches!(refused, Err(ReceiveError::Undecodable { .. })), "{refused:?}");
    }
    assert_eq!(drain::<String>(&template, "orders").await?, ["first", "second"]);
    Ok(())
}

#[rabbit_test]
async fn a_message_that_never_converts_is_parked_before_a_quorum_queue_drops_it(rabbit: Rabbit) -> Result<()> {
    let template = rabbit.template();
    template.admin().declare(QueueBuilder::durable("orders").quorum().delivery_limit(2)).await?;
    template.convert_and_send("", "orders", "poison").await?;
    for _ in 0..3 {
        assert!(template.receive_and_convert::<Vec<bool>>("orders").timeout(PATIENCE).await.is_err());
    }
    assert_eq!(next(&template, "orders.dlq").await?.body, "poison");
    Ok(())
}

#[rabbit_test]
async fn cancelled_receives_lose_no_message(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config().channel_max(4), &["orders"]).await?;
    template.send_all((0..60).map(|number| template.convert_and_send("", "orders", &number))).await;
    let mut received = Vec::new();
    for turns in (0..60).map(|turns| turns * turns / 8) {
        received
            .extend(cancel_after(turns, template.receive_and_convert::<u32>("orders")).await.transpose()?.flatten());
    }
    while received.len() < 60 {
        received.push(next_value(&template, "orders").await?);
    }
    received.sort_unstable();
    assert_eq!(received, (0..60).collect::<Vec<_>>());
    Ok(())
}

#[rabbit_test]
async fn cancelled_receives_do_not_make_a_quorum_queue_drop_the_message(rabbit: Rabbit) -> Result<()> {
    let template = rabbit.template();
    template.admin().declare(QueueBuilder::durable("orders").quorum().delivery_limit(2)).await?;
    template.convert_and_send("", "orders", &7).await?;
    for _ in 0..6 {
        until_depth(&template, "orders", 1).await;
        let mut receive = template.receive("orders").timeout(PATIENCE).into_future();
        assert!(cancel_after(1, &mut receive).await.is_none());
        until_depth(&template, "orders", 0).await;
    }
    assert_eq!(next_value::<u32>(&template, "orders").await?, 7);
    Ok(())
}

#[rabbit_test]
async fn a_waiting_receive_outlives_a_reconnect(rabbit: Rabbit) -> Result<()> {
    let proxy = Proxy::start(rabbit.config()).await?;
    let template = connect(proxy.config(), &["orders"]).await?;
    let mut events = template.events();
    let waiting = tokio::spawn(template.receive_and_convert::<u32>("orders").timeout(PATIENCE).into_future());
    proxy.cut();
    until_connected(&mut events, amqp_rabbit::ConnectionRole::Consuming).await;
    rabbit.template().convert_and_send("", "orders", &7).await?;
    assert_eq!(waiting.await??, Some(7));
    Ok(())
}

#[rabbit_test]
async fn the_raw_channel_is_plain_lapin_and_its_failures_stay_there(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["orders"]).await?;
    template.convert_and_send("", "orders", "out").header("tenant", "a").await?;
    let raw = template.admin().raw_channel().await?;
    let got = raw.basic_get("orders".into(), Default::default()).await?.expect("no message").delivery;
    assert_eq!(got.data, b"out");
    assert!(got.properties.headers().as_ref().is_some_and(|headers| headers.contains_key("tenant")));
    raw.basic_ack(got.delivery_tag, Default::default()).await?;
    raw.basic_publish("".into(), "orders".into(), Default::default(), b"in", got.properties).await?;
    let back = next(&template, "orders").await?;
    assert_eq!((&*back.body, back.header::<String>("tenant")?.as_deref()), (&b"in"[..], Some("a")));

    assert!(raw.queue_purge("missing".into(), Default::default()).await.is_err());
    template.convert_and_send("", "orders", "after").await?;
    assert!(template.health().ready);
    Ok(())
}

#[rabbit_test]
async fn many_receivers_can_park_at_once(rabbit: Rabbit) -> Result<()> {
    let template = rabbit.template();
    template.admin().declare(QueueBuilder::durable("orders").quorum().delivery_limit(0)).await?;
    template.send_all((0..6).map(|_| template.convert_and_send("", "orders", "no number"))).await;
    let receives = (0..6).map(|_| template.receive_and_convert::<u32>("orders").timeout(PATIENCE).into_future());
    let results = soon(futures::future::join_all(receives)).await;
    assert!(results.iter().all(|result| matches!(result, Err(ReceiveError::Undecodable { .. }))), "{results:?}");
    until_depth(&template, "orders.dlq", 6).await;
    Ok(())
}

#[rabbit_test]
async fn a_receive_on_a_stream_fails_that_call_alone(rabbit: Rabbit) -> Result<()> {
    rabbit.admin().declare(QueueBuilder::durable("log").stream()).await?;
    let template = connect(rabbit.config(), &[]).await?;
    // It would lose its message with the connection.
    let bystander = QueueBuilder::anonymous().build();
    template.admin().declare(&bystander).await?;
    template.convert_and_send("", &bystander, &1).await?;
    template.convert_and_send("", "log", &2).await?;

    assert_mentions(soon(template.receive("log").timeout(PATIENCE * 2)).await.unwrap_err(), &["'log'", "a stream"]);
    assert_mentions(template.dead_letters("log").list().await.unwrap_err(), &["'log'", "a stream"]);
    let mut transaction = template.transaction().await?;
    assert_mentions(transaction.receive("log").await.unwrap_err(), &["'log'", "a stream"]);
    transaction.commit().await?;
    assert_eq!(template.receive_and_convert(&bystander).await?, Some(1));
    Ok(())
}

#[rabbit_test]
async fn the_type_of_a_queue_is_found_without_touching_the_queue(rabbit: Rabbit) -> Result<()> {
    use amqp_core::connection::{
        Connections,
        QueueType::{Classic, Quorum, Stream},
    };
    let connections = Connections::new(rabbit.config(), |_, _| {})?;
    let connection = connections.consuming().connected().await?;
    for (queue, expected) in [
        (QueueBuilder::durable("untyped"), Classic),
        (QueueBuilder::durable("brief").auto_delete(), Classic),
        (QueueBuilder::durable("single").single_active_consumer(), Classic),
        (QueueBuilder::durable("rabbit_classic_queue").quorum().delivery_limit(0), Quorum),
        // A long name hides the type.
        (QueueBuilder::durable("q".repeat(200)).quorum(), Quorum),
        (QueueBuilder::durable("é".repeat(100)), Quorum),
        (QueueBuilder::durable("log").stream(), Stream),
    ] {
        let queue = queue.build();
        rabbit.admin().declare(&queue).await?;
        rabbit.template().convert_and_send("", &queue, &1).await?;
        assert_eq!(connections.queue_type(&queue.name).await?, expected, "{}", queue.name);
        if expected != Stream {
            let raw = rabbit.admin().raw_channel().await?;
            let got = raw.basic_get(queue.name.as_str().into(), Default::default()).await?;
            assert!(!got.expect("the message is gone").delivery.redelivered);
        }
    }
    assert_eq!(connections.queue_type("missing").await.unwrap_err().code(), Some(404));
    assert!(connection.is_open());
    Ok(())
}

/// The quorum queue `orders` with one message, and a delivery limit that no client can see.
async fn limited_by_policy(rabbit: &Rabbit) -> Result<()> {
    rabbit.set_policy(Policy::new("limit", "^orders$").set("delivery-limit", 3)).await;
    rabbit.admin().declare(QueueBuilder::durable("orders").quorum().delivery_limit(100)).await?;
    Ok(rabbit.template().convert_and_send("", "orders", "text").await?)
}

/// Cancels a receive that has fetched the one message of `orders`.
async fn cancel_a_receive(rabbit: &Rabbit, template: &RabbitTemplate) {
    let mut receive = template.receive("orders").timeout(PATIENCE).into_future();
    // The first turns may go to connecting.
    until_depth(template, "orders", 1).await;
    assert!(cancel_after(1, &mut receive).await.is_none());
    until_depth(&rabbit.template(), "orders", 0).await;
}

#[rabbit_test]
async fn a_delivery_limit_from_a_policy_drops_nothing_that_is_put_back(rabbit: Rabbit) -> Result<()> {
    limited_by_policy(&rabbit).await?;
    for _ in 0..6 {
        let template = connect(rabbit.config(), &[]).await?;
        cancel_a_receive(&rabbit, &template).await;
        template.close().await;
    }
    let template = rabbit.template();
    while template.admin().queue_info("orders.dlq").await?.is_none() {
        assert!(template.receive_and_convert::<Vec<bool>>("orders").timeout(PATIENCE).await.is_err());
    }
    assert_eq!(drain::<String>(&template, "orders.dlq").await?, ["text"]);
    Ok(())
}

#[rabbit_test]
async fn a_user_who_cannot_copy_holds_a_message_that_is_near_its_limit(rabbit: Rabbit) -> Result<()> {
    limited_by_policy(&rabbit).await?;
    let reader = rabbit.user("reader", Permissions::none().read(".*")).await;
    let template = RabbitTemplate::connect(reader.config()).await?;
    for _ in 0..3 {
        cancel_a_receive(&rabbit, &template).await;
    }
    for _ in 0..6 {
        assert!(template.receive_and_convert::<Vec<bool>>("orders").timeout(PATIENCE).await.is_err());
    }
    assert_eq!(next_value::<String>(&template, "orders").await?, "text");
    template.close().await;
    assert_eq!(rabbit.template().receive("orders").timeout(BRIEF).await?, None);
    Ok(())
}

#[rabbit_test]
async fn rollbacks_neither_drop_nor_repeat_a_message(rabbit: Rabbit) -> Result<()> {
    limited_by_policy(&rabbit).await?;
    let template = connect(rabbit.config(), &["out"]).await?;
    // A rollback of each kind meets the message near its limit, and at the end so does a failed conversion.
    for round in 0..9 {
        until_depth(&template, "orders", 1).await;
        let mut transaction = template.transaction().await?;
        transaction.convert_and_send("", "out", &round).await?;
        if round < 6 {
            assert!(transaction.receive("orders").await?.is_some());
        } else {
            assert!(transaction.receive_and_convert::<Vec<bool>>("orders").await.is_err());
        }
        if round % 2 == 0 {
            transaction.rollback().await;
        }
    }
    assert_eq!(drain::<String>(&template, "orders.dlq").await?, ["text"]);
    assert_eq!(template.receive("orders").timeout(BRIEF).await?, None);
    assert_eq!(depth(&template, "out").await, 0);
    Ok(())
}

const RENEWALS: &str = "amqp-rabbit-renewals";

/// The quorum queue `orders`, bound to `amq.direct` with the key `placed`.
async fn bound_orders(rabbit: &Rabbit) -> Result<RabbitTemplate> {
    let orders = Topology::from(QueueBuilder::durable("orders").quorum().delivery_limit(3));
    rabbit.admin().declare(orders.with(BindingBuilder::bind("orders").to("amq.direct").with("placed"))).await?;
    connect(rabbit.config(), &[]).await
}

/// Cancels receives until the one message of `orders`, which has had `returns`, has been renewed.
async fn renew_by_polling(rabbit: &Rabbit, template: &RabbitTemplate, returns: u32) {
    for _ in returns..3 {
        cancel_a_receive(rabbit, template).await;
    }
    until_depth(template, "orders", 1).await;
}

/// Shows the next message of `orders` to a listener, which is shut down before its handler ends.
async fn show_to_a_listener(rabbit: &Rabbit) -> Result<(Message, DeliveryInfo)> {
    let mut config = rabbit.config();
    config.listener.shutdown_timeout = Some(MS);
    let (listener, mut puppet) = loose_puppet();
    let app = RabbitApp::new(config).listener(listener.queues("orders")).start().await?;
    let call = puppet.next().await;
    app.shutdown().await.expect_err("the handler is still running");
    Ok((call.message, call.info))
}

/// Messages wait in brokers in this form. Do not change it.
#[rabbit_test]
async fn the_stored_format_of_a_renewed_message(rabbit: Rabbit) -> Result<()> {
    let template = bound_orders(&rabbit).await?;
    let user = rabbit.config().connection.credentials.username;
    let kept = Message::text("a").with_message_id("m-1").with_header("tenant", 7);
    template.send("amq.direct", "placed", kept.clone().with_user_id(&user).with_header("CC", vec!["other"])).await?;
    renew_by_polling(&rabbit, &template, 0).await;

    let mut record = Table::new();
    record.extend([("queue", "orders"), ("exchange", "amq.direct"), ("routing-key", "placed")]);
    record.extend([("attempt", 1_i64), ("strikes", 0), ("made-way", 0), ("requeues", 0)]);
    let expected = kept
        .with_header(RENEWALS, record)
        .with_header("x-original-user-id", user)
        .with_header("x-original-cc", vec!["other"]);
    let mut renewed = next(&template, "orders").await?;
    // RabbitMQ 3 adds it to a first delivery too.
    renewed.properties.headers.remove("x-delivery-count");
    assert_eq!(renewed, expected);
    Ok(())
}

#[rabbit_test]
async fn a_message_keeps_its_past_between_receives_listeners_and_looks(rabbit: Rabbit) -> Result<()> {
    let template = bound_orders(&rabbit).await?;
    let failed = Message::new("7").with_header("retry-count", 4).with_headers([
        ("x-original-queue", "orders"),
        ("x-original-exchange", "shop"),
        ("x-original-routingKey", "first"),
    ]);
    // These headers make a retry only of what comes through the default exchange.
    for (exchange, key, expected) in
        [("", "orders", ("shop", "first", 5)), ("amq.direct", "placed", ("amq.direct", "placed", 1))]
    {
        template.send(exchange, key, failed.clone()).await?;
        renew_by_polling(&rabbit, &template, 0).await;
        // As two crashes would, so the listener renews it with a strike.
        hand_back(&rabbit, "orders", 1, 2).await?;
        show_to_a_listener(&rabbit).await?;
        renew_by_polling(&rabbit, &template, 1).await;
        assert_eq!(template.dead_letters("orders").list().await?.len(), 1);

        let (message, info) = show_to_a_listener(&rabbit).await?;
        assert_eq!((&*info.exchange, &*info.routing_key, info.attempt), expected);
        assert!(info.redelivered);
        let record = message.properties.headers.get(RENEWALS).and_then(Value::as_table).expect("no record");
        assert_eq!(record.get("strikes"), Some(&Value::I64(1)));
        next(&template, "orders").await?;
    }
    Ok(())
}

#[rabbit_test]
async fn a_renewal_says_nothing_of_a_message_that_is_sent_on_to_another_queue(rabbit: Rabbit) -> Result<()> {
    let template = bound_orders(&rabbit).await?;
    template.convert_and_send("amq.direct", "placed", &7).await?;
    renew_by_polling(&rabbit, &template, 0).await;
    let (listener, mut seen) = recorder("audit");
    let _app = RabbitApp::new(rabbit.config()).topology(fanout("audit")).listener(listener).start().await?;
    template.send("audit", "copy", next(&template, "orders").await?).await?;

    let (_, info) = seen.next().await;
    assert_eq!((&*info.exchange, &*info.routing_key, info.redelivered), ("audit", "copy", false));
    Ok(())
}
