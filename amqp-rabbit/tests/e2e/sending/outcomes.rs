//! Each way a send can end on a healthy broker, and the order of sends.

use amqp_rabbit::{prelude::*, test::*};
use anyhow::Result;

use crate::rig::*;

#[rabbit_test]
async fn a_confirmed_send_is_in_its_queue(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["заказы"]).await?;
    template.convert_and_send("", "заказы", "один").await?;
    assert_eq!(drain::<String>(&template, "заказы").await?, ["один"]);
    Ok(())
}

#[rabbit_test]
async fn an_unroutable_send_gives_the_message_back(rabbit: Rabbit) -> Result<()> {
    let body = vec![7_u8; 300_000];
    let sent = rabbit.template().convert_and_send("amq.direct", "nobody", &body).header("tenant", "a").await;
    let Err(SendError::Unroutable(returned)) = &sent else { panic!("{sent:?}") };
    assert_eq!((returned.code, &*returned.text), (312, "NO_ROUTE"));
    assert_eq!((&*returned.exchange, &*returned.routing_key), ("amq.direct", "nobody"));
    assert_eq!(returned.message.body, body);
    assert_eq!(returned.message.header::<String>("tenant")?.as_deref(), Some("a"));
    assert_mentions(sent.unwrap_err(), &["amq.direct", "nobody", "allow_unroutable"]);
    Ok(())
}

#[rabbit_test]
async fn an_empty_message_is_returned_too(rabbit: Rabbit) -> Result<()> {
    assert_eq!(verdict(&rabbit.template().send("", "nobody", Message::default()).await), "unroutable");
    Ok(())
}

#[rabbit_test]
async fn unroutable_sends_can_be_allowed_by_the_send_or_the_configuration(rabbit: Rabbit) -> Result<()> {
    rabbit.template().convert_and_send("", "nobody", &1).allow_unroutable().await?;
    let lax = connect(rabbit.config().mandatory(false), &[]).await?;
    lax.convert_and_send("", "nobody", &1).await?;
    assert_eq!(verdict(&lax.convert_and_send("", "nobody", &1).mandatory().await), "unroutable");
    Ok(())
}

#[rabbit_test]
async fn a_message_that_an_alternate_exchange_takes_is_routed(rabbit: Rabbit) -> Result<()> {
    let template = rabbit.template();
    template.admin().declare(fanout("strays").with(ExchangeBuilder::direct("orders").alternate("strays"))).await?;
    template.convert_and_send("orders", "unbound", &1).await?;
    assert_eq!(drain::<u32>(&template, "strays").await?, [1]);
    Ok(())
}

#[rabbit_test]
async fn a_full_queue_nacks_and_the_sends_around_it_succeed(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["roomy"]).await?;
    template.admin().declare(QueueBuilder::durable("full").max_length(1).overflow(Overflow::RejectPublish)).await?;
    let sends = ["full", "roomy", "full", "roomy"].map(|queue| template.convert_and_send("", queue, &1));
    let outcomes = template.send_all(sends).await;
    assert_eq!(outcomes.iter().map(verdict).collect::<Vec<_>>(), ["ok", "ok", "nacked", "ok"]);
    assert!(outcomes[2].as_ref().is_err_and(SendError::is_transient));
    Ok(())
}

#[rabbit_test]
async fn of_20_000_sends_in_flight_exactly_the_2_000_unroutable_fail(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config().max_pending(20_000), &["orders"]).await?;
    let queue_of = |number| if number % 10 == 0 { "nobody" } else { "orders" };
    let outcomes = template.send_all((0..20_000).map(|n| template.convert_and_send("", queue_of(n), &n))).await;
    assert_eq!(outcomes.len(), 20_000);
    for (number, outcome) in outcomes.iter().enumerate() {
        match outcome {
            Err(SendError::Unroutable(returned)) if number % 10 == 0 => {
                assert_eq!(returned.message.body, number.to_string());
            }
            outcome => assert!(outcome.is_ok() && number % 10 != 0, "send {number}: {outcome:?}"),
        }
    }
    assert_eq!(depth(&template, "orders").await, 18_000);
    Ok(())
}

