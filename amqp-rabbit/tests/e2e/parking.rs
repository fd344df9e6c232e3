//! Where the default recoverer puts a failed message, and that the original stays until it is there.

use amqp_rabbit::{BoxError, FailedMessage, Park, Recovered, Recoverer, TopologyMode, prelude::*, test::*};

use crate::{
    kit::policies::has_default_queue_type,
    listening::support::*,
    rig::{BRIEF, connect, hand_back},
};

#[rabbit_listener(queues = WORK)]
async fn refuse() -> Result<(), HandlerError> {
    Err(HandlerError::fatal("refused"))
}

async fn refusing(rabbit: &Rabbit, topology: impl Into<Topology>) -> anyhow::Result<RunningApp> {
    start(rabbit, refuse::listener().declare(topology)).await
}

/// Messages wait in brokers in this form, and other services read it. Do not change it.
#[rabbit_test]
async fn the_stored_format_of_a_parked_message(rabbit: Rabbit) -> anyhow::Result<()> {
    let app = app(&rabbit).topology(BindingBuilder::bind(WORK).to("amq.direct").with("placed"));
    let app = app.listener(refuse::listener()).start().await?;
    let user = rabbit.config().connection.credentials.username;
    let kept = json(1).with_message_id("m-1").with_correlation_id("c-1").with_priority(2).with_header("tenant", 7);
    let sent = kept.clone().with_expiration(HOUR).with_user_id(&user).with_delivery_mode(DeliveryMode::Transient);
    rabbit.template().send("amq.direct", "placed", sent.with_header("CC", vec![WORK])).await?;

    let expected = kept
        .with_header("x-exception-message", "refused")
        .with_header("x-original-exchange", "amq.direct")
        .with_header("x-original-routingKey", "placed")
        .with_header("x-original-queue", "work")
        .with_header("retry-count", Value::I64(1))
        .with_header("x-original-expiration", "3600000")
        .with_header("x-original-user-id", user)
        .with_header("x-original-cc", vec![WORK]);
    assert_eq!(take(&rabbit, "work.dlq").await, expected);
    // A declaration that differs would be refused.
    rabbit.admin().declare(QueueBuilder::durable("work.dlq")).await?;
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn the_stored_format_of_a_waiting_retry(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener).await?;
    rabbit.template().send("", WORK, json(1).with_message_id("m-1")).await?;
    puppet.next().await.fail(HandlerError::retry_after(10 * MS * ((1 << 18) + 2), "later"));
    soon(app.idle()).await;

    let waiting = broker.peek("amqp-rabbit.delay.level.18", 2).await?.remove(0).message;
    assert_eq!(waiting.routing_key, "work");
    let expected = amqp_broker::Table::new()
        .with("amqp-rabbit-delay-01", true)
        .with("amqp-rabbit-delay-18", true)
        .with("amqp-rabbit-delay-due", waiting.properties.headers.get("amqp-rabbit-delay-due").unwrap().clone())
        .with("amqp-rabbit-delay-exit", "guest")
        .with("amqp-rabbit-delay-key", "work")
        .with("amqp-rabbit-delay-ladder", "amqp-rabbit.delay")
        .with("amqp-rabbit-delay-queue", "work")
        .with("retry-count", 1_i64)
        .with("x-exception-message", "later")
        .with("x-original-exchange", "")
        .with("x-original-queue", "work")
        .with("x-original-routingKey", "work");
    assert_eq!(waiting.properties.headers, expected);
    Ok(())
}

#[rabbit_test]
async fn the_copy_goes_to_the_declared_exchange_with_the_declared_or_its_own_key(rabbit: Rabbit) -> anyhow::Result<()> {
    let source = QueueBuilder::durable(WORK).dead_letter_exchange("amq.direct");
    for (source, key) in [(source.clone(), WORK), (source.dead_letter_routing_key("dead"), "dead")] {
        let morgue = BindingBuilder::bind("morgue").to("amq.direct").with(key);
        let app = refusing(&rabbit, Topology::new().with(source).with(QueueBuilder::durable("morgue")).with(morgue));
        let app = app.await?;
        send(&rabbit, [1]).await;

        assert_eq!(reason(&take(&rabbit, "morgue").await), "refused");
        finish(&rabbit, app).await?;
        assert_eq!(rabbit.admin().queue_info(PARKED).await?, None);
        rabbit.admin().delete_queue(WORK).await?;
        rabbit.admin().delete_queue("morgue").await?;
    }
    Ok(())
}

