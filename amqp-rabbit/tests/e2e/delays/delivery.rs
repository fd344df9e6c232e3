//! Delays in real time, on any broker.

use amqp_rabbit::{prelude::*, test::*};
use anyhow::Result;

use super::SHORT;
use crate::rig::*;

#[rabbit_test]
async fn delays_work_on_any_exchange_are_never_early_and_short_ones_pass_long_ones(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["due"]).await?;
    let topology = Topology::new()
        .with([ExchangeBuilder::topic("plain"), ExchangeBuilder::topic("delayed").delayed()])
        .with(["plain", "delayed"].map(|exchange| BindingBuilder::bind("due").to(exchange).with("due")))
        .with(BindingBuilder::bind("due").to("amq.headers").where_all([("kind", "due")]));
    template.admin().declare(topology).await?;
    template.convert_and_send("", "due", "late").delay(PATIENCE * 2).await?;
    for exchange in ["", "plain", "delayed", "amq.headers"] {
        for delay in [1, 15, 70].map(Duration::from_millis) {
            let started = std::time::Instant::now();
            template.convert_and_send(exchange, "due", exchange).header("kind", "due").delay(delay).await?;
            assert_eq!(next_value::<String>(&template, "due").await?, exchange);
            // The broker counts in whole milliseconds.
            assert!(started.elapsed() + Duration::from_millis(1) >= delay, "{delay:?} on '{exchange}'");
        }
    }
    Ok(())
}

#[rabbit_test]
async fn a_handler_sees_a_delayed_message_as_it_was_sent(rabbit: Rabbit) -> Result<()> {
    let (listener, mut seen) = recorder("orders");
    let app = rabbit.app().topology(fanout("orders")).listener(listener).start().await?;
    let message = Message::text("later").with_message_id("1").with_priority(2).with_header("tenant", "a");
    for (exchange, key) in [("orders", "заказ.срок"), ("", "orders")] {
        app.template().send(exchange, key, message.clone()).delay(SHORT).await?;
        let (arrived, info) = seen.next().await;
        assert_eq!(arrived, message);
        assert_eq!((&*info.exchange, &*info.routing_key, info.attempt), (exchange, key, 1));
    }
    Ok(app.shutdown().await?)
}

#[rabbit_test]
async fn a_message_with_the_marks_of_an_earlier_delay_can_be_delayed_again(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["first", "second"]).await?;
    let deaths = ["00", "01"].map(|level| {
        let death = [("queue", format!("amqp-rabbit.delay.level.{level}")), ("reason", "expired".to_owned())];
        Value::Table(death.into())
    });
    let send = template.convert_and_send("", "second", &2).header("x-death", deaths.to_vec());
    send.header("amqp-rabbit-delay-queue", "first").header("amqp-rabbit-delay-00", true).delay(SHORT).await?;
    assert_eq!(next(&template, "second").await?.deaths(), []);
    assert_eq!(depth(&template, "first").await, 0);
    Ok(())
}

#[rabbit_test]
async fn a_missing_destination_or_a_delay_over_30_days_fails_the_send(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["orders"]).await?;
    assert_eq!(verdict(&template.convert_and_send("missing", "", &1).delay(SHORT).await), "404");
    assert_eq!(verdict(&template.convert_and_send("", "missing", &1).delay(SHORT).await), "unroutable");
    template.convert_and_send("", "missing", &1).delay(SHORT).allow_unroutable().await?;
    assert_eq!(verdict(&template.convert_and_send("", "", &1).delay(SHORT).await), "invalid");
    let too_long = template.convert_and_send("", "orders", &1).delay(amqp_rabbit::MAX_DELAY + Duration::from_millis(1));
    assert_mentions(too_long.await.unwrap_err(), &["30 days"]);
    template.convert_and_send("", "orders", &2).delay(Duration::ZERO).await?;
    assert_eq!(drain::<u32>(&template, "orders").await?, [2]);
    Ok(())
}

#[rabbit_test]
async fn after_100_messages_that_are_unroutable_when_due_a_good_one_arrives(rabbit: Rabbit) -> Result<()> {
    let template = rabbit.template();
    template.admin().declare(fanout("good").with(ExchangeBuilder::direct("unbound"))).await?;
    let send =
        |exchange, number: u32| template.convert_and_send(exchange, "", &number).delay(Duration::from_millis(10));
    template.send_all((0..100).map(|number| send("unbound", number))).await.into_iter().collect::<Result<(), _>>()?;
    send("good", 100).await?;
    assert_eq!(next_value::<u32>(&template, "good").await?, 100);
    until_depth(&template, super::PARKING, 100).await;
    Ok(())
}

#[rabbit_test]
async fn a_destination_that_was_deleted_and_declared_again_still_gets_its_messages(rabbit: Rabbit) -> Result<()> {
    let template = rabbit.template();
    for round in 0..2 {
        template.admin().declare(QueueBuilder::durable("orders")).await?;
        template.convert_and_send("", "orders", &round).delay(Duration::from_millis(10)).await?;
        assert_eq!(next_value::<u32>(&template, "orders").await?, round);
        template.admin().delete_queue("orders").await?;
    }
    Ok(())
}

#[rabbit_test]
async fn a_delayed_message_that_expires_later_shows_only_that_death(rabbit: Rabbit) -> Result<()> {
    let template = rabbit.template();
    template
        .admin()
        .declare(QueueBuilder::durable("offers").ttl(Duration::from_millis(1)).with_dead_letter_queue())
        .await?;
    template.convert_and_send("", "offers", &1).delay(Duration::from_millis(10)).await?;
    let deaths = next(&template, "offers.dlq").await?.deaths();
    assert_eq!(deaths.iter().map(|death| (&*death.queue, &*death.exchange)).collect::<Vec<_>>(), [("offers", "")]);
    Ok(())
}

#[rabbit_test(multi_thread)]
async fn senders_that_declare_the_ladder_at_the_same_time_all_succeed(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["due"]).await?;
    let send = async |number: usize| {
        anyhow::Ok(connect(rabbit.config(), &[]).await?.convert_and_send("", "due", &number).delay(SHORT).await?)
    };
    futures::future::try_join_all((0..4).map(send)).await?;
    until_depth(&template, "due", 4).await;
    Ok(())
}

#[rabbit_test]
async fn a_delayed_send_fails_by_its_deadline_in_an_outage_and_works_after_it(rabbit: Rabbit) -> Result<()> {
    let proxy = Proxy::start(rabbit.config()).await?;
    let template = connect(proxy.config(), &["due"]).await?;
    let (send, mut events) =
        (|number: u32| template.convert_and_send("", "due", &number).delay(SHORT), template.events());
    proxy.shut();
    until_disconnected(&mut events, amqp_rabbit::ConnectionRole::Publishing).await;
    assert_eq!(verdict(&send(1).timeout(BRIEF).await), "not sent");
    let waiting = tokio::spawn(send(2).into_future());
    proxy.reopen();
    waiting.await??;
    assert_eq!(next_value::<u32>(&template, "due").await?, 2);
    Ok(())
}
