//! Polling a queue, and the raw channel.

use amqp_rabbit::{prelude::*, test::*};
use anyhow::Result;

use crate::rig::*;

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
