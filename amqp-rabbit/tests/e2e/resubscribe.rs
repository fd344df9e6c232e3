//! A listener comes back by itself, whatever ended its subscription.

use amqp_rabbit::{AckError, ListenerState, prelude::*, test::*};

use crate::{listening::support::*, manual_ack::manual};

fn consuming(event: &Event) -> bool {
    matches!(event, Event::Consuming { .. })
}

fn interrupted(event: &Event) -> bool {
    matches!(event, Event::Interrupted { .. })
}

#[rabbit_test]
async fn after_an_empty_restart_each_listener_resubscribes_once(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let ((first, mut puppet), (second, _other)) = (puppet(), loose_puppet());
    let second = second.id("other").declare_queue(QueueBuilder::durable("other"));
    let topology =
        Topology::new().with(ExchangeBuilder::fanout("news")).with(BindingBuilder::bind(WORK).to("news").build());
    let app = app(&rabbit).topology(topology).listeners([first.concurrency(4), second]).start().await?;

    for _ in 0..3 {
        broker.refuse_connections().await;
        broker.restart(Keep::Nothing).await;
        until(async || app.health().listeners.iter().all(|it| it.state == ListenerState::Recovering)).await;
        assert!(!app.health().ready);
        broker.accept_connections().await;
        until(async || app.health().ready).await;

        app.template().convert_and_send("news", "", &1).await?;
        assert_eq!(puppet.pass(1).await, [1]);
        soon(app.idle()).await;
        assert_eq!(sorted(broker.consumers().await.into_iter().map(|it| it.queue).collect()), ["other", WORK]);
    }
    Ok(())
}

#[rabbit_test]
async fn a_queue_of_ours_that_is_deleted_is_reported_and_declared_again(rabbit: Rabbit) -> anyhow::Result<()> {
    for queue in [QueueBuilder::durable(WORK), QueueBuilder::durable("replicated").quorum()].map(QueueBuilder::build) {
        let (listener, mut puppet) = loose_puppet();
        let binding = BindingBuilder::bind(&queue).to("amq.direct").with(&*queue.name);
        let app = start(&rabbit, listener.declare_queue(queue.clone()).declare(binding)).await?;
        let mut events = app.events();
        rabbit.admin().delete_queue(&queue.name).await?;

        assert_holds(format!("{:?}", until_event(&mut events, interrupted).await), "cancelled the consumer");
        until_event(&mut events, consuming).await;
        rabbit.template().convert_and_send("amq.direct", &queue.name, &1).await?;
        assert_eq!(puppet.pass(1).await, [1]);
    }
    Ok(())
}

#[rabbit_test]
async fn another_apps_queue_that_is_deleted_is_waited_for(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable(WORK)).await?;
    let (listener, mut puppet) = loose_puppet();
    let app = start(&rabbit, listener.queues(WORK)).await?;
    rabbit.admin().delete_queue(WORK).await?;

    until_unhealthy(&app, "404").await;
    assert_eq!(rabbit.admin().queue_info(WORK).await?, None);
    rabbit.admin().declare(QueueBuilder::durable(WORK)).await?;
    send(&rabbit, [1]).await;
    assert_eq!(puppet.pass(1).await, [1]);
    finish(&rabbit, app).await
}

async fn an_ack_time_out_hits_one_listener(rabbit: Rabbit, broker: Broker, queue: QueueBuilder) -> anyhow::Result<()> {
    let ((slow, mut tokens), (bystander, mut puppet)) = (manual(), loose_puppet());
    let app = rabbit
        .app()
        .listeners([slow.declare(queue), bystander.id("other").declare_queue(QueueBuilder::durable("other"))]);
    let app = app.start().await?;
    let bystander = async || broker.consumers().await.into_iter().find(|consumer| consumer.queue == "other");
    let before = bystander().await;
    send(&rabbit, [1]).await;
    let late = tokens.next().await.2;

    broker.advance(HOUR).await;
    let (_, info, again) = tokens.next().await;
    assert!(info.redelivered);
    assert_eq!(late.ack().await, Err(AckError::Stale));
    again.ack().await?;
    assert_eq!(bystander().await, before);
    send_to(&rabbit, "other", [2]).await;
    assert_eq!(puppet.pass(1).await, [2]);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn an_ack_time_out_that_closes_a_channel(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    an_ack_time_out_hits_one_listener(rabbit, broker, QueueBuilder::durable(WORK)).await
}

#[rabbit_test(broker = Broker::builder().profile(Profile::RabbitMq43))]
async fn an_ack_time_out_that_cancels_a_consumer(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    an_ack_time_out_hits_one_listener(rabbit, broker, QueueBuilder::durable(WORK).quorum()).await
}

#[rabbit_test]
async fn an_anonymous_queue_on_a_fanout_follows_a_reconnect(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    #[rabbit_listener(bind(exchange = "news", kind = "fanout"))]
    async fn read(text: String, State(to): State<Tell<String>>) {
        to.tell(text);
    }

    let (tell, mut seen) = probe::<String>();
    let app = start(&rabbit, read::listener().state(tell)).await?;
    let mut events = app.events();
    for round in ["first", "second"] {
        broker.drop_connections().await;
        until_event(&mut events, consuming).await;
        app.template().convert_and_send("news", "", round).await?;
        assert_eq!(seen.next().await, round);
    }
    assert_eq!(broker.queues().await.len(), 1);
    Ok(())
}

#[rabbit_test]
async fn a_redelivery_does_not_run_beside_its_first_handler(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.prefetch(3)).await?;
    send(&rabbit, 1..=3).await;
    let running = puppet.next().await;
    until_in_flight(&app, 3).await;

    let mut events = app.events();
    broker.drop_connections().await;
    until_event(&mut events, consuming).await;
    until_in_flight(&app, 3).await;
    assert!(puppet.so_far().is_empty());
    running.fail(HandlerError::fatal("of no account: the broker has taken the message back"));

    for number in 1..=3 {
        let call = puppet.next().await;
        assert_eq!((call.number, call.info.redelivered), (number, true), "a delivery of the dead channel has run");
    }
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_broker_that_goes_mute_is_given_up_by_its_heartbeat(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = app(&rabbit).configure(|config| config.heartbeat(1000 * MS)).listener(listener).start().await?;
    let mut events = app.events();
    broker.mute_connections().await;

    until_event(&mut events, interrupted).await;
    send(&rabbit, [1]).await;
    assert_eq!(puppet.pass(1).await, [1]);
    Ok(())
}

#[rabbit_test]
async fn a_cancel_or_a_closed_channel_leaks_no_channel_and_loses_no_message(
    rabbit: Rabbit,
    broker: Broker,
) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = app(&rabbit).configure(|config| config.channel_max(4)).listener(listener).start().await?;
    let mut events = app.events();
    for number in 0..10 {
        send(&rabbit, [number]).await;
        let running = puppet.next().await;
        match number % 2 {
            0 => broker.cancel_consumers(WORK).await,
            _ => broker.close_consumer_channels(WORK, 406).await,
        };
        until_event(&mut events, consuming).await;
        drop(running);
        assert_eq!(puppet.pass(1).await, [number]);
        soon(broker.wait_until_idle()).await?;
    }
    finish(&rabbit, app).await
}
