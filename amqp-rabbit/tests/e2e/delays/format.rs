//! The ladder as docs/delays.md gives it. Messages wait in it across releases, so none of this may change.

use amqp_rabbit::{prelude::*, test::*};
use anyhow::Result;

use crate::rig::*;

fn listed(table: &amqp_broker::Table) -> String {
    let text = |value: &amqp_broker::Value| match (value.as_str(), value.as_i64(), value) {
        (Some(text), ..) => text.to_owned(),
        (_, Some(number), _) => number.to_string(),
        (.., other) => format!("{other:?}"),
    };
    let mut fields: Vec<_> = table.iter().map(|(name, value)| format!("{name}={}", text(value))).collect();
    fields.sort();
    fields.join(" ")
}

#[rabbit_test]
async fn the_ladder_has_its_stored_names_arguments_and_headers(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = rabbit.template();
    template.admin().declare(fanout("orders")).await?;
    template.send("orders", "key", Message::default()).delay(Duration::from_millis(30)).await?;
    template.send("", "orders", Message::default()).delay(Duration::from_millis(30)).await?;

    let mut found = Vec::new();
    for amqp_broker::ExchangeSpec { name, kind, durable, arguments, .. } in
        broker.exchanges().await.into_iter().map(|it| it.spec)
    {
        found.push(format!("exchange {name} {kind} durable={durable} {}", listed(&arguments)));
    }
    for amqp_broker::QueueSpec { name, durable, arguments, .. } in broker.queues().await.into_iter().map(|it| it.spec) {
        found.push(format!("queue {name} durable={durable} {}", listed(&arguments)));
    }
    for amqp_broker::Binding { source, destination, routing_key, arguments } in broker.bindings().await {
        found.push(format!("binding {source} {destination:?} key={routing_key} {}", listed(&arguments)));
    }
    found.retain(|line| line.contains("amqp-rabbit"));
    found.sort();
    assert_eq!(
        found.iter().map(|line| format!("{}\n", line.trim_end())).collect::<String>(),
        include_str!("ladder.txt")
    );
    Ok(())
}

#[rabbit_test]
async fn a_waiting_message_has_its_stored_headers(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = rabbit.template();
    template.admin().declare(fanout("orders")).await?;
    let delay = Duration::from_millis(10 * ((1 << 27) + (1 << 5)) + 1);
    template.send("orders", "key", Message::default()).delay(delay).expiration(Duration::from_secs(5)).await?;
    template.send("", "orders", Message::default()).delay(delay).await?;

    let bits = "amqp-rabbit-delay-00=Bool(true) amqp-rabbit-delay-05=Bool(true) amqp-rabbit-delay-27=Bool(true)";
    let waiting = broker.peek("amqp-rabbit.delay.27", 3).await?.into_iter().map(|waiting| waiting.message);
    assert_eq!(
        waiting.map(|it| format!("{} {}", it.routing_key, listed(&it.properties.headers))).collect::<Vec<_>>(),
        [
            format!("key {bits} amqp-rabbit-delay-exchange=orders x-original-expiration=5000"),
            format!("orders {bits} amqp-rabbit-delay-queue=orders"),
        ]
    );
    Ok(())
}
