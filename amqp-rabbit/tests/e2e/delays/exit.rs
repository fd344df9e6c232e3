//! What becomes of a message when it is due, on any broker.

use amqp_rabbit::{Table, prelude::*, test::*};
use anyhow::Result;

use super::{COPIES, PARKING, SHORT, next_untouched};
use crate::{rig::*, sending::links};

fn orders() -> Topology {
    Topology::new()
        .with(ExchangeBuilder::direct("orders"))
        .with(["placed", "audit", "secret"].map(QueueBuilder::durable))
        .with(["placed", "audit", "secret"].map(|queue| BindingBuilder::bind(queue).to("orders").with(queue)))
}

#[rabbit_test]
async fn another_client_gets_it_as_it_was_sent_and_no_copy_stays(rabbit: Rabbit) -> Result<()> {
    let template = rabbit.template();
    template.admin().declare(orders()).await?;
    let mut message = Message::text("later").with_message_id("1").with_priority(9).with_header("CC", vec!["audit"]);
    message.properties.expiration = Some(PATIENCE * 2);
    message.properties.user_id = Some(rabbit.config().connection.credentials.username);
    for exchange in ["orders", ""] {
        template.send(exchange, "placed", message.clone()).header("BCC", vec!["secret"]).delay(SHORT * 5).await?;
        for queue in ["placed", "audit", "secret"] {
            assert_eq!(next_untouched(&template, queue).await?, (message.clone(), exchange.into(), "placed".into()));
        }
    }
    assert_eq!((depth(&template, COPIES).await, depth(&template, PARKING).await), (0, 0));
    Ok(())
}

#[rabbit_test]
async fn messages_with_one_delay_keep_their_order(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["due"]).await?;
    let sends = (0..500usize).map(|number| template.convert_and_send("", "due", &number).delay(SHORT * 10));
    template.send_all(sends).await.into_iter().collect::<Result<(), _>>()?;
    until_depth(&template, "due", 500).await;
    assert_eq!(numbers_in(&template, "due").await?, (0..500).collect::<Vec<_>>());
    Ok(())
}

#[rabbit_test]
async fn an_expiration_starts_at_the_destination(rabbit: Rabbit) -> Result<()> {
    let template = rabbit.template();
    template.admin().declare(QueueBuilder::durable("offers").with_dead_letter_queue()).await?;
    template.convert_and_send("", "offers", &1).expiration(Duration::from_millis(1)).delay(SHORT).await?;
    let deaths = next(&template, "offers.dlq").await?.deaths();
    assert_eq!(deaths.iter().map(|death| (&*death.queue, &*death.reason)).collect::<Vec<_>>(), [("offers", "expired")]);
    Ok(())
}

#[rabbit_test]
async fn one_with_no_route_is_parked_with_the_reason_and_can_be_replayed(rabbit: Rabbit) -> Result<()> {
    let template = rabbit.template();
    template.admin().declare(orders()).await?;
    let mut message = Message::text("later").with_message_id("1").with_header("CC", vec!["nobody"]);
    message.properties.expiration = Some(PATIENCE * 2);
    template.send("orders", "dropped", message.clone()).allow_unroutable().delay(SHORT).await?;
    template.send("orders", "plaecd", message.clone()).delay(SHORT).await?;
    until_depth(&template, PARKING, 1).await;

    let letters = template.dead_letters(PARKING).list().await?;
    let [letter] = &letters[..] else { panic!("{letters:?}") };
    assert_eq!((&*letter.exchange, &*letter.routing_key), ("orders", "plaecd"));
    assert_mentions(letter.reason.as_deref().unwrap_or_default(), &["no queue takes", "plaecd"]);
    assert_eq!(template.dead_letters(PARKING).replay().await?.left.len(), 1);

    template.admin().declare(BindingBuilder::bind("placed").to("orders").with("plaecd")).await?;
    assert_eq!(template.dead_letters(PARKING).replay().await?.replayed, 1);
    assert_eq!(next_untouched(&template, "placed").await?, (message, "orders".into(), "plaecd".into()));
    Ok(())
}

#[rabbit_test]
async fn those_for_a_destination_that_is_declared_anew_arrive_and_for_a_deleted_one_are_parked(
    rabbit: Rabbit,
) -> Result<()> {
    let template = connect(rabbit.config(), &["gone"]).await?;
    let admin = rabbit.admin();
    admin.declare(fanout("again")).await?;
    let wait = Duration::from_secs(3);
    for (exchange, key) in [("again", ""), ("", "again"), ("", "gone")] {
        template.convert_and_send(exchange, key, &1).delay(wait).await?;
    }
    admin.delete_queue("gone").await?;
    admin.delete_queue("again").await?;
    admin.delete_exchange("again").await?;
    admin.declare(fanout("again")).await?;
    until_depth(&template, "again", 2).await;
    until_depth(&template, PARKING, 1).await;

    assert_eq!(template.dead_letters(PARKING).or_to_queue("again").replay().await?.replayed, 1);
    assert_eq!(depth(&template, "again").await, 3);
    Ok(())
}

