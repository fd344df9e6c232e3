//! Long delays on the bundled broker's clock, with the plugin and without, and through faults.

use amqp_rabbit::{prelude::*, test::*};
use anyhow::Result;

use crate::rig::*;

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(60 * 60);

/// Checks that one message comes to "due" after `delay` and not before. The broker's clock also runs by itself, so
/// the time that the test itself has taken is allowed for.
async fn assert_due_after(broker: &Broker, delay: Duration, send: impl IntoFuture<Output = Result<(), SendError>>) {
    let now = async || broker.overview().await.clock;
    let started = now().await;
    send.await.expect("not sent");
    broker.advance(delay.saturating_sub(Duration::from_millis(5) + (now().await - started))).await;
    let early = broker.purge("due").await.expect("no queue");
    assert!(early == 0 || now().await - started >= delay, "early after a delay of {delay:?}");
    broker.advance(now().await.saturating_sub(started).min(MINUTE) + Duration::from_millis(50)).await;
    assert_eq!(early + broker.purge("due").await.expect("no queue"), 1, "late after a delay of {delay:?}");
}

async fn declare(config: RabbitConfig) -> Result<RabbitTemplate> {
    let template = connect(config, &[]).await?;
    let delayed = Topology::from(ExchangeBuilder::fanout("delayed").delayed());
    template.admin().declare(fanout("due").with(delayed).with(BindingBuilder::bind("due").to("delayed"))).await?;
    Ok(template)
}

async fn delays_from_10_ms_to_30_days(rabbit: &Rabbit, broker: &Broker) -> Result<()> {
    let template = declare(rabbit.config()).await?;
    let around_levels =
        [0, 1, 2, 7, 13, 20, 27].into_iter().flat_map(|level| [10 << level, (10 << level) + 1, (20 << level) - 10]);
    for delay in around_levels.map(Duration::from_millis).map(|delay| delay.min(amqp_rabbit::MAX_DELAY)) {
        for exchange in ["", "due", "delayed"] {
            assert_due_after(broker, delay, template.convert_and_send(exchange, "due", &1).delay(delay)).await;
        }
    }
    Ok(())
}

#[rabbit_test]
async fn with_the_plugin_delays_from_10_ms_to_30_days_are_on_time(rabbit: Rabbit, broker: Broker) -> Result<()> {
    delays_from_10_ms_to_30_days(&rabbit, &broker).await
}

#[rabbit_test(broker = Broker::builder().profile(Profile::WithoutDelayPlugin))]
async fn without_the_plugin_delays_from_10_ms_to_30_days_are_on_time(rabbit: Rabbit, broker: Broker) -> Result<()> {
    delays_from_10_ms_to_30_days(&rabbit, &broker).await
}

#[rabbit_test]
async fn a_mandatory_send_to_a_plugin_exchange_is_not_returned_and_needs_no_ladder(
    rabbit: Rabbit,
    broker: Broker,
) -> Result<()> {
    let (record, mut returns) = Seen::new();
    let template = declare(rabbit.config()).await?.on_return(record);
    assert_due_after(&broker, HOUR, template.convert_and_send("delayed", "", &1).mandatory().delay(HOUR)).await;
    template.flush().await;
    assert!(returns.so_far().is_empty());
    assert_eq!(broker.queues().await.len(), 1);
    Ok(())
}

#[rabbit_test]
async fn a_plugin_exchange_of_another_service_delivers_once(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let _owner = declare(rabbit.config()).await?;
    assert_due_after(&broker, HOUR, rabbit.template().convert_and_send("delayed", "", &1).delay(HOUR)).await;
    Ok(())
}

#[rabbit_test]
async fn a_delayed_exchange_that_exists_as_a_plain_one_uses_the_ladder(rabbit: Rabbit, broker: Broker) -> Result<()> {
    broker.declare_exchange(amqp_broker::ExchangeSpec::new("delayed", "fanout")).await?;
    let template = declare(rabbit.config()).await?;
    assert_due_after(&broker, HOUR, template.convert_and_send("delayed", "", &1).delay(HOUR)).await;
    Ok(())
}

#[rabbit_test]
async fn a_delay_can_come_from_a_post_processor_or_springs_header(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = declare(rabbit.config()).await?;
    let delaying = template.clone().before_publish(|message: &mut Message| message.properties.delay = Some(HOUR));
    for exchange in ["due", "delayed"] {
        assert_due_after(&broker, HOUR, delaying.convert_and_send(exchange, "", &1)).await;
        assert_due_after(&broker, HOUR, template.convert_and_send(exchange, "", &1).header("x-delay", 3_600_000)).await;
    }
    Ok(())
}

#[rabbit_test]
async fn a_short_expiration_does_not_make_a_message_early(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = declare(rabbit.config()).await?;
    assert_due_after(&broker, HOUR, template.convert_and_send("due", "", &1).expiration(MINUTE * 5).delay(HOUR)).await;
    Ok(())
}

