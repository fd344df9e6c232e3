//! Connections that drop, and brokers that restart or go away.

use amqp_rabbit::{ConnectionRole, prelude::*, test::*};
use anyhow::Result;

use crate::rig::*;

#[rabbit_test]
async fn a_cut_is_announced_shows_in_health_and_heals(rabbit: Rabbit) -> Result<()> {
    let proxy = Proxy::start(rabbit.config()).await?;
    let template = RabbitTemplate::connect(proxy.config()).await?;
    let (mut events, role) = (template.events(), ConnectionRole::Publishing);
    proxy.shut();
    until_disconnected(&mut events, role).await;
    let health = template.health();
    assert!(!health.ready && !health.connections[0].connected);
    assert_mentions(health.reason.unwrap_or_default(), &["publishing connection"]);

    proxy.reopen();
    assert_eq!(soon(events.recv()).await, Some(Event::Connected { role, address: proxy.address().to_string() }));
    assert!(template.health().ready);
    Ok(())
}

#[rabbit_test]
async fn sends_during_an_outage_wait_in_order_within_their_deadline_and_the_window(rabbit: Rabbit) -> Result<()> {
    let proxy = Proxy::start(rabbit.config()).await?;
    let template = connect(proxy.config().max_pending(10), &["orders"]).await?;
    let mut events = template.events();
    proxy.shut();
    until_disconnected(&mut events, ConnectionRole::Publishing).await;

    let hasty = || template.convert_and_send("", "orders", &99).timeout(BRIEF / 4);
    let queued_in_vain = hasty().await;
    let mut pending = Vec::new();
    for number in 0..10 {
        pending.push(template.convert_and_send("", "orders", &number).enqueue().await);
    }
    for outcome in [queued_in_vain, hasty().await] {
        assert_eq!(verdict(&outcome), "not sent");
        assert_mentions(outcome.unwrap_err(), &["not connected"]);
    }
    proxy.reopen();
    futures::future::try_join_all(pending).await?;
    assert_eq!(drain::<u32>(&template, "orders").await?, (0..10).collect::<Vec<_>>());
    Ok(())
}

#[rabbit_test]
async fn through_repeated_cuts_each_outcome_tells_the_truth(rabbit: Rabbit) -> Result<()> {
    let proxy = Proxy::start(rabbit.config()).await?;
    let template = connect(proxy.config().max_pending(50), &["orders"]).await?;
    let send = |number| {
        if number % 100 == 99 {
            proxy.cut();
        }
        template.convert_and_send("", "orders", &number)
    };
    let outcomes = template.send_all((0..1000_usize).map(send)).await;
    let arrived = numbers_in(&rabbit.template(), "orders").await?;
    for (number, outcome) in outcomes.iter().enumerate() {
        let copies = arrived.iter().filter(|arrived| **arrived == number).count();
        assert!(
            matches!((verdict(outcome), copies), ("ok", 1) | ("unknown", 0 | 1)),
            "{number}: {outcome:?}, {copies}"
        );
    }
    assert!(outcomes.iter().any(Result::is_ok) && outcomes.iter().any(Result::is_err));
    Ok(())
}

#[rabbit_test]
async fn a_broker_that_comes_back_empty_gets_its_topology_before_any_send(
    rabbit: Rabbit,
    broker: Broker,
) -> Result<()> {
    let (listener, mut seen) = recorder("orders");
    let app = rabbit.app().topology(fanout("orders")).listener(listener).start().await?;
    for round in 0..5 {
        let mut events = app.events();
        broker.refuse_connections().await;
        broker.restart(Keep::Nothing).await;
        until_disconnected(&mut events, ConnectionRole::Publishing).await;
        assert!(!app.health().ready);
        let pending = app.template().convert_and_send("orders", "", &round).enqueue().await;
        broker.accept_connections().await;
        pending.await?;
        assert_eq!(seen.next().await.0.body, round.to_string());
        assert_eq!(broker.consumers().await.len(), 1);
        until(|| async { app.health().ready }).await;
    }
    Ok(app.shutdown().await?)
}

#[rabbit_test]
async fn an_anonymous_queue_and_its_binding_are_back_before_any_send(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let (template, queue) = (connect(rabbit.config(), &[]).await?, QueueBuilder::anonymous().build());
    template.admin().declare(Topology::from(&queue).with(BindingBuilder::bind(&queue).to("amq.fanout"))).await?;
    for round in 0..20 {
        let mut events = template.events();
        broker.drop_connections().await;
        until_disconnected(&mut events, ConnectionRole::Publishing).await;
        template.convert_and_send("amq.fanout", "", &round).await?;
        assert_eq!(next_value::<u32>(&template, &queue.name).await?, round);
    }
    Ok(())
}

#[rabbit_test]
async fn an_operators_close_is_reported_with_its_reason(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = connect(rabbit.config(), &["orders"]).await?;
    let mut events = template.events();
    broker.close_connections(320, "maintenance").await;
    let event =
        until_event(&mut events, |event| matches!(event, Event::Disconnected { role: ConnectionRole::Publishing, .. }));
    assert_mentions(format!("{:?}", event.await), &["320", "maintenance"]);
    Ok(template.convert_and_send("", "orders", &1).await?)
}

#[rabbit_test]
async fn what_the_admin_removed_is_not_declared_again(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = connect(rabbit.config(), &[]).await?;
    let (admin, mut events) = (template.admin(), template.events());
    admin.declare([fanout("a"), fanout("b"), fanout("c")]).await?;
    admin.delete_queue("a").await?;
    admin.delete_exchange("b").await?;
    admin.unbind(&BindingBuilder::bind("c").to("c").build()).await?;
    broker.restart(Keep::Nothing).await;
    until_disconnected(&mut events, ConnectionRole::Publishing).await;
    let outcomes = template.send_all(["a", "b", "c"].map(|exchange| template.convert_and_send(exchange, "", &1))).await;
    assert_eq!(outcomes.iter().map(verdict).collect::<Vec<_>>(), ["unroutable", "404", "unroutable"]);
    assert_eq!(admin.queue_info("a").await?, None);
    Ok(())
}

