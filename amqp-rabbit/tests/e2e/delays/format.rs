//! The ladder as docs/delays.md gives it. Messages wait in it across releases, so none of this may change.

use std::time::SystemTime;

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
    let sent_at = SystemTime::now();
    let message = Message::default().with_priority(7).with_header("CC", vec!["a"]).with_header("BCC", vec!["b"]);
    template.send("orders", "key", message).delay(delay).expiration(Duration::from_secs(5)).await?;
    template.send("", "orders", Message::default()).delay(delay).allow_unroutable().await?;

    let mut found = Vec::new();
    for waiting in broker.peek("amqp-rabbit.delay.level.27", 3).await? {
        let amqp_broker::Message { routing_key, properties, .. } = waiting.message;
        assert_eq!((properties.priority, properties.expiration), (None, None));
        let due = properties.headers.get("amqp-rabbit-delay-due").and_then(|due| due.as_i64()).expect("no due time");
        let late_by =
            (SystemTime::UNIX_EPOCH + Duration::from_millis(due.try_into()?)).duration_since(sent_at + delay)?;
        assert!(late_by < PATIENCE);
        let headers = listed(&properties.headers).replace(&due.to_string(), "DUE").replace("amqp-rabbit-delay", "");
        found.push(format!("{routing_key} {headers}"));
    }
    let bits = "-00=Bool(true) -05=Bool(true) -27=Bool(true)";
    let (a, b) = (r#"Array([Text("a")])"#, r#"Array([Text("b")])"#);
    assert_eq!(
        found,
        [
            format!(
                "key CC={a} {bits} -bcc={b} -cc={a} -due=DUE -exchange=orders -exit=guest -expiration=5000 -key=key \
                 -ladder=amqp-rabbit.delay -priority=7"
            ),
            format!(
                "orders {bits} -allow-unroutable=Bool(true) -due=DUE -exit=guest -key=orders \
                 -ladder=amqp-rabbit.delay -queue=orders"
            ),
        ]
    );
    Ok(())
}