#[rabbit_test]
async fn a_pending_delay_survives_its_sender_and_a_restart(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = declare(rabbit.config()).await?;
    let send_and_restart = async {
        template.convert_and_send("due", "", &1).delay(HOUR).await?;
        template.close().await;
        broker.advance(HOUR / 2).await;
        broker.restart(Keep::Durable).await;
        Ok(())
    };
    assert_due_after(&broker, HOUR, send_and_restart).await;
    Ok(())
}

#[rabbit_test]
async fn the_ladder_is_back_after_the_broker_has_lost_it(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = declare(rabbit.config()).await?;
    let (send, mut events) = (|| template.convert_and_send("due", "", &1).delay(HOUR), template.events());
    send().await?;
    broker.restart(Keep::Nothing).await;
    until_disconnected(&mut events, amqp_rabbit::ConnectionRole::Publishing).await;
    assert_due_after(&broker, HOUR, send()).await;
    Ok(())
}

#[rabbit_test]
async fn a_level_that_was_deleted_is_declared_again_and_nothing_is_early(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = declare(rabbit.config()).await?;
    let send = || template.convert_and_send("due", "", &1).delay(HOUR);
    assert_due_after(&broker, HOUR, send()).await;
    template.admin().delete_queue("amqp-rabbit.delay.level.18").await?;
    assert_due_after(&broker, HOUR, send()).await;

    broker.delete_queue("amqp-rabbit.delay.level.18").await?;
    send().await?;
    // Having skipped that level, it comes to the exit early, and goes round again.
    broker.advance(HOUR / 2).await;
    until_depth(&template, "amqp-rabbit.delay.level.17", 1).await;
    assert_eq!(depth(&template, "due").await, 0);
    until(async || broker.queue("amqp-rabbit.delay.level.18").await.is_some()).await;
    broker.advance(HOUR / 2 + Duration::from_secs(1)).await;
    assert_eq!(depth(&template, "due").await, 1);
    Ok(())
}

#[rabbit_test]
async fn a_pending_delay_reaches_an_anonymous_queue_after_a_reconnect(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let (template, queue) = (connect(rabbit.config(), &[]).await?, QueueBuilder::anonymous().build());
    template.admin().declare(&queue).await?;
    template.convert_and_send("", &queue, &1).delay(HOUR).await?;
    let mut events = template.events();
    broker.drop_connections().await;
    until_connected(&mut events, amqp_rabbit::ConnectionRole::Consuming).await;
    broker.wait_for_queue("amqp-rabbit.delay.exit.guest", |exit| exit.consumers == 1).await?;
    broker.advance(HOUR + MINUTE).await;
    assert_eq!(drain::<u32>(&template, &queue.name).await?, [1]);
    Ok(())
}

#[rabbit_test]
async fn a_send_that_waits_out_the_loss_of_the_ladder_is_never_early(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = declare(rabbit.config()).await?;
    let (send, mut events) = (|| template.convert_and_send("due", "", &1).delay(HOUR), template.events());
    send().await?;
    broker.refuse_connections().await;
    broker.restart(Keep::Nothing).await;
    until_disconnected(&mut events, amqp_rabbit::ConnectionRole::Publishing).await;
    assert_due_after(&broker, HOUR, async { tokio::join!(send().into_future(), broker.accept_connections()).0 }).await;
    Ok(())
}

#[rabbit_test]
async fn a_longer_delay_is_not_built_on_levels_that_the_broker_has_lost(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = declare(rabbit.config()).await?;
    // Each uses one level, and only passes through those below it.
    let [short, long] = [12, 18].map(|level| Duration::from_millis(10 << level));
    let mut events = template.events();
    template.convert_and_send("due", "", &1).delay(short).await?;
    broker.restart(Keep::Nothing).await;
    until_disconnected(&mut events, amqp_rabbit::ConnectionRole::Publishing).await;
    assert_due_after(&broker, long, template.convert_and_send("due", "", &1).delay(long)).await;
    Ok(())
}

#[rabbit_test]
async fn a_send_that_is_queued_while_the_broker_loses_the_ladder_is_on_time(
    rabbit: Rabbit,
    broker: Broker,
) -> Result<()> {
    let template = declare(rabbit.config()).await?;
    let mut events = template.events();
    broker.set_alarm(true).await;
    let _blocker = template.convert_and_send("", "nowhere", &0).enqueue().await;
    while !matches!(events.recv().await, Some(Event::Blocked { .. })) {}
    let queued = template.convert_and_send("due", "", &1).delay(HOUR).enqueue().await;
    let outage = async {
        broker.restart(Keep::Nothing).await;
        broker.set_alarm(false).await;
        queued.await
    };
    assert_due_after(&broker, HOUR, outage).await;
    Ok(())
}