#[rabbit_test]
async fn a_dead_letter_exchange_that_is_missing_or_has_no_binding_loses_nothing(rabbit: Rabbit) -> anyhow::Result<()> {
    for exchange in ["amq.direct", "missing"] {
        let app = refusing(&rabbit, QueueBuilder::durable(WORK).dead_letter_exchange(exchange)).await?;
        send(&rabbit, [1, 2]).await;

        assert_eq!([take(&rabbit, PARKED).await.body, take(&rabbit, PARKED).await.body], ["1", "2"]);
        finish(&rabbit, app).await?;
        rabbit.admin().delete_queue(WORK).await?;
    }
    Ok(())
}

#[rabbit_test]
async fn a_message_with_a_short_expiration_stays_parked(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let _app = refusing(&rabbit, QueueBuilder::durable(WORK)).await?;
    rabbit.template().convert_and_send("", WORK, &1).expiration(HOUR / 60).await?;

    until_depth(&rabbit, PARKED, 1).await;
    broker.advance(HOUR).await;
    assert_eq!(depth(&rabbit, PARKED).await, 1);
    Ok(())
}

#[rabbit_test]
async fn a_parking_queue_that_exists_is_used_as_it_is_and_a_deleted_one_is_made(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable(PARKED).max_priority(5).ttl(HOUR)).await?;
    let app = refusing(&rabbit, QueueBuilder::durable(WORK)).await?;
    for number in 1..=2 {
        send(&rabbit, [number]).await;
        assert_eq!(take(&rabbit, PARKED).await.body, number.to_string());
        rabbit.admin().delete_queue(PARKED).await?;
    }
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_quorum_queue_parks_in_a_quorum_queue_that_drops_nothing(rabbit: Rabbit) -> anyhow::Result<()> {
    let _app = refusing(&rabbit, QueueBuilder::durable(WORK).quorum()).await?;
    send(&rabbit, [1]).await;

    take(&rabbit, PARKED).await;
    Ok(rabbit.admin().declare(QueueBuilder::durable("work.dlq").quorum().delivery_limit(2_147_483_647)).await?)
}

#[rabbit_test]
async fn anonymous_queues_share_one_parking_queue(rabbit: Rabbit) -> anyhow::Result<()> {
    for _run in 0..2 {
        let (queue, (listener, mut puppet)) = (QueueBuilder::anonymous().build(), loose_puppet());
        let app = start(&rabbit, listener.declare_queue(queue.clone())).await?;
        send_to(&rabbit, &queue.name, [1]).await;

        puppet.next().await.fail(HandlerError::fatal("no"));
        assert_eq!(text(&take(&rabbit, "amqp-rabbit.anonymous.dlq").await, "x-original-queue"), queue.name);
        app.shutdown().await?;
        assert_eq!(rabbit.admin().queue_info(&format!("{}.dlq", queue.name)).await?, None);
    }
    Ok(())
}

#[rabbit_test]
async fn a_queue_with_the_longest_name_has_a_parking_queue_too(rabbit: Rabbit) -> anyhow::Result<()> {
    let (name, (listener, mut puppet)) = ("é".repeat(127), loose_puppet());
    let _app = start(&rabbit, listener.declare_queue(QueueBuilder::durable(&name))).await?;
    send_to(&rabbit, &name, [1]).await;

    puppet.next().await.fail(HandlerError::fatal("no"));
    assert_eq!(take(&rabbit, &("é".repeat(125) + ".dlq")).await.body, "1");
    Ok(())
}

