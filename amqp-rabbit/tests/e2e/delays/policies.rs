//! Delays under the policies that operators set on everything.

use std::time::Instant;

use amqp_rabbit::{prelude::*, test::*};
use anyhow::Result;

use super::{SHORT, next_untouched};
use crate::rig::*;

/// A policy for the ladder alone, so that the destination keeps what arrives.
fn on_ladder() -> Policy {
    Policy::new("blanket", r"^amqp-rabbit\.").apply_to(ApplyTo::Queues)
}

/// Sends `count` messages, and checks that each arrives once and none is early.
async fn assert_all_arrive_after(rabbit: &Rabbit, count: u32, delay: Duration) -> Result<()> {
    let (listener, mut seen) = recorder("due");
    let template = rabbit.start(rabbit.app().topology(fanout("due")).listener(listener)).await?.template();
    // Declaring the ladder takes a while, which must not count toward the delay.
    template.delays().declare(delay, &[rabbit.config().connection.credentials.username]).await?;
    let started = Instant::now();
    let sends = (0..count).map(|number| template.convert_and_send("due", "key", &number).delay(delay));
    template.send_all(sends).await.into_iter().collect::<Result<(), _>>()?;

    let mut bodies = std::collections::HashSet::new();
    for _ in 0..count {
        let (message, info) = seen.next().await;
        assert!(started.elapsed() >= delay, "early, after {:?}", started.elapsed());
        assert_eq!(info.routing_key, "key");
        assert!(bodies.insert(message.body), "a repeat");
    }
    assert_eq!(depth(&template, super::COPIES).await, 0);
    Ok(())
}

#[rabbit_test]
async fn a_message_ttl_makes_none_early(rabbit: Rabbit) -> Result<()> {
    rabbit.set_policy(on_ladder().set("message-ttl", 500)).await;
    assert_all_arrive_after(&rabbit, 10, Duration::from_millis(2560)).await
}

#[rabbit_test]
async fn a_length_limit_that_drops_the_head_makes_none_early(rabbit: Rabbit) -> Result<()> {
    rabbit.set_policy(on_ladder().set("max-length", 5).set("overflow", "drop-head")).await;
    assert_all_arrive_after(&rabbit, 200, Duration::from_millis(2560)).await
}

#[rabbit_test]
async fn an_expiry_deletes_no_level_while_a_sender_runs(rabbit: Rabbit) -> Result<()> {
    // With the limit, reading a level must not release its first message either.
    rabbit.set_policy(on_ladder().set("expires", 8000).set("delivery-limit", 3)).await;
    assert_all_arrive_after(&rabbit, 10, Duration::from_millis(20_480)).await
}

#[rabbit_test]
async fn an_expiry_deletes_no_level_that_another_instance_has_added(rabbit: Rabbit) -> Result<()> {
    rabbit.set_policy(on_ladder().set("expires", 12_000)).await;
    let lasting = connect(rabbit.config(), &["due"]).await?;
    lasting.convert_and_send("", "due", &1).delay(SHORT).await?;
    assert_eq!(next_value::<u32>(&lasting, "due").await?, 1);

    let passing = connect(rabbit.config(), &[]).await?;
    passing.convert_and_send("", "due", &2).delay(Duration::from_millis(20_480)).await?;
    passing.close().await;
    assert_eq!(next_value::<u32>(&lasting, "due").await?, 2);
    Ok(())
}

#[rabbit_test]
async fn a_dead_letter_exchange_and_key_change_nothing(rabbit: Rabbit) -> Result<()> {
    let template = rabbit.template();
    let bound = BindingBuilder::bind("due").to("amq.direct").with("key");
    template.admin().declare(fanout("dead").with(QueueBuilder::durable("due")).with(bound)).await?;
    let policy = on_ladder().set("dead-letter-exchange", "dead").set("dead-letter-routing-key", "lost");
    rabbit.set_policy(policy).await;

    let message = Message::text("later").with_message_id("1").with_header("CC", vec!["other"]);
    template.send("amq.direct", "key", message.clone()).delay(SHORT).await?;
    assert_eq!(next_untouched(&template, "due").await?, (message, "amq.direct".into(), "key".into()));
    assert_eq!(depth(&template, "dead").await, 0);
    Ok(())
}

#[rabbit_test]
async fn copies_neither_jam_the_fallback_nor_become_dead_letters(rabbit: Rabbit, broker: Broker) -> Result<()> {
    rabbit.admin().declare(fanout("dead").with(fanout("due"))).await?;
    rabbit.set_policy(on_ladder().set("overflow", "reject-publish").set("dead-letter-exchange", "dead")).await;
    let sender = RabbitTemplate::connect(rabbit.user("batch", Permissions::all()).await.config()).await?;
    let hour = Duration::from_hours(1);
    let sends = (0..10_100).map(|number| sender.convert_and_send("due", "", &number).delay(hour));
    sender.send_all(sends).await.into_iter().collect::<Result<(), _>>()?;
    sender.close().await;

    broker.advance(hour * 48).await;
    let template = rabbit.template();
    until_depth(&template, "due", 10_100).await;
    assert_eq!((depth(&template, "dead").await, depth(&template, super::COPIES).await), (0, 0));
    Ok(())
}
