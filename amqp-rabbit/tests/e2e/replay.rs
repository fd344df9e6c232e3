//! Listing and replaying dead letters.

mod quorum;

use amqp_rabbit::{prelude::*, test::*};
use anyhow::Result;

use crate::rig::*;

/// Parks `count` numbers as a listener on `queue` would, with "odd" or "even" as the reason.
async fn park(template: &RabbitTemplate, queue: &str, count: u32) -> Result<()> {
    let failed = (0..count).map(|number| {
        let (info, reason) = (DeliveryInfo::new(queue, "shop", "order.placed"), ["even", "odd"][number as usize % 2]);
        amqp_rabbit::FailedMessage::new(Message::new(number.to_string()), info, reason)
    });
    let failed: Vec<_> = failed.collect();
    failed[0].park(template).await?;
    futures::future::try_join_all(failed[1..].iter().map(|failed| failed.park(template))).await?;
    Ok(())
}

#[rabbit_test]
async fn listing_says_why_and_where_and_leaves_the_queue_as_it_was(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["orders"]).await?;
    park(&template, "orders", 4).await?;
    let letters = template.dead_letters("orders.dlq").limit(3).list().await?;
    assert_eq!(letters.iter().map(|it| it.reason.as_deref().unwrap()).collect::<Vec<_>>(), ["even", "odd", "even"]);
    let first = &letters[0];
    assert_eq!(
        (first.queue.as_deref(), &*first.exchange, &*first.routing_key),
        (Some("orders"), "shop", "order.placed")
    );
    until_depth(&template, "orders.dlq", 4).await;
    assert_eq!(drain::<u32>(&template, "orders.dlq").await?, [0, 1, 2, 3]);
    assert_mentions(template.dead_letters("missing").list().await.unwrap_err(), &["404", "missing"]);
    Ok(())
}

#[rabbit_test]
async fn replay_sends_back_the_chosen_in_order_and_leaves_the_rest(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["orders"]).await?;
    park(&template, "orders", 300).await?;
    let (record, mut progress) = Seen::new();
    let odd = template.dead_letters("orders.dlq").filter(|letter| letter.reason.as_deref() == Some("odd"));
    let report = odd.on_progress(move |seen, total| drop(record((seen, total)))).replay().await?;
    assert_eq!((report.replayed, report.left.len()), (150, 0));
    assert_eq!(progress.so_far().last(), Some(&(300, 300)));
    until_depth(&template, "orders.dlq", 150).await;
    assert_eq!(numbers_in(&template, "orders").await?, (1..300).step_by(2).collect::<Vec<_>>());
    assert_eq!(numbers_in(&template, "orders.dlq").await?, (0..300).step_by(2).collect::<Vec<_>>());
    Ok(())
}

#[rabbit_test]
async fn a_replayed_message_reaches_its_listener_as_a_first_attempt(rabbit: Rabbit) -> Result<()> {
    let (listener, mut seen) = recorder("orders");
    let app = RabbitApp::new(rabbit.config()).topology(fanout("orders")).listener(listener).start().await?;
    park(&app.template(), "orders", 1).await?;
    app.template().dead_letters("orders.dlq").replay().await?;
    let (message, info) = seen.next().await;
    assert_eq!((&*info.exchange, &*info.routing_key, info.attempt), ("shop", "order.placed", 1));
    assert!(!message.properties.headers.contains_key("x-exception-message"));
    Ok(app.shutdown().await?)
}

#[rabbit_test]
async fn what_the_broker_dead_lettered_goes_back_to_its_own_queue_only(rabbit: Rabbit) -> Result<()> {
    let template = rabbit.template();
    let offers = QueueBuilder::durable("offers").with_dead_letter_queue();
    template.admin().declare(fanout("all").with(offers).with(BindingBuilder::bind("offers").to("all"))).await?;
    template.convert_and_send("all", "key", &1).expiration(Duration::from_millis(1)).await?;
    until_depth(&template, "offers.dlq", 1).await;
    until_depth(&template, "all", 0).await;
    let letter = template.dead_letters("offers.dlq").list().await?.remove(0);
    assert_eq!((letter.queue.as_deref(), letter.reason.as_deref()), (Some("offers"), Some("expired")));
    assert_eq!((&*letter.exchange, &*letter.routing_key), ("all", "key"));

    assert_eq!(template.dead_letters("offers.dlq").replay().await?.replayed, 1);
    assert_eq!(next(&template, "offers").await?.properties.expiration, None);
    assert_eq!(depth(&template, "all").await, 0);
    Ok(())
}