#[rabbit_test]
async fn an_error_text_of_200_kb_is_cut(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener).await?;
    send(&rabbit, [1]).await;

    puppet.next().await.fail(HandlerError::fatal(anyhow::anyhow!("cause").context("€".repeat(70_000))));
    assert_eq!(reason(&take(&rabbit, PARKED).await), "€".repeat(341));
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn headers_that_do_not_fit_our_frames_are_parked_and_retried_whole(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.retry(quick(1).then_later(1, 10 * MS))).await?;
    // It fits a frame, and with the failure headers it does not.
    let huge = "x".repeat(131_072 - 150);
    rabbit.template().send("", WORK, json(1).with_message_id("m").with_header("huge", &*huge)).await?;

    assert_eq!(puppet.fail(2).await, [(1, 1), (1, 2)]);
    let parked = take(&rabbit, PARKED).await;
    assert!(parked.body == "1" && text(&parked, "huge") == huge);
    assert_eq!(parked.header("retry-count")?, Some(2));
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_full_parking_queue_nacks_and_the_original_waits(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable(PARKED).max_length(1).overflow(Overflow::RejectPublish)).await?;
    let app = refusing(&rabbit, QueueBuilder::durable(WORK)).await?;
    send(&rabbit, [1, 2]).await;

    until_unhealthy(&app, "nacked").await;
    until_in_flight(&app, 1).await;
    app.shutdown().await?;
    until_depth(&rabbit, WORK, 1).await;

    let app = refusing(&rabbit, QueueBuilder::durable(WORK)).await?;
    until_unhealthy(&app, "nacked").await;
    assert_eq!([take(&rabbit, PARKED).await.body, take(&rabbit, PARKED).await.body], ["1", "2"]);
    until(async || app.health().ready).await;
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn while_the_copy_is_unconfirmed_or_its_link_is_lost_the_original_is_not_acked(
    rabbit: Rabbit,
    broker: Broker,
) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.declare(QueueBuilder::durable(PARKED))).await?;
    send(&rabbit, [1]).await;
    broker.set_confirm_mode(ConfirmMode::Withhold).await;
    puppet.next().await.fail(HandlerError::fatal("no"));

    until_depth(&rabbit, PARKED, 1).await;
    let copying = broker.channels().await.into_iter().find(|channel| channel.unconfirmed == 1).unwrap();
    broker.drop_connection(copying.connection).await;
    until_depth(&rabbit, PARKED, 2).await;
    assert_eq!(broker.queue(WORK).await.unwrap().unacked, 1);

    broker.set_confirm_mode(ConfirmMode::Normal).await;
    soon(broker.wait_for_queue(WORK, |queue| queue.counters.acked == 1)).await?;
    until(async || app.health().ready).await;
    assert!(puppet.so_far().is_empty());
    Ok(())
}

#[rabbit_test]
async fn a_held_delivery_that_loses_its_link_is_handled_again(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener).await?;
    send(&rabbit, [1]).await;
    broker.set_confirm_mode(ConfirmMode::Nack).await;
    puppet.next().await.fail(HandlerError::fatal("no"));

    until_unhealthy(&app, "cannot park").await;
    broker.drop_connections().await;
    assert_eq!(puppet.pass(1).await, [1]);
    until(async || app.health().ready).await;
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_loop_through_a_waiting_queue_comes_back_each_time_and_can_be_counted(rabbit: Rabbit) -> anyhow::Result<()> {
    let into = |queue: &str, from| QueueBuilder::durable(from).dead_letter_exchange("").dead_letter_routing_key(queue);
    let (listener, mut puppet) = loose_puppet();
    let listener = listener.declare_queue(into("wait", WORK)).declare(into(WORK, "wait").ttl(10 * MS));
    let _app = start(&rabbit, listener.retry(RetryPolicy::none())).await?;
    send(&rabbit, [1]).await;

    assert_eq!(puppet.fail(3).await, [(1, 1), (1, 2), (1, 3)]);
    Ok(())
}

/// A queue that dead-letters to another.
fn leading_to(next: &str, name: &str) -> QueueBuilder {
    QueueBuilder::durable(name).dead_letter_exchange("").dead_letter_routing_key(next)
}

