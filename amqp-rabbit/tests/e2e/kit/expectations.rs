//! Expectations that are met.

use amqp_rabbit::{prelude::*, test::*};

use super::queues;

fn orders(exchange: ExchangeBuilder) -> Topology {
    queues(["placed"]).with(exchange).with(BindingBuilder::bind("placed").to("orders").with("*.placed"))
}

#[rabbit_test]
async fn messages_are_taken_in_order(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.admin().declare(queues(["orders"])).await?;
    rabbit.template().convert_and_send("", "orders", &[1, 2]).process_with(Compress::gzip()).await?;
    rabbit.template().convert_and_send("", "orders", "two").header("tenant", 7).await?;
    assert_eq!(rabbit.expect::<Vec<u32>>("orders").await, [1, 2]);
    assert_eq!(rabbit.expect_message("orders").await.header::<u32>("tenant")?, Some(7));
    rabbit.expect_nothing("orders").await;
    Ok(())
}

#[rabbit_test]
async fn a_queue_may_come_after_the_expectation(rabbit: Rabbit) -> anyhow::Result<()> {
    let send = async {
        rabbit.admin().declare(queues(["late"])).await?;
        anyhow::Ok(rabbit.template().convert_and_send("", "late", "one").delay(Duration::from_millis(20)).await?)
    };
    let (text, sent) = tokio::join!(rabbit.expect::<String>("late"), send);
    assert_eq!(text, "one");
    sent
}

#[rabbit_test]
async fn a_tap_copies_what_is_routed_and_routes_nothing_more(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.start(rabbit.app().topology(orders(ExchangeBuilder::topic("orders")))).await?;
    let (tap, template) = (rabbit.tap("orders").await, rabbit.template());

    let stray = template.convert_and_send("orders", "eu.lost", "stray").await;
    assert!(matches!(stray, Err(SendError::Unroutable(_))));
    template.convert_and_send("orders", "eu.placed", "now").await?;
    template.convert_and_send("orders", "us.placed", "later").delay(Duration::from_millis(20)).await?;

    assert_eq!(tap.expect::<String>().await, "now");
    let (message, info) = tap.expect_delivery().await;
    assert_eq!((&*message.body, &*info.exchange, &*info.routing_key), (&b"later"[..], "orders", "us.placed"));
    tap.expect_nothing().await;
    assert_eq!(rabbit.expect::<String>("placed").await, "now");
    Ok(())
}

#[rabbit_test]
async fn a_tap_leaves_the_alternate_exchange_its_messages(rabbit: Rabbit) -> anyhow::Result<()> {
    let topology = orders(ExchangeBuilder::topic("orders").alternate("rest")).with(ExchangeBuilder::fanout("rest"));
    rabbit.admin().declare(topology).await?;
    let (tap, rest) = (rabbit.tap("orders").await, rabbit.subscribe("rest", "").await);
    rabbit.template().convert_and_send("orders", "eu.lost", "stray").await?;
    assert_eq!(rest.expect_message().await.body, "stray");
    tap.expect_nothing().await;
    Ok(())
}

#[rabbit_test]
async fn a_parked_message_is_a_dead_letter(rabbit: Rabbit) -> anyhow::Result<()> {
    let refuse = Listener::new(async |_: String| Err::<(), _>(HandlerError::fatal("out of stock"))).queues("placed");
    rabbit.start(rabbit.app().topology(orders(ExchangeBuilder::topic("orders"))).listener(refuse)).await?;
    rabbit.template().convert_and_send("orders", "eu.placed", "one").await?;

    let letter = rabbit.expect_dead_letter("placed").await;
    assert_eq!((letter.reason.as_deref(), &*letter.routing_key), (Some("out of stock"), "eu.placed"));
    rabbit.expect_nothing("placed.dlq").await;
    Ok(())
}

#[rabbit_test]
async fn a_shared_dead_letter_queue_keeps_those_of_other_queues(rabbit: Rabbit) -> anyhow::Result<()> {
    let dying = |name| QueueBuilder::durable(name).ttl(Duration::ZERO).dead_letter_exchange("dlx");
    let topology = queues(["dead"])
        .with(dying("first"))
        .with(dying("second"))
        .with(ExchangeBuilder::fanout("dlx"))
        .with(BindingBuilder::bind("dead").to("dlx").build());
    rabbit.admin().declare(topology).await?;
    for queue in ["first", "second"] {
        rabbit.template().convert_and_send("", queue, queue).await?;
    }
    for queue in ["second", "first"] {
        let letter = rabbit.expect_dead_letter(queue).await;
        assert_eq!((&*letter.message.body, letter.reason.as_deref()), (queue.as_bytes(), Some("expired")));
    }
    Ok(())
}
