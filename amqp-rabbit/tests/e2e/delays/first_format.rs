//! What version 0.1.0 has left in a broker, under today's code.
//!
//! The files in `first_format/` were recorded once, from a program built against commit e91a75b, on RabbitMQ 4.2.5.
//! `topology.json` is the broker's export afterwards. `messages.json` has its publishes as read off the socket, with
//! the property bytes in base64; `reads_as` spells them out. Never edit them.
//!
//! | Message | The program had |
//! |---|---|
//! | `to-exchange`, `to-queue` | Sent it with the key `placed` and a delay of 1.5 s, to `orders` or by the default exchange |
//! | `far` | Sent it as `to-exchange`, with a delay of 2 minutes |
//! | `retry` | Failed it twice on `work`, and asked for a retry after 1.5 s |
//! | `parked` | Failed it for good on `work` |

use std::time::Instant;

use amqp_rabbit::{TopologyMode, prelude::*, test::*};
use amqp_template::SharedParts;
use amqp_transport::Publication;
use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::{COPIES, PARKING, SHORT};
use crate::rig::*;

const DELAY: Duration = Duration::from_millis(1500);

async fn load_topology(rabbit: &Rabbit) {
    rabbit.import_definitions(include_str!("first_format/topology.json")).await;
}

/// Publishes recorded messages again, byte for byte.
async fn load_messages(rabbit: &Rabbit, ids: &[&str]) -> Result<()> {
    let recorded: serde_json::Value = serde_json::from_str(include_str!("first_format/messages.json"))?;
    let channel = rabbit.template().connections().consuming().connected().await?.channel().await?;
    channel.begin_transactions().await?;
    for id in ids {
        let field = |name: &str| recorded[id][name].as_str().expect("not recorded").to_owned();
        let write_properties =
            |out: &mut Vec<u8>| BASE64_STANDARD.decode_vec(field("properties"), out).map_err(|error| error.to_string());
        let body = field("body").into();
        channel
            .publish(&Publication::new(&field("exchange"), &field("routing_key"), true, write_properties, body)?)
            .await?;
    }
    channel.commit().await?;
    Ok(channel.close().await?)
}

/// What each recorded message has. The first format kept an expiration only as a header.
fn common(id: &str) -> Message {
    Message::text(format!("body of {id}"))
        .with_message_id(id)
        .with_correlation_id("c-7")
        .with_priority(7)
        .with_header("tenant", 7i64)
        .with_header("x-original-expiration", "600000")
}

fn delayed(id: &str) -> Message {
    common(id).with_header("CC", vec!["audit"])
}

fn copied(id: &str) -> Message {
    common(id)
        .with_header("x-original-cc", vec!["audit"])
        .with_header("x-original-exchange", "orders")
        .with_header("x-original-routingKey", "work")
        .with_header("x-original-queue", "work")
}

fn failed(id: &str, attempts: i64, reason: &str) -> Message {
    copied(id).with_header("retry-count", attempts).with_header("x-exception-message", reason)
}

#[rabbit_test]
async fn its_delayed_messages_arrive_whole_beside_new_ones(rabbit: Rabbit) -> Result<()> {
    load_topology(&rabbit).await;
    let template = rabbit.template();
    let (record, mut seen) = Seen::new();
    let handler = move |message: Message, info: DeliveryInfo| record((message, info, Instant::now()));
    rabbit.start(rabbit.app().listener(Listener::new(handler).queues("placed"))).await?;
    let new = Message::text("body of new").with_message_id("new");

    let started = Instant::now();
    load_messages(&rabbit, &["to-exchange", "to-queue"]).await?;
    template.send("orders", "placed", new.clone()).delay(DELAY).await?;

    let mut arrivals = seen.take(3).await;
    arrivals.sort_by_key(|(message, ..)| message.properties.message_id.clone());
    let expected = [(new, "orders"), (delayed("to-exchange"), "orders"), (delayed("to-queue"), "")];
    for ((message, info, time), expected) in arrivals.into_iter().zip(expected) {
        assert_eq!((message, &*info.exchange), expected);
        assert_eq!((&*info.routing_key, info.attempt), ("placed", 1));
        assert!(time - started >= DELAY);
    }
    assert_eq!(next(&template, "audit").await?, delayed("to-exchange"));
    Ok(())
}

#[rabbit_test]
async fn its_messages_are_on_time(rabbit: Rabbit, broker: Broker) -> Result<()> {
    load_topology(&rabbit).await;
    let template = rabbit.template();
    let (delay, margin) = (Duration::from_secs(120), Duration::from_millis(50));
    template.convert_and_send("", "work", &1).delay(delay * 2).await?;

    let before = broker.overview().await.clock;
    load_messages(&rabbit, &["far"]).await?;
    let loading = broker.overview().await.clock - before;
    broker.advance(delay - loading - margin).await;
    let is_waiting = depth(&template, "placed").await == 0;
    assert!(is_waiting || broker.overview().await.clock - before >= delay, "it is early");
    broker.advance(loading + margin).await;
    assert_eq!(template.receive("placed").await?, Some(delayed("far")));
    Ok(())
}

#[rabbit_test]
async fn its_waiting_messages_are_counted_with_new_ones(rabbit: Rabbit) -> Result<()> {
    load_topology(&rabbit).await;
    let template = rabbit.template();
    template.convert_and_send("orders", "placed", &1).delay(Duration::from_secs(60)).await?;
    load_messages(&rabbit, &["far"]).await?;

    let waiting = template.delays().waiting().await?;
    let used: Vec<_> = waiting.levels.iter().filter(|level| level.messages > 0).map(|level| &*level.queue).collect();
    assert_eq!(used, ["amqp-rabbit.delay.level.12", "amqp-rabbit.delay.13"]);
    assert_eq!((waiting.messages(), waiting.longest_wait()), (2, Duration::from_millis(163_830)));
    Ok(())
}