#[rabbit_test]
async fn a_loop_ends_in_the_parking_queue_or_beside_it(rabbit: Rabbit) -> anyhow::Result<()> {
    for (source, waiting, end) in [
        (leading_to("wait", WORK), "wait", PARKED),
        (leading_to(PARKED, WORK), PARKED, "work.parked"),
        (QueueBuilder::durable(WORK), PARKED, "work.parked"),
    ] {
        let (listener, _puppet) = loose_puppet();
        let app = start(&rabbit, listener.declare_queue(source).declare(leading_to(WORK, waiting).ttl(MS))).await?;
        rabbit.template().send("", WORK, Message::text("no number").with_message_id("m")).await?;

        let parked = take(&rabbit, end).await;
        assert_eq!(parked.properties.message_id.as_deref(), Some("m"));
        assert!(matches!(parked.header("amqp-rabbit-rounds")?, Some(5..=6)), "{parked:?}");
        finish(&rabbit, app).await?;
        for queue in [WORK, PARKED] {
            rabbit.admin().delete_queue(queue).await?;
        }
    }
    Ok(())
}

#[rabbit_test]
async fn retries_through_the_broker_do_not_hide_a_loop(rabbit: Rabbit) -> anyhow::Result<()> {
    let failing = Listener::new(async |info: DeliveryInfo| match info.attempt % 2 {
        1 => Err::<(), _>(HandlerError::retry_after(MS, "later")),
        _ => Err(HandlerError::fatal("no")),
    });
    let listener = failing.declare_queue(leading_to("wait", WORK)).declare(leading_to(WORK, "wait").ttl(MS));
    let app = start(&rabbit, listener.retry(quick(100))).await?;
    rabbit.template().send("", WORK, json(1).with_header("amqp-rabbit-renewals", 1)).await?;

    let parked = take(&rabbit, PARKED).await;
    assert_eq!((parked.header("retry-count")?, parked.header::<u32>("amqp-rabbit-renewals")?), (Some(12), None));
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn where_quorum_is_the_default_views_drop_no_parked_message(rabbit: Rabbit) -> anyhow::Result<()> {
    if !has_default_queue_type(rabbit.set_default_queue_type(QueueKind::Quorum)).await {
        return Ok(());
    }
    let source = QueueBuilder::durable(WORK);
    for topology in [Topology::from(source.clone()), source.with_dead_letter_queue()] {
        let app = refusing(&rabbit, &topology).await?;
        send(&rabbit, [1]).await;
        until_depth(&rabbit, PARKED, 1).await;
        // More often than the default limit allows.
        hand_back(&rabbit, PARKED, 1, 22).await?;
        app.shutdown().await?;
        // It is replicated, as its source is, and the next start can declare it again.
        rabbit.admin().declare(QueueBuilder::durable(PARKED).quorum().without_delivery_limit()).await?;
        refusing(&rabbit, topology).await?.shutdown().await?;
        for queue in [WORK, PARKED] {
            rabbit.admin().delete_queue(queue).await?;
        }
    }
    Ok(())
}

#[rabbit_test]
async fn a_dead_letter_queue_that_exists_with_no_arguments_is_used(rabbit: Rabbit) -> anyhow::Result<()> {
    for kind in [QueueKind::Classic, QueueKind::Quorum] {
        if kind == QueueKind::Quorum && !has_default_queue_type(rabbit.set_default_queue_type(kind)).await {
            break;
        }
        rabbit.admin().declare(QueueBuilder::durable(PARKED)).await?;
        let app = refusing(&rabbit, QueueBuilder::durable(WORK).with_dead_letter_queue()).await?;
        send(&rabbit, [1]).await;
        assert_eq!(reason(&take(&rabbit, PARKED).await), "refused");
        finish(&rabbit, app).await?;
        for queue in [WORK, PARKED] {
            rabbit.admin().delete_queue(queue).await?;
        }
    }
    Ok(())
}

async fn exists(rabbit: &Rabbit, queue: &str) -> bool {
    rabbit.admin().queue_info(queue).await.unwrap().is_some()
}

#[rabbit_test]
async fn a_quorum_queue_has_its_parking_queue_before_any_message_fails(rabbit: Rabbit) -> anyhow::Result<()> {
    let quorum = |name| QueueBuilder::durable(name).quorum();
    let listener = |queue: QueueBuilder| Listener::new(async || {}).declare_queue(queue);
    let listeners = [
        listener(QueueBuilder::durable("classic")),
        listener(quorum("rejecting")).recoverer(amqp_rabbit::Reject),
        listener(quorum("routed").dead_letter_exchange("amq.fanout")),
        listener(quorum(WORK)),
    ];
    let app = RabbitApp::new(rabbit.config()).listeners(listeners).start().await?;

    // They are prepared in order.
    until(async || exists(&rabbit, PARKED).await).await;
    for needless in ["classic.dlq", "rejecting.dlq", "routed.dlq"] {
        assert!(!exists(&rabbit, needless).await, "{needless}");
    }
    rabbit.admin().declare(quorum(PARKED).without_delivery_limit()).await?;

    // No declaration tells this listener the type.
    rabbit.admin().declare(quorum("foreign")).await?;
    app.add_listener(Listener::new(async || {}).queues("foreign")).await?;
    until(async || exists(&rabbit, "foreign.dlq").await).await;
    Ok(())
}

/// Parks, and tells when it has prepared for that.
struct Preparing(Tell<()>);

#[amqp_rabbit::async_trait]
impl Recoverer for Preparing {
    async fn recover(&self, failed: &FailedMessage, template: &RabbitTemplate) -> Result<Recovered, BoxError> {
        Park.recover(failed, template).await
    }

    async fn prepare(&self, queue: &str, template: &RabbitTemplate) {
        Park.prepare(queue, template).await;
        self.0.tell(());
    }
}

#[rabbit_test]
async fn an_app_that_is_not_to_declare_starts_with_no_parking_queue(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable(WORK).quorum()).await?;
    let restricted = rabbit.user("restricted", Permissions::none().configure("^work$").read(".*").write(".*")).await;
    let in_mode = |mode| rabbit.config().topology_mode(mode);
    for config in [restricted.config(), in_mode(TopologyMode::Verify), in_mode(TopologyMode::Leave)] {
        let (tell, mut prepared) = probe();
        let (listener, mut puppet) = loose_puppet();
        let listener = listener.declare_queue(QueueBuilder::durable(WORK).quorum()).recoverer(Preparing(tell));
        let app = RabbitApp::new(config).listener(listener).start().await?;
        prepared.next().await;
        send(&rabbit, [1]).await;

        assert_eq!(puppet.pass(1).await, [1]);
        assert!(app.health().ready && !exists(&rabbit, PARKED).await);
        finish(&rabbit, app).await?;
    }
    Ok(())
}