#[rabbit_test]
async fn a_full_queue_holds_up_no_other_and_gets_its_messages_once_there_is_room(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["other"]).await?;
    template.admin().declare(QueueBuilder::durable("full").max_length(40).overflow(Overflow::RejectPublish)).await?;
    let sends = (0..100u32).map(|number| template.convert_and_send("", "full", &number).delay(SHORT));
    template.send_all(sends).await.into_iter().collect::<Result<(), _>>()?;
    until_depth(&template, "full", 40).await;
    template.convert_and_send("", "other", &1).delay(SHORT).await?;
    assert_eq!(next_value::<u32>(&template, "other").await?, 1);

    let mut numbers = Vec::new();
    while numbers.len() < 100 {
        numbers.push(next_value::<u32>(&template, "full").await?);
    }
    numbers.sort_unstable();
    assert_eq!(numbers, (0..100).collect::<Vec<_>>());
    Ok(())
}

#[rabbit_test]
async fn an_instance_that_has_sent_nothing_takes_over_from_one_that_has_gone(rabbit: Rabbit) -> Result<()> {
    let sender = connect(rabbit.config(), &["due"]).await?;
    sender.convert_and_send("", "due", &1).delay(Duration::from_secs(3)).await?;
    sender.close().await;
    let successor = connect(rabbit.config(), &[]).await?;
    let (message, ..) = next_untouched(&successor, "due").await?;
    assert_eq!(message.properties.headers, Table::new());
    Ok(())
}

#[rabbit_test]
async fn an_instance_that_is_older_than_the_exit_takes_over_too(rabbit: Rabbit) -> Result<()> {
    let idle = connect(rabbit.config(), &["due"]).await?;
    let sender = connect(rabbit.config(), &[]).await?;
    sender.convert_and_send("", "due", &1).delay(Duration::from_secs(5)).await?;
    sender.close().await;
    let (message, ..) = next_untouched(&idle, "due").await?;
    assert_eq!(message.properties.headers, Table::new());
    Ok(())
}

#[rabbit_test]
async fn the_broker_delivers_for_a_sender_that_has_gone_and_a_listener_sees_no_trace(rabbit: Rabbit) -> Result<()> {
    // The copies and the ladder's own dead letters must stay out of the operator's queue.
    rabbit.admin().declare(orders().with(fanout("dead"))).await?;
    let policy = Policy::new("all", r"^amqp-rabbit\.").set("dead-letter-exchange", "dead");
    rabbit.set_policy(policy.set("overflow", "reject-publish")).await;
    let (listener, mut seen) = recorder("placed");
    rabbit.start(rabbit.app().listener(listener)).await?;

    let sender = RabbitTemplate::connect(rabbit.user("batch", Permissions::all()).await.config()).await?;
    let message = Message::text("later").with_message_id("1").with_priority(9);
    for key in ["nowhere", "placed"] {
        sender.send("orders", key, message.clone()).delay(Duration::from_secs(3)).await?;
    }
    sender.close().await;

    let (arrived, info) = seen.next().await;
    assert_eq!((arrived, &*info.exchange, &*info.routing_key), (message, "orders", "placed"));
    until_depth(&rabbit.template(), COPIES, 2).await;
    assert_eq!(depth(&rabbit.template(), "dead").await, 0);
    Ok(())
}

#[rabbit_test]
async fn a_close_amid_due_messages_loses_and_repeats_none(rabbit: Rabbit) -> Result<()> {
    let sender = connect(rabbit.config(), &["due"]).await?;
    let sends = (0..1000usize).map(|number| sender.convert_and_send("", "due", &number).delay(SHORT * 10));
    sender.send_all(sends).await.into_iter().collect::<Result<(), _>>()?;
    let successor = connect(rabbit.config(), &[]).await?;
    until(async || depth(&successor, "due").await > 0).await;
    sender.close().await;
    until(async || depth(&successor, "due").await >= 1000).await;
    successor.close().await;

    let template = rabbit.template();
    let exit = format!("amqp-rabbit.delay.exit.{}", rabbit.config().connection.credentials.username);
    assert_eq!(depth(&template, &exit).await, 0);
    let mut numbers = numbers_in(&template, "due").await?;
    numbers.sort_unstable();
    assert_eq!(numbers, (0..1000).collect::<Vec<_>>());
    Ok(())
}

#[rabbit_test]
async fn a_thousand_sends_to_a_hundred_exchanges_get_through_a_far_link(rabbit: Rabbit) -> Result<()> {
    let mut topology = Topology::from(QueueBuilder::durable("due"));
    for name in (0..100).map(|number| format!("e{number}")) {
        topology = topology.with(ExchangeBuilder::fanout(&name)).with(BindingBuilder::bind("due").to(&name));
    }
    rabbit.admin().declare(topology).await?;
    let link = links::link(&rabbit, links::FAR, links::FAST).await?;
    let template = connect(link.config(), &[]).await?;
    let send = |number: u32| template.convert_and_send(format!("e{}", number % 100), "", &number).delay(SHORT);
    futures::future::try_join_all((0..1000).map(|number| send(number).into_future())).await?;
    until_depth(&rabbit.template(), "due", 1000).await;
    Ok(())
}