#[rabbit_test]
async fn its_retry_goes_on_counting_through_the_new_ladder(rabbit: Rabbit) -> Result<()> {
    load_topology(&rabbit).await;
    let (tell, mut seen) = probe();
    let fail = move |message: Message, info: DeliveryInfo| {
        tell.tell((message, info, Instant::now()));
        std::future::ready(Err::<(), _>(HandlerError::retry_after(SHORT, "still down")))
    };
    rabbit.start(rabbit.app().listener(Listener::new(fail).queues("work").retry(RetryPolicy::attempts(4)))).await?;

    let started = Instant::now();
    load_messages(&rabbit, &["retry"]).await?;
    for (attempt, reason) in [(3, "the database is down"), (4, "still down")] {
        let (message, info, time) = seen.next().await;
        assert_eq!(message, failed("retry", i64::from(attempt) - 1, reason));
        assert_eq!((&*info.exchange, &*info.routing_key, info.attempt), ("orders", "work", attempt));
        assert!(time - started >= DELAY);
    }
    assert_eq!(next(&rabbit.template(), "work.dlq").await?, failed("retry", 4, "still down"));
    assert_eq!(depth(&rabbit.template(), "audit").await, 0);
    Ok(())
}

#[rabbit_test]
async fn its_parked_copy_is_listed_and_replayed(rabbit: Rabbit) -> Result<()> {
    load_topology(&rabbit).await;
    load_messages(&rabbit, &["parked"]).await?;
    let template = rabbit.template();

    let letters = template.dead_letters("work.dlq").list().await?;
    let [letter] = &letters[..] else { panic!("{letters:?}") };
    assert_eq!(letter.message, failed("parked", 1, "a negative amount"));
    let origin = json!([letter.queue, letter.exchange, letter.routing_key, letter.reason]);
    assert_eq!(origin, json!(["work", "orders", "work", "a negative amount"]));

    let (listener, mut seen) = recorder("work");
    rabbit.start(rabbit.app().listener(listener)).await?;
    assert_eq!(template.dead_letters("work.dlq").replay().await?.replayed, 1);
    let (message, info) = seen.next().await;
    assert_eq!(message, copied("parked"));
    assert_eq!((&*info.exchange, &*info.routing_key, info.attempt), ("orders", "work", 1));
    Ok(())
}

async fn user_who_may_not_configure(rabbit: &Rabbit) -> TestUser {
    let ladder = r"^amqp-rabbit\.delay\.";
    let rights = Permissions::none().write(format!("{ladder}|^orders$|^work$")).read(format!("{ladder}|^work$"));
    rabbit.user("shop", rights).await
}

#[rabbit_test]
async fn an_operators_ladder_still_serves_a_user_who_may_not_configure(rabbit: Rabbit) -> Result<()> {
    load_topology(&rabbit).await;
    let user = user_who_may_not_configure(&rabbit).await;
    let delay = SHORT * 10;

    for mode in [TopologyMode::Verify, TopologyMode::Leave] {
        let (tell, mut seen) = probe();
        let fail_once = move |message: Message, info: DeliveryInfo| {
            let outcome = if info.attempt == 1 { Err(HandlerError::retry_after(delay, "not yet")) } else { Ok(()) };
            tell.tell((message, info, Instant::now()));
            std::future::ready(outcome)
        };
        let mut config = user.config();
        config.topology_mode = mode;
        let app = user.start(RabbitApp::new(config).listener(Listener::new(fail_once).queues("work"))).await?;

        let sent = Message::text("later").with_message_id("1").with_priority(7).with_expiration(PATIENCE * 2);
        let started = Instant::now();
        app.template().send("orders", "work", sent.clone()).delay(delay).await?;
        for attempt in [1, 2] {
            let (message, info, time) = seen.next().await;
            assert_eq!((&*info.exchange, &*info.routing_key, info.attempt), ("orders", "work", attempt));
            assert!(attempt > 1 || message == sent, "{message:?}");
            assert!(time - started >= delay * attempt);
        }
        app.shutdown().await?;
    }
    assert_eq!(rabbit.admin().queue_info(PARKING).await?, None);
    Ok(())
}

#[rabbit_test]
async fn a_running_sender_moves_to_the_ladder_that_its_operator_declares(rabbit: Rabbit, broker: Broker) -> Result<()> {
    load_topology(&rabbit).await;
    let user = user_who_may_not_configure(&rabbit).await;
    let mut config = user.config();
    config.topology_mode = TopologyMode::Verify;
    let template = RabbitTemplate::connect(config).await?;
    template.convert_and_send("orders", "work", &1).delay(SHORT).await?;
    assert_eq!(next_value::<u32>(&template, "work").await?, 1);

    rabbit.template().delays().declare(SHORT, &[user.name()]).await?;
    let exit = format!("amqp-rabbit.delay.exit.{}", user.name());
    until(async || {
        broker.advance(Duration::from_secs(30)).await;
        broker.queue(&exit).await.is_some_and(|exit| exit.consumers == 1)
    })
    .await;
    for level in 0..=13 {
        rabbit.admin().delete_exchange(&format!("amqp-rabbit.delay.{level:02}")).await?;
    }
    template.convert_and_send("orders", "work", &2).delay(SHORT).await?;
    assert_eq!(next_value::<u32>(&template, "work").await?, 2);
    assert_eq!(depth(&template, COPIES).await, 0);
    Ok(())
}
