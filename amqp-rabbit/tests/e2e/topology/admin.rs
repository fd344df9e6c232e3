//! What the builders make of a broker, and the admin's calls.

use amqp_rabbit::{AdminError, prelude::*, test::*};
use anyhow::Result;

use crate::rig::*;

#[rabbit_test]
async fn a_topology_written_backwards_routes_by_each_exchange_type(rabbit: Rabbit) -> Result<()> {
    let queues = ["direct", "topic", "fanout", "all", "any"];
    let topology = Topology::new()
        .with(BindingBuilder::bind("direct").to("by-key").with_keys(["eu.order", "other"]))
        .with(BindingBuilder::bind("topic").to("by-pattern").with("*.order"))
        .with(BindingBuilder::bind("fanout").to("front"))
        .with(BindingBuilder::bind("all").to("by-header").where_all([("a", 1), ("b", 2)]))
        .with(BindingBuilder::bind("any").to("by-header").where_any([("a", 1), ("b", 2)]))
        .with(["by-key", "by-pattern", "by-header"].map(|name| BindingBuilder::bind_exchange(name).to("front")))
        .with(queues.map(QueueBuilder::durable))
        .with([ExchangeBuilder::direct("by-key").internal(), ExchangeBuilder::topic("by-pattern")])
        .with([ExchangeBuilder::headers("by-header"), ExchangeBuilder::fanout("front").durable(false)]);
    let template = rabbit.template();
    template.admin().declare(&topology).await?;
    template.admin().declare(topology).await?;

    template.convert_and_send("front", "eu.order", &1).header("a", 1).header("b", 2).await?;
    template.convert_and_send("front", "us.order", &2).header("a", 1).await?;
    template.convert_and_send("front", "us.refund", &3).await?;
    for (queue, expected) in queues.into_iter().zip([&[1][..], &[1, 2], &[1, 2, 3], &[1], &[1, 2]]) {
        assert_eq!(drain::<u32>(&template, queue).await?, expected, "{queue}");
    }
    Ok(())
}

#[rabbit_test]
async fn a_custom_exchange_type_is_used_or_refused_by_name(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["shard"]).await?;
    let hashing = Topology::from(ExchangeBuilder::custom("hashing", "x-consistent-hash"));
    template.admin().declare(hashing.with(BindingBuilder::bind("shard").to("hashing").with("1"))).await?;
    let refused = soon(template.admin().declare(ExchangeBuilder::custom("odd", "x-unheard-of"))).await;
    assert_mentions(refused.unwrap_err(), &["exchange 'odd'", "x-unheard-of"]);
    template.convert_and_send("hashing", "any", &1).await?;
    assert_eq!(depth(&template, "shard").await, 1);
    Ok(())
}

#[rabbit_test]
async fn queue_arguments_take_effect(rabbit: Rabbit) -> Result<()> {
    let template = rabbit.template();
    let topology = Topology::new()
        .with(QueueBuilder::durable("short").max_length(1).with_dead_letter_queue())
        .with(QueueBuilder::durable("small").max_length_bytes(1).with_dead_letter_queue())
        .with(QueueBuilder::durable("brief").ttl(Duration::from_millis(1)).with_dead_letter_queue())
        .with(QueueBuilder::durable("ranked").max_priority(5).expires(PATIENCE * 4).single_active_consumer());
    template.admin().declare(topology).await?;
    for queue in ["short", "small", "brief", "ranked"] {
        for number in [1, 2] {
            template.convert_and_send("", queue, &number).priority(number).await?;
        }
    }
    for (queue, reason) in [("short.dlq", "maxlen"), ("small.dlq", "maxlen"), ("brief.dlq", "expired")] {
        let letter = next(&template, queue).await?;
        assert_eq!((&*letter.body, &*letter.deaths()[0].reason), (&b"1"[..], reason));
    }
    assert_eq!(drain::<u32>(&template, "ranked").await?, [2, 1]);
    Ok(())
}

