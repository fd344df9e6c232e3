//! A broker that goes mute without closing.

use amqp_rabbit::{ConnectionRole, prelude::*, test::*};
use anyhow::Result;

use crate::rig::*;

const HEARTBEAT: Duration = Duration::from_secs(1);

#[rabbit_test]
async fn a_broker_that_goes_mute_while_idle_is_left_after_its_heartbeats(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = connect(rabbit.config().heartbeat(HEARTBEAT), &["orders"]).await?;
    let mut events = template.events();
    broker.mute_connections().await;
    until_connected(&mut events, ConnectionRole::Publishing).await;
    Ok(template.convert_and_send("", "orders", &1).await?)
}

#[rabbit_test]
async fn a_mute_broker_is_noticed_while_the_socket_is_full(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = connect(rabbit.config().heartbeat(HEARTBEAT), &["orders"]).await?;
    let message = Message::new(vec![0; 1 << 20]);
    let send = || template.send("", "orders", message.clone()).timeout(Duration::MAX);
    send().await?;
    broker.mute_connections().await;
    let outcomes = soon(template.send_all((0..32).map(|_| send()))).await;
    assert_eq!(verdict(&outcomes[0]), "unknown");
    Ok(send().await?)
}

#[rabbit_test]
async fn a_broker_that_goes_mute_while_it_blocks_is_left_too(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = connect(rabbit.config().heartbeat(HEARTBEAT), &["orders"]).await?;
    let mut events = template.events();
    broker.set_alarm(true).await;
    let pending = template.convert_and_send("", "orders", &1).timeout(Duration::MAX).enqueue().await;
    until_event(&mut events, |event| matches!(event, Event::Blocked { .. })).await;
    broker.mute_connections().await;
    broker.set_alarm(false).await;
    assert_eq!(verdict(&soon(pending).await), "unknown");
    Ok(template.convert_and_send("", "orders", &2).await?)
}

#[rabbit_test]
async fn a_broker_that_goes_mute_mid_handshake_is_given_up_by_name(rabbit: Rabbit, broker: Broker) -> Result<()> {
    for (stage, connect_timeout) in [(Stage::Accept, BRIEF / 4), (Stage::Login, PATIENCE), (Stage::Open, BRIEF / 4)] {
        broker.mute_at(stage).await;
        let config = rabbit.config().connect_timeout(connect_timeout).startup_timeout(BRIEF);
        let error = soon(RabbitTemplate::connect(config)).await.unwrap_err();
        assert_mentions(error, &["no answer", &broker.addr().to_string()]);
        broker.unmute_connections().await;
    }
    soon(broker.wait_until(|| async { broker.connections().await.is_empty() })).await?;
    Ok(())
}

#[rabbit_test]
async fn failover_passes_a_mute_node(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let mute = Broker::start().await?;
    mute.mute_at(Stage::Accept).await;
    let nodes = [mute.addr(), broker.addr()].map(|node| (node.ip().to_string(), node.port()));
    let template = RabbitTemplate::connect(rabbit.config().addresses(nodes).connect_timeout(BRIEF * 2)).await?;
    assert_eq!(template.health().connections[0].address, Some(broker.addr().to_string()));
    Ok(())
}

#[rabbit_test]
async fn a_call_that_gets_no_answer_ends_and_the_connection_is_replaced(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = connect(rabbit.config().heartbeat(Duration::ZERO).rpc_timeout(BRIEF * 5), &["orders"]).await?;
    let mut events = template.events();
    broker.mute_connections().await;
    assert_mentions(soon(template.admin().purge_queue("orders")).await.unwrap_err(), &["no answer"]);
    until_connected(&mut events, ConnectionRole::Consuming).await;
    template.convert_and_send("", "orders", &1).await?;
    assert_eq!(depth(&template, "orders").await, 1);
    Ok(())
}

#[rabbit_test]
async fn a_broker_that_goes_mute_mid_close_does_not_hold_up_the_close(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = connect(rabbit.config().connect_timeout(BRIEF * 2), &["orders"]).await?;
    broker.mute_at(Stage::Close).await;
    soon(template.close()).await;
    assert_eq!(verdict(&template.convert_and_send("", "orders", &1).await), "closed");
    Ok(())
}

#[rabbit_test]
async fn an_anonymous_queue_is_taken_over_once_the_broker_lets_go_of_it(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let config = rabbit.config().heartbeat(Duration::ZERO).rpc_timeout(BRIEF * 5);
    let (template, queue) = (connect(config, &[]).await?, QueueBuilder::anonymous().build());
    template.admin().declare(&queue).await?;
    let (mut events, owner) =
        (template.events(), broker.queue(&queue.name).await.and_then(|it| it.owner).expect("no owner"));
    broker.mute_connection(owner).await;
    assert!(template.admin().queue_info(&queue.name).await.is_err());
    until_event(&mut events, |event| matches!(event, Event::TopologyFailed { .. })).await;
    broker.drop_connection(owner).await;
    until(|| async { template.health().ready }).await;
    assert_eq!(depth(&template, &queue.name).await, 0);
    Ok(())
}

/// A broker that is sending confirms sends no heartbeats.
#[rabbit_test]
async fn a_broker_that_only_confirms_is_not_taken_for_mute(rabbit: Rabbit) -> Result<()> {
    let template = RabbitTemplate::connect(rabbit.config().heartbeat(HEARTBEAT)).await?;
    let (mut events, started) = (template.events(), std::time::Instant::now());
    while started.elapsed() < HEARTBEAT * 4 {
        template.convert_and_send("", "nobody", &1).allow_unroutable().await?;
        tokio::time::sleep(BRIEF / 10).await;
    }
    assert_eq!(cancel_after(1, events.recv()).await, None);
    Ok(())
}
