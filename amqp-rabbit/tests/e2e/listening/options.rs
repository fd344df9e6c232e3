//! Inline topology, placeholders, named settings and consumer options.

use amqp_rabbit::{ListenerState, StartError, prelude::*, test::*};

use super::support::*;

#[rabbit_test]
async fn inline_topology_is_declared_with_its_placeholders_filled(rabbit: Rabbit) -> anyhow::Result<()> {
    #[rabbit_listener(
        bind(
            queue = "${shop.queue}",
            arguments = [("x-max-length", "${shop.limit:10}")],
            exchange = "${shop.exchange:shop}",
            kind = "topic",
            keys = ["order.*", "${shop.key:refund}"],
        ),
        bind(exchange = "news", kind = "fanout"),
        bind(queue = "files", quorum, dead_letter_queue, exchange = "files", kind = "headers", where_all = [("pages", 2)]),
        id = "${shop.queue}-listener",
        concurrency = "${shop.concurrency}",
    )]
    async fn report(info: DeliveryInfo, State(to): State<Tell<String>>) {
        to.tell(info.queue.split('.').next().unwrap_or_default().to_owned());
    }

    let (tell, mut seen) = probe::<String>();
    let config = rabbit.config().property("shop.queue", "orders").property("shop.concurrency", "1-3");
    let app = RabbitApp::new(config).state(tell).listener(report::listener()).start().await?;
    assert_eq!(app.listener("orders-listener").unwrap().concurrency(), 3);

    let routes = [
        ("shop", "order.placed", "orders"),
        ("shop", "refund", "orders"),
        ("news", "", "anonymous"),
        ("files", "", "files"),
    ];
    for (exchange, key, queue) in routes {
        rabbit.template().convert_and_send(exchange, key, "hi").header("pages", 2).await?;
        assert_eq!(seen.next().await, queue);
    }
    // A declaration that differs would be refused.
    rabbit.admin().declare(QueueBuilder::durable("orders").max_length(10)).await?;
    Ok(rabbit.admin().declare(QueueBuilder::durable("files").quorum().with_dead_letter_queue()).await?)
}

#[rabbit_test]
async fn options_come_from_the_listener_then_its_named_settings_then_the_app(
    rabbit: Rabbit,
    broker: Broker,
) -> anyhow::Result<()> {
    #[rabbit_listener(queues = WORK, settings = "bulk", concurrency = 2)]
    async fn own() {}
    #[rabbit_listener(queues = WORK, settings = "bulk")]
    async fn named() {}
    #[rabbit_listener(queues = WORK)]
    async fn plain() {}

    let settings = ListenerSettings::default;
    let app = app(&rabbit).listeners([own::listener(), named::listener(), plain::listener()]).configure(|config| {
        config.listener(settings().concurrency(5).prefetch(10)).named_listener("bulk", settings().concurrency(3))
    });
    let _app = app.start().await?;
    assert_eq!(sorted(broker.consumers().await.iter().map(|consumer| consumer.prefetch).collect()), [20, 30, 50]);
    Ok(())
}

#[rabbit_test]
async fn a_wrong_option_fails_the_start_and_says_which(rabbit: Rabbit) -> anyhow::Result<()> {
    let listener = || loose_puppet().0;
    for (listener, words) in [
        (listener(), "at least one queue"),
        (listener().queues(""), "each needs a name"),
        (listener().queues("${no.such.key}"), "no.such.key"),
        (listener().queues("q".repeat(300)), "255"),
        (listener().queues(WORK).concurrency(0), "concurrency"),
        (listener().queues(WORK).concurrency("8-2"), "concurrency"),
        (listener().queues(WORK).prefetch("70000"), "prefetch"),
        (listener().queues(WORK).timeout("soon"), "timeout"),
        (listener().queues(WORK).settings("bulk"), "bulk"),
        (listener().queues(WORK).batch_size(10), "takes no Batch"),
    ] {
        let error = start_error(app(&rabbit).listener(listener)).await;
        assert_holds(&error, words);
        assert_holds(&error, "listener 'work'");
    }
    assert_holds(start_error(app(&rabbit).listeners([puppet().0, puppet().0])).await, "another listener has this id");
    Ok(())
}

#[rabbit_test]
async fn a_missing_queue_fails_the_start_before_any_handler_runs(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable(WORK)).await?;
    send(&rabbit, [1]).await;
    let (listener, mut puppet) = puppet();
    let error = app(&rabbit).listeners([listener, loose_puppet().0.id("lost").queues("missing")]).start().await;

    assert!(matches!(error, Err(StartError::Subscribe { queue, .. }) if queue == "missing"));
    assert!(puppet.so_far().is_empty());
    until_depth(&rabbit, WORK, 1).await;
    Ok(())
}

#[rabbit_test]
async fn or_it_is_waited_for(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = loose_puppet();
    let app = start(&rabbit, listener.queues(WORK).missing_queues_fatal(false)).await?;
    assert_holds(app.health().reason.unwrap(), "cannot subscribe to queue 'work'");

    rabbit.admin().declare(QueueBuilder::durable(WORK)).await?;
    send(&rabbit, [1]).await;
    puppet.pass(1).await;
    assert!(app.health().ready);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_second_exclusive_listener_stands_by_and_takes_over(rabbit: Rabbit) -> anyhow::Result<()> {
    let ((active, mut first), (standby, mut second)) = (puppet(), puppet());
    let active = start(&rabbit, active.exclusive(true)).await?;
    let standby = start(&rabbit, standby.exclusive(true)).await?;
    assert_eq!(handle(&standby).health().state, ListenerState::Recovering);
    send(&rabbit, [1, 2]).await;
    assert_eq!(first.pass(2).await, [1, 2]);

    active.shutdown().await?;
    send(&rabbit, [3]).await;
    assert_eq!(second.pass(1).await, [3]);
    finish(&rabbit, standby).await
}

#[rabbit_test]
async fn the_listener_with_the_higher_priority_is_served_until_it_is_full(rabbit: Rabbit) -> anyhow::Result<()> {
    let ((low, mut fallback), (high, mut preferred)) = (puppet(), puppet());
    let app = app(&rabbit).listeners([low.id("low"), high.priority(5).prefetch(3)]).start().await?;
    send(&rabbit, 1..=4).await;

    assert_eq!(fallback.pass(1).await, [4]);
    assert_eq!(preferred.pass(3).await, [1, 2, 3]);
    finish(&rabbit, app).await
}

#[rabbit_test(broker = Broker::builder().profile(Profile::RabbitMq43))]
async fn on_4_3_default_and_anonymous_queues_work_and_a_transient_one_is_refused_clearly(
    rabbit: Rabbit,
) -> anyhow::Result<()> {
    let (anonymous, (listener, mut puppet)) = (QueueBuilder::anonymous().build(), puppet());
    let app = start(&rabbit, listener.declare_queue(anonymous.clone())).await?;
    for (queue, parking) in [(WORK, PARKED), (&anonymous.name, "amqp-rabbit.anonymous.dlq")] {
        send_to(&rabbit, queue, [1]).await;
        puppet.next().await.fail(HandlerError::fatal("no"));
        take(&rabbit, parking).await;
    }

    let transient = loose_puppet().0.id("transient").declare_queue(QueueBuilder::non_durable("fleeting"));
    assert_holds(soon(app.add_listener(transient)).await.unwrap_err().to_string(), "fleeting");
    send(&rabbit, [2]).await;
    assert_eq!(puppet.pass(1).await, [2]);
    until(async || app.health().ready).await;
    Ok(())
}