#[rabbit_test]
async fn a_queued_send_fails_if_the_lost_ladder_cannot_be_restored(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = declare(rabbit.config()).await?;
    let mut events = template.events();
    broker.set_alarm(true).await;
    let _blocker = template.convert_and_send("", "nowhere", &0).enqueue().await;
    while !matches!(events.recv().await, Some(Event::Blocked { .. })) {}
    let delayed = template.convert_and_send("due", "", &1).delay(HOUR).enqueue().await;
    let plain = template.convert_and_send("due", "", &2).enqueue().await;

    broker.refuse_connections().await;
    broker.restart(Keep::Nothing).await;
    broker.set_alarm(false).await;
    // The top level gets its exchange, and then cannot have its queue.
    broker.declare_queue(amqp_broker::QueueSpec::new("amqp-rabbit.delay.level.18")).await?;
    broker.accept_connections().await;

    let error = delayed.await.unwrap_err();
    assert!(matches!(error, SendError::Refused { code: 406, ref exchange, .. } if exchange == "due"), "{error}");
    plain.await?;
    assert_eq!(drain::<u32>(&template, "due").await?, [2]);
    Ok(())
}

#[rabbit_test]
async fn a_delayed_send_in_a_transaction_goes_only_with_the_commit(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = declare(rabbit.config()).await?;
    for exchange in ["delayed", "due"] {
        let mut rolled_back = template.transaction().await?;
        rolled_back.add(template.convert_and_send(exchange, "", &1).delay(HOUR)).await?;
        rolled_back.rollback().await;
        let mut committed = template.transaction().await?;
        committed.add(template.convert_and_send(exchange, "", &2).delay(HOUR)).await?;
        committed.commit().await?;
        broker.advance(HOUR + MINUTE).await;
        assert_eq!(drain::<u32>(&template, "due").await?, [2]);
    }
    Ok(())
}

#[rabbit_test]
async fn an_advance_delivers_for_a_template_that_does_not_share_its_clock(broker: Broker) -> Result<()> {
    let template = declare(RabbitConfig::from_url(broker.url())?).await?;
    for delay in [Duration::from_millis(300), Duration::from_millis(1500), HOUR] {
        template.convert_and_send("due", "", &1).delay(delay).await?;
        broker.advance(delay).await;
        assert_eq!(broker.purge("due").await?, 1, "{delay:?}");
    }
    Ok(())
}

#[rabbit_test]
async fn a_queue_that_stays_full_for_a_day_has_its_message_parked(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = rabbit.template();
    template.admin().declare(QueueBuilder::durable("full").max_length(0).overflow(Overflow::RejectPublish)).await?;
    template.convert_and_send("", "full", &1).delay(HOUR).await?;
    broker.advance(HOUR * 24).await;
    assert_eq!(depth(&template, super::PARKING).await, 0);
    broker.advance(HOUR * 2).await;
    assert_mentions(
        next(&template, super::PARKING).await?.header::<String>("x-exception-message")?.unwrap(),
        &["full"],
    );
    Ok(())
}

#[rabbit_test]
async fn the_waiting_messages_are_counted_with_a_bound_on_their_wait(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = declare(rabbit.config()).await?;
    assert_eq!(template.delays().waiting().await?.levels, []);
    for delay in [MINUTE, HOUR, HOUR] {
        template.convert_and_send("due", "", &1).delay(delay).await?;
    }
    let waiting = template.delays().waiting().await?;
    assert_eq!(waiting.messages(), 3);
    assert!((HOUR..HOUR * 2).contains(&waiting.longest_wait()));
    broker.advance(HOUR + MINUTE).await;
    let waiting = template.delays().waiting().await?;
    assert_eq!((waiting.messages(), waiting.longest_wait(), waiting.parked), (0, Duration::ZERO, 0));
    Ok(())
}

#[rabbit_test]
async fn an_advance_gives_the_sender_more_than_its_socket_holds(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = declare(rabbit.config()).await?;
    let sends = (0..100).map(|_| template.send("", "due", Message::new(vec![0; 16 << 10])).delay(MINUTE));
    template.send_all(sends).await.into_iter().collect::<Result<(), _>>()?;
    broker.advance(HOUR).await;
    assert_eq!((depth(&template, "due").await, depth(&template, super::COPIES).await), (100, 0));
    Ok(())
}

#[rabbit_test]
async fn a_message_that_falls_due_in_a_long_alarm_comes_once(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = declare(rabbit.config().send_timeout(Duration::from_secs(2))).await?;
    template.convert_and_send("due", "", &1).delay(HOUR).await?;
    broker.set_alarm(true).await;
    broker.advance(HOUR).await;
    assert_eq!(verdict(&template.convert_and_send("", "nowhere", &0).await), "not sent");

    broker.set_alarm(false).await;
    until_depth(&template, "due", 1).await;
    broker.advance(HOUR).await;
    assert_eq!(drain::<u32>(&template, "due").await?, [1]);
    Ok(())
}