#[rabbit_test]
async fn a_letter_that_cannot_go_back_stays_and_says_why(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["fallback"]).await?;
    park(&template, "gone", 1).await?;
    template.convert_and_send("", "gone.dlq", "no headers").await?;
    let report = template.dead_letters("gone.dlq").replay().await?;
    assert_eq!(report.replayed, 0);
    assert_mentions(&report.left[0].1, &["no queue takes", "'gone'"]);
    assert_mentions(&report.left[1].1, &["do not name a queue"]);

    assert_eq!(template.dead_letters("gone.dlq").or_to_queue("fallback").replay().await?.replayed, 1);
    assert_eq!(drain::<String>(&template, "fallback").await?, ["no headers"]);
    until_depth(&template, "gone.dlq", 1).await;
    Ok(())
}

#[rabbit_test]
async fn listing_a_quorum_queue_past_its_delivery_limit_drops_nothing(rabbit: Rabbit) -> Result<()> {
    let template = rabbit.template();
    template.admin().declare(QueueBuilder::durable("orders.dlq").quorum().delivery_limit(2)).await?;
    park(&template, "orders", 2).await?;
    for _ in 0..8 {
        until_depth(&template, "orders.dlq", 2).await;
        assert_eq!(template.dead_letters("orders.dlq").list().await?.len(), 2);
    }
    Ok(())
}

#[rabbit_test]
async fn a_replay_that_loses_its_links_loses_no_message(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["orders"]).await?;
    park(&template, "orders", 300).await?;
    let proxy = Proxy::start(rabbit.config()).await?;
    let fragile = connect(proxy.config(), &[]).await?;
    let interrupted = fragile.dead_letters("orders.dlq").on_progress(move |_, _| proxy.cut()).replay();
    assert!(interrupted.await.is_err());

    assert_eq!(numbers_in(&template, "orders").await?, (0..256).collect::<Vec<_>>());
    until(|| async {
        numbers_in(&template, "orders.dlq").await.is_ok_and(|left| left.ends_with(&Vec::from_iter(256..300)))
    })
    .await;
    Ok(())
}

#[rabbit_test]
async fn a_copy_that_is_nacked_or_unconfirmed_leaves_its_letter(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = connect(rabbit.config(), &["orders"]).await?;
    park(&template, "orders", 3).await?;
    broker.nack_next(1).await;
    let report = template.dead_letters("orders.dlq").replay().await?;
    assert_eq!((report.replayed, report.left.len()), (2, 1));

    broker.set_confirm_mode(ConfirmMode::Withhold).await;
    tokio::select! {
        report = template.dead_letters("orders.dlq").replay() => panic!("it ended without a confirm: {report:?}"),
        () = until_depth(&template, "orders", 3) => {}
    }
    assert_eq!(next_value::<u32>(&template, "orders.dlq").await?, 0);
    Ok(())
}

#[rabbit_test]
async fn a_replayed_message_leaves_its_counts_behind(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["orders", "orders.dlq"]).await?;
    let counts = ["amqp-rabbit-rounds", "amqp-rabbit-renewals", "retry-count"];
    template.send("", "orders.dlq", Message::text("a").with_headers(counts.map(|name| (name, 5)))).await?;
    template.dead_letters("orders.dlq").or_to_queue("orders").replay().await?;
    let headers = next(&template, "orders").await?.properties.headers;
    assert!(!counts.iter().any(|name| headers.contains_key(name)), "{headers}");
    Ok(())
}