#[rabbit_test]
async fn the_admin_counts_purges_unbinds_and_deletes(rabbit: Rabbit) -> Result<()> {
    let (template, admin) = (rabbit.template(), rabbit.admin());
    admin.declare(fanout("orders")).await?;
    let send = || template.convert_and_send("orders", "", &1);
    template.send_all([send(), send()]).await;
    let info = admin.queue_info("orders").await?.expect("no queue");
    assert_eq!((&*info.name, info.messages, info.consumers), ("orders", 2, 0));
    assert_eq!(admin.purge_queue("orders").await?, 2);

    send().await?;
    admin.unbind(&BindingBuilder::bind("orders").to("orders").build()).await?;
    assert_eq!(verdict(&send().await), "unroutable");
    admin.delete_exchange("orders").await?;
    assert_eq!(verdict(&send().await), "404");
    assert_eq!(admin.delete_queue("orders").await?, 1);

    assert_eq!(admin.queue_info("orders").await?, None);
    assert_eq!(admin.delete_queue("orders").await?, 0);
    admin.delete_exchange("orders").await?;
    assert!(matches!(admin.purge_queue("orders").await, Err(AdminError::NotFound { .. })));
    Ok(())
}

#[rabbit_test]
async fn a_missing_queue_with_the_longest_name_is_still_none(rabbit: Rabbit) -> Result<()> {
    assert_eq!(rabbit.admin().queue_info(&"q".repeat(255)).await?, None);
    Ok(())
}

#[rabbit_test]
async fn failing_and_cancelled_calls_harm_no_others_and_use_up_no_channels(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config().channel_max(4), &["present"]).await?;
    let (admin, mut events) = (template.admin(), template.events());
    for turns in 0..50 {
        cancel_after(turns % 5, admin.queue_info("missing")).await;
    }
    let calls = (0..100).map(|number| admin.queue_info(["present", "missing"][number % 2]));
    for (number, info) in futures::future::try_join_all(calls).await?.iter().enumerate() {
        assert_eq!(info.is_some(), number % 2 == 0);
    }
    assert_eq!(cancel_after(1, events.recv()).await, None);
    Ok(())
}

#[rabbit_test]
async fn names_and_arguments_that_cannot_be_sent_are_refused(rabbit: Rabbit) -> Result<()> {
    let admin = rabbit.admin();
    admin.declare(QueueBuilder::durable("declared.last")).await?;
    assert_mentions(admin.delete_queue("").await.unwrap_err(), &["empty"]);
    assert_mentions(admin.delete_exchange(&"x".repeat(256)).await.unwrap_err(), &["255"]);
    let huge = QueueBuilder::durable("huge").with_argument("note", "x".repeat(200_000));
    assert_mentions(admin.declare(huge).await.unwrap_err(), &["queue 'huge'", "frame"]);

    let unsound = [QueueBuilder::durable("sound"), QueueBuilder::durable("unsound").quorum().exclusive()];
    assert!(matches!(admin.declare(unsound).await, Err(AdminError::Invalid(_))));
    assert_eq!(admin.queue_info("sound").await?, None);
    assert!(admin.queue_info("declared.last").await?.is_some());
    Ok(())
}

#[rabbit_test]
async fn an_anonymous_queue_is_ours_alone_and_ends_with_the_connection(rabbit: Rabbit) -> Result<()> {
    let (template, queue) = (connect(rabbit.config(), &[]).await?, QueueBuilder::anonymous().build());
    template.admin().declare(&queue).await?;
    assert_mentions(rabbit.admin().purge_queue(&queue.name).await.unwrap_err(), &["405"]);
    template.close().await;
    until(|| async { matches!(rabbit.admin().queue_info(&queue.name).await, Ok(None)) }).await;
    Ok(())
}

#[rabbit_test]
async fn a_delegate_on_the_raw_channel_runs_on_the_callers_runtime(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["work"]).await?;
    template.convert_and_send("", "work", &1).await?;
    let (raw, (record, mut seen)) = (template.admin().raw_channel().await?, Seen::new());
    let consumer = raw.basic_consume("work".into(), "".into(), Default::default(), Default::default()).await?;
    consumer.set_delegate(move |_| {
        let record = record.clone();
        async move { record(std::thread::current().id()).await }
    });
    assert_eq!(seen.next().await, std::thread::current().id());
    Ok(())
}