#[rabbit_test]
async fn a_clash_after_a_reconnect_is_reported_spares_the_rest_and_heals(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = connect(rabbit.config(), &["clashing", "sound"]).await?;
    let mut events = template.events();
    broker.refuse_connections().await;
    broker.restart(Keep::Nothing).await;
    broker.declare_queue(amqp_broker::QueueSpec::new("clashing").argument("x-max-length", 5)).await?;
    broker.accept_connections().await;

    until_event(&mut events, |event| matches!(event, Event::TopologyFailed { .. })).await;
    template.convert_and_send("", "sound", &1).await?;
    until(|| async { template.health().reason.is_some_and(|reason| reason.contains("x-max-length")) }).await;
    broker.delete_queue("clashing").await?;
    until(|| async { template.health().ready }).await;
    Ok(template.convert_and_send("", "clashing", &1).await?)
}

#[rabbit_test]
async fn failover_takes_the_addresses_in_order(rabbit: Rabbit) -> Result<()> {
    let nodes = futures::future::try_join_all((0..3).map(|_| Proxy::start(rabbit.config()))).await?;
    nodes[0].shut();
    let template = connect(rabbit.config().addresses(nodes.iter().map(Proxy::address)), &["orders"]).await?;
    let address = || template.health().connections[0].address.clone();
    assert_eq!(address(), Some(nodes[1].address().to_string()));

    let mut events = template.events();
    nodes[1].shut();
    until_disconnected(&mut events, ConnectionRole::Publishing).await;
    template.convert_and_send("", "orders", &1).await?;
    assert_eq!(address(), Some(nodes[2].address().to_string()));
    Ok(())
}

#[rabbit_test]
async fn shuffled_addresses_spread_clients_over_the_nodes(rabbit: Rabbit) -> Result<()> {
    let nodes = [Proxy::start(rabbit.config()).await?, Proxy::start(rabbit.config()).await?];
    let config = rabbit.config().addresses(nodes.iter().map(Proxy::address)).shuffle(true);
    let mut used = std::collections::HashSet::new();
    while used.len() < nodes.len() {
        used.insert(RabbitTemplate::connect(config.clone()).await?.health().connections.remove(0).address);
    }
    assert!(nodes.iter().all(|node| used.contains(&Some(node.address().to_string()))));
    Ok(())
}

#[rabbit_test]
async fn admin_calls_wait_out_an_outage_up_to_their_deadline(rabbit: Rabbit) -> Result<()> {
    let proxy = Proxy::start(rabbit.config()).await?;
    let patient = RabbitAdmin::connect(proxy.config()).await?;
    let hasty = RabbitAdmin::connect(proxy.config().rpc_timeout(BRIEF)).await?;
    proxy.shut();
    let waiting = tokio::spawn(async move { patient.declare(QueueBuilder::durable("orders")).await });
    assert_mentions(soon(hasty.purge_queue("orders")).await.unwrap_err(), &["queue 'orders'"]);
    proxy.reopen();
    waiting.await??;
    assert_eq!(depth(&rabbit.template(), "orders").await, 0);
    Ok(())
}

#[rabbit_test]
async fn closing_during_an_outage_resolves_the_waiting_sends(rabbit: Rabbit) -> Result<()> {
    let proxy = Proxy::start(rabbit.config()).await?;
    let template = connect(proxy.config().send_timeout(BRIEF), &["orders"]).await?;
    let mut events = template.events();
    proxy.shut();
    until_disconnected(&mut events, ConnectionRole::Publishing).await;
    let pending = template.convert_and_send("", "orders", &1).timeout(Duration::MAX).enqueue().await;
    soon(template.close()).await;
    assert_eq!(verdict(&soon(pending).await), "closed");
    Ok(())
}

#[rabbit_test(multi_thread)]
async fn good_and_bad_sends_from_many_tasks_tell_the_truth_through_cuts(rabbit: Rabbit) -> Result<()> {
    let proxy = std::sync::Arc::new(Proxy::start(rabbit.config()).await?);
    let template = connect(proxy.config().channel_max(8), &["orders"]).await?;
    let route = |number| [("", "orders"), ("", "nobody"), ("", "orders"), ("missing", ""), ("", "orders")][number % 5];
    let tasks = (0..8_usize).map(|task| {
        let (template, proxy) = (template.clone(), proxy.clone());
        tokio::spawn(async move {
            let mut verdicts = Vec::new();
            for number in task * 40..(task + 1) * 40 {
                if number % 41 == 20 {
                    proxy.cut();
                }
                let (exchange, key) = route(number);
                verdicts.push(verdict(&template.convert_and_send(exchange, key, &number).await));
            }
            verdicts
        })
    });
    let verdicts = futures::future::try_join_all(tasks).await?.concat();
    let arrived = numbers_in(&rabbit.template(), "orders").await?;
    for (number, verdict) in verdicts.into_iter().enumerate() {
        let seen = (route(number).1, verdict, arrived.iter().filter(|arrived| **arrived == number).count());
        let truthful =
            matches!(seen, ("orders", "ok", 1) | ("nobody", "unroutable", 0) | ("", "404", 0) | (_, "unknown", 0 | 1));
        assert!(truthful, "send {number}: {seen:?}");
    }
    Ok(())
}
