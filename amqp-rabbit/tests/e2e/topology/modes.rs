//! Clashes, the three modes, and a broker that follows the rules of RabbitMQ 4.3.

use amqp_rabbit::{AdminError, prelude::*, test::*};
use anyhow::Result;

use crate::rig::*;

#[rabbit_test]
async fn a_clash_names_the_queue_the_argument_and_both_values(rabbit: Rabbit) -> Result<()> {
    let queue = |limit| QueueBuilder::durable("orders").max_length(limit);
    rabbit.admin().declare(Topology::from(queue(111)).with(ExchangeBuilder::topic("shop"))).await?;
    let admin = RabbitAdmin::connect(rabbit.config()).await?;
    let error = admin.declare(queue(222)).await.unwrap_err();
    let AdminError::Conflict { subject, argument, ours, existing } = &error else { panic!("{error:?}") };
    assert_eq!([subject, argument, ours, existing], ["queue 'orders'", "x-max-length", "'222'", "'111'"]);

    assert_mentions(admin.declare(QueueBuilder::durable("orders")).await.unwrap_err(), &["we declare none", "111"]);
    let error = admin.declare(ExchangeBuilder::direct("shop")).await.unwrap_err();
    assert_mentions(error, &["exchange 'shop'", "we declare 'direct'", "has 'topic'"]);
    assert_mentions(soon(rabbit.app().topology(queue(222)).start()).await.unwrap_err(), &["orders", "222", "111"]);
    Ok(())
}

#[rabbit_test]
async fn a_binding_to_what_is_missing_names_both_ends(rabbit: Rabbit) -> Result<()> {
    let error = rabbit.admin().declare(BindingBuilder::bind("absent").to("amq.fanout")).await.unwrap_err();
    assert!(matches!(error, AdminError::NotFound { .. }));
    assert_mentions(error, &["queue 'absent'", "exchange 'amq.fanout'"]);
    Ok(())
}

#[rabbit_test]
async fn verify_reports_what_is_missing_or_different_and_creates_nothing(rabbit: Rabbit) -> Result<()> {
    let verifier = RabbitAdmin::connect(rabbit.config().topology_mode(TopologyMode::Verify)).await?;
    assert_mentions(verifier.declare(fanout("orders")).await.unwrap_err(), &["no exchange 'orders'"]);
    assert_mentions(verifier.declare(QueueBuilder::durable("orders")).await.unwrap_err(), &["no queue 'orders'"]);
    assert_eq!(verifier.queue_info("orders").await?, None);

    rabbit
        .admin()
        .declare(Topology::from(QueueBuilder::durable("orders")).with(ExchangeBuilder::fanout("orders")))
        .await?;
    verifier.declare(fanout("orders")).await?;
    assert_eq!(verdict(&rabbit.template().convert_and_send("orders", "", &1).await), "unroutable");
    let different = verifier.declare(QueueBuilder::durable("orders").max_length(1)).await;
    assert!(matches!(different, Err(AdminError::Conflict { .. })), "{different:?}");
    Ok(())
}

#[rabbit_test]
async fn leave_declares_only_exclusive_queues_and_their_bindings(rabbit: Rabbit) -> Result<()> {
    rabbit.admin().declare(QueueBuilder::durable("theirs").max_length(1)).await?;
    let template = connect(rabbit.config().topology_mode(TopologyMode::Leave), &["theirs", "missing"]).await?;
    assert_eq!(template.admin().queue_info("missing").await?, None);

    let own = QueueBuilder::anonymous().build();
    template.admin().declare(Topology::from(&own).with(BindingBuilder::bind(&own).to("amq.fanout"))).await?;
    template.convert_and_send("amq.fanout", "", &1).await?;
    assert_eq!(depth(&template, &own.name).await, 1);
    Ok(())
}

#[rabbit_test]
async fn verify_creates_nothing_after_a_reconnect_either(rabbit: Rabbit, broker: Broker) -> Result<()> {
    broker.declare_queue(amqp_broker::QueueSpec::new("orders")).await?;
    let template = connect(rabbit.config().topology_mode(TopologyMode::Verify), &["orders"]).await?;
    let mut events = template.events();
    broker.restart(Keep::Nothing).await;
    until_event(&mut events, |event| matches!(event, Event::TopologyFailed { .. })).await;
    assert!(!template.health().ready);
    assert_eq!(broker.queues().await, []);
    broker.declare_queue(amqp_broker::QueueSpec::new("orders")).await?;
    until(|| async { template.health().ready }).await;
    Ok(())
}

#[rabbit_test(broker = Broker::builder().profile(Profile::RabbitMq43))]
async fn on_4_3_default_anonymous_reply_and_delay_queues_work(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let (echo, replies) = (async |text: String| text, QueueBuilder::anonymous().build());
    let app = rabbit.app().topology(fanout("echo").with(&replies)).listener(Listener::new(echo).queues("echo"));
    let app = app.start().await?;
    for template in [app.template(), app.template().with_reply_queue(&replies)] {
        let request = template.convert_send_and_receive::<String>("echo", "", "hi").timeout(PATIENCE);
        assert_eq!(request.delay(Duration::from_millis(10)).await?, "hi");
    }
    assert!(broker.queues().await.iter().all(|queue| queue.spec.durable || queue.owner.is_some()));
    Ok(app.shutdown().await?)
}

#[rabbit_test(broker = Broker::builder().profile(Profile::RabbitMq43))]
async fn on_4_3_a_transient_shared_queue_is_a_clear_error_and_no_loop(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let (template, transient) =
        (connect(rabbit.config(), &["orders"]).await?, QueueBuilder::non_durable("scratch").build());
    assert_mentions(soon(template.admin().declare(&transient)).await.unwrap_err(), &["queue 'scratch'", "transient"]);
    assert_eq!(depth(&template, "orders").await, 0);
    assert!(template.health().ready);
    assert!(broker.connections().await.iter().all(|connection| connection.id < 5));
    assert_mentions(soon(rabbit.app().topology(transient).start()).await.unwrap_err(), &["scratch", "transient"]);
    Ok(())
}

#[rabbit_test]
async fn after_an_upgrade_to_4_3_a_transient_queue_does_not_take_the_rest_down(
    rabbit: Rabbit,
    broker: Broker,
) -> Result<()> {
    let upgraded = Broker::builder().profile(Profile::RabbitMq43).start().await?;
    let nodes = [broker.addr(), upgraded.addr()].map(|node| (node.ip().to_string(), node.port()));
    let template = connect(rabbit.config().addresses(nodes), &[]).await?;
    let scratch =
        Topology::from(QueueBuilder::non_durable("a.scratch")).with(BindingBuilder::bind("a.scratch").to("orders"));
    template.admin().declare(scratch.with(fanout("orders"))).await?;
    let mut events = template.events();
    broker.refuse_connections().await;
    broker.drop_connections().await;

    let failure = until_event(&mut events, |event| matches!(event, Event::TopologyFailed { .. })).await;
    assert_mentions(format!("{failure:?}"), &["a.scratch", "transient"]);
    template.convert_and_send("orders", "", &1).await?;
    assert_eq!(next_value::<u32>(&template, "orders").await?, 1);
    assert!(!template.health().ready);
    Ok(())
}