#[rabbit_test]
async fn a_return_finds_its_send_when_only_a_header_differs(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["wanted"]).await?;
    template.admin().declare(BindingBuilder::bind("wanted").to("amq.headers").where_all([("wanted", true)])).await?;
    let send = |n| template.convert_and_send("amq.headers", "", "same").message_id("same").header("wanted", n % 3 > 0);
    for (number, outcome) in template.send_all((0..600).map(send)).await.iter().enumerate() {
        assert_eq!(verdict(outcome), if number % 3 > 0 { "ok" } else { "unroutable" }, "send {number}");
    }
    Ok(())
}

#[rabbit_test]
async fn pipelined_sends_keep_their_order_over_new_exchanges_and_growing_bodies(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["ordered"]).await?;
    for exchange in (0..12).map(|number| format!("exchange-{number}")) {
        let binding = BindingBuilder::bind("ordered").to(&exchange);
        template.admin().declare(Topology::new().with(ExchangeBuilder::fanout(&exchange)).with(binding)).await?;
    }
    let bodies: Vec<_> = (0..300).map(|number| format!("{number:0width$}", width = number / 10 * 100)).collect();
    let sends =
        bodies.iter().enumerate().map(|(n, body)| template.convert_and_send(format!("exchange-{}", n / 25), "", body));
    template.send_all(sends).await.into_iter().collect::<Result<(), _>>()?;
    assert!(numbers_in(&template, "ordered").await?.into_iter().eq(0..300));
    Ok(())
}

#[rabbit_test]
async fn enqueued_sends_go_on_when_their_handles_and_the_template_are_dropped(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["orders"]).await?;
    for number in 0..100 {
        drop(template.convert_and_send("", "orders", &number).enqueue().await);
    }
    drop(template);
    until_depth(&rabbit.template(), "orders", 100).await;
    Ok(())
}

#[rabbit_test]
async fn close_flushes_and_later_sends_fail_at_once(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["orders"]).await?;
    let pending = template.convert_and_send("", "orders", &1).enqueue().await;
    template.close().await;
    pending.await?;
    let late = soon(template.convert_and_send("", "orders", &2)).await;
    assert_eq!(verdict(&late), "closed");
    assert!(!late.unwrap_err().is_transient());
    assert!(!template.health().ready);
    assert_eq!(drain::<u32>(&rabbit.template(), "orders").await?, [1]);
    Ok(())
}

#[rabbit_test]
async fn a_message_larger_than_the_whole_window_is_still_sent(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config().max_pending_bytes(1000).frame_max(8192), &["large"]).await?;
    let body: Vec<u8> = (0..1_000_000_u32).map(|number| (number % 251) as u8).collect();
    template.convert_and_send("", "large", &body).await?;
    assert!(next(&template, "large").await?.body == body);
    Ok(())
}

#[rabbit_test]
async fn sends_use_the_default_exchange_and_key(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config().routing_key("first"), &["first", "second"]).await?;
    template.admin().declare(fanout("third")).await?;
    template.convert_and_send_default(&1).await?;
    template.convert_and_send_default(&2).routing_key("second").await?;
    template.clone().with_default_route("third", "").send_default(Message::new("3")).await?;
    for (queue, number) in [("first", 1), ("second", 2), ("third", 3)] {
        assert_eq!(drain::<u32>(&template, queue).await?, [number]);
    }
    Ok(())
}

#[rabbit_test]
async fn a_timeout_of_duration_max_means_no_deadline(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["orders"]).await?;
    template.convert_and_send("", "orders", &1).timeout(Duration::MAX).await?;
    assert!(template.receive("orders").timeout(Duration::MAX).await?.is_some());
    Ok(())
}

#[rabbit_test(multi_thread)]
async fn a_backlog_to_a_quorum_queue_is_not_overtaken_on_a_new_channel(rabbit: Rabbit) -> Result<()> {
    let template = rabbit.template();
    template.admin().declare(QueueBuilder::durable("ordered").quorum()).await?;
    // Each body that is too large for a dry run goes out on a channel with nothing pending.
    let body = |number: usize| {
        let zeros = if number % 600 == 299 { 4 << (20 + number / 1200) } else { 600 + number / 300 };
        format!("{}{number}", "0".repeat(zeros))
    };
    let outcomes = template.send_all((0..1800).map(|n| template.convert_and_send("", "ordered", &body(n)))).await;
    outcomes.into_iter().collect::<Result<(), _>>()?;
    until_depth(&template, "ordered", 1800).await;
    assert!(numbers_in(&template, "ordered").await?.into_iter().eq(0..1800));
    Ok(())
}