fn failed_work() -> FailedMessage {
    FailedMessage::new(json(1), DeliveryInfo::new(WORK, "", WORK), "no")
}

/// A queue with no leader hangs each channel that publishes to it.
#[rabbit_test]
async fn a_copy_shares_no_channel_with_the_sends_of_the_app(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let template = connect(rabbit.config(), &[WORK, PARKED]).await?;
    // A first send of its kind goes alone in any case.
    failed_work().park(&template).await?;
    template.send("", WORK, json(1)).await?;

    broker.set_confirm_mode(ConfirmMode::Withhold).await;
    let _send = template.send("", WORK, json(2)).enqueue().await;
    until_depth(&rabbit, WORK, 2).await;
    let failed = failed_work();
    tokio::select! {
        parked = failed.park(&template) => panic!("it ended without a confirm: {parked:?}"),
        () = until_depth(&rabbit, PARKED, 2) => {}
    }
    let channels = broker.channels().await;
    assert_eq!(channels.iter().filter(|channel| channel.unconfirmed == 1).count(), 2, "{channels:?}");
    Ok(())
}

#[rabbit_test]
async fn a_flush_and_a_close_wait_for_a_copy(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let template = connect(rabbit.config(), &[PARKED]).await?;
    broker.set_confirm_mode(ConfirmMode::Withhold).await;
    let failed = failed_work();
    let release = async {
        until_depth(&rabbit, PARKED, 1).await;
        assert!(tokio::time::timeout(BRIEF, template.flush()).await.is_err());
        let mut close = std::pin::pin!(template.close());
        assert!(tokio::time::timeout(BRIEF, &mut close).await.is_err());
        broker.set_confirm_mode(ConfirmMode::Normal).await;
        close.await;
    };
    let (parked, ()) = soon(futures::future::join(failed.park(&template), release)).await;
    Ok(parked?)
}
