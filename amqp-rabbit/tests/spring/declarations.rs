//! Queues and exchanges that both sides declare.

use amqp_rabbit::{AdminError, prelude::*, test::Rabbit};
use anyhow::{Context, Result};
use serde_json::{Value as Json, json};

use crate::{
    peer::{Spring, with_spring},
    support::java,
};

const MINUTE: Duration = Duration::from_secs(60);

type QueueOptions = fn(QueueBuilder) -> QueueBuilder;
type NamedExchange = fn(&str) -> ExchangeBuilder;

fn queue_options() -> Vec<(Json, QueueOptions)> {
    vec![
        (json!({}), |queue| queue),
        (json!({"autoDelete": true}), QueueBuilder::auto_delete),
        (json!({"nonDurable": true}), |queue| QueueBuilder::non_durable(queue.build().name)),
        (json!({"classic": true}), QueueBuilder::classic),
        (json!({"quorum": true}), QueueBuilder::quorum),
        (json!({"lazy": true}), QueueBuilder::lazy),
        (json!({"singleActiveConsumer": true}), QueueBuilder::single_active_consumer),
        (json!({"ttl": 60_000}), |queue| queue.ttl(MINUTE)),
        (json!({"ttl": 0}), |queue| queue.ttl(Duration::ZERO)),
        (json!({"expires": 600_000}), |queue| queue.expires(10 * MINUTE)),
        (json!({"maxLength": 10}), |queue| queue.max_length(10)),
        (json!({"maxLengthBytes": 1000}), |queue| queue.max_length_bytes(1000)),
        (json!({"overflow": "dropHead"}), |queue| queue.overflow(Overflow::DropHead)),
        (json!({"overflow": "rejectPublish"}), |queue| queue.overflow(Overflow::RejectPublish)),
        (json!({"maxPriority": 5}), |queue| queue.max_priority(5)),
        (json!({"quorum": true, "deliveryLimit": 3}), |queue| queue.quorum().delivery_limit(3)),
        (json!({"deadLetterExchange": "dlx"}), |queue| queue.dead_letter_exchange("dlx")),
        (json!({"deadLetterExchange": "", "deadLetterRoutingKey": "死信"}), |queue| {
            queue.dead_letter_exchange("").dead_letter_routing_key("死信")
        }),
        (json!({"leaderLocator": "clientLocal"}), |queue| {
            queue.with_argument("x-queue-leader-locator", "client-local")
        }),
    ]
}

/// Declares one thing on both sides, then the same under another name in the other order.
async fn declare_in_both_orders(
    (rabbit, spring): (&Rabbit, Spring),
    (op, mut command): (&str, Json),
    name: &str,
    ours: impl Fn(&str) -> Topology,
) -> Result<Json> {
    let (admin, first, second) = (rabbit.admin(), format!("{name}.spring-first"), format!("{name}.rust-first"));
    command["name"] = first.as_str().into();
    spring.ask(op, command.clone()).await?;
    admin.declare(ours(&first)).await.with_context(|| format!("after {command}"))?;

    command["name"] = second.as_str().into();
    admin.declare(ours(&second)).await.with_context(|| format!("before {command}"))?;
    spring.ask(op, command).await
}

#[test]
fn each_queue_option_is_declared_alike() {
    with_spring(async |rabbit, spring| {
        for (index, (command, options)) in queue_options().into_iter().enumerate() {
            let ours = |name: &str| options(QueueBuilder::durable(name)).build();
            let name = format!("queue-{index}");
            let springs =
                declare_in_both_orders((&rabbit, spring), ("queue", command), &name, |name| ours(name).into());

            // The broker compares only some arguments, and not the width of integers.
            let typed = |value: &Value| match value {
                Value::Bool(flag) => java("boolean", flag),
                Value::I32(number) => java("int", number),
                Value::I64(number) => java("long", number),
                other => java("string", other.as_str()),
            };
            let arguments = ours(&name).arguments;
            assert_eq!(springs.await?, Json::from_iter(arguments.iter().map(|(name, value)| (name, typed(value)))));
        }
        Ok(())
    });
}

#[test]
fn a_stream_is_declared_alike() {
    with_spring(async |rabbit, spring| {
        let (command, ours) = (json!({"stream": true}), |name: &str| QueueBuilder::durable(name).stream().into());
        let declared = declare_in_both_orders((&rabbit, spring), ("queue", command), "log", ours).await;
        assert_eq!(declared?, json!({"x-queue-type": java("string", "stream")}));
        Ok(())
    });
}

#[test]
fn each_exchange_option_is_declared_alike() {
    with_spring(async |rabbit, spring| {
        let cases: [(Json, NamedExchange); 8] = [
            (json!({"type": "direct"}), |name| ExchangeBuilder::direct(name)),
            (json!({"type": "topic"}), |name| ExchangeBuilder::topic(name)),
            (json!({"type": "fanout"}), |name| ExchangeBuilder::fanout(name)),
            (json!({"type": "headers"}), |name| ExchangeBuilder::headers(name)),
            (json!({"type": "topic", "nonDurable": true}), |name| ExchangeBuilder::topic(name).durable(false)),
            (json!({"type": "topic", "autoDelete": true}), |name| ExchangeBuilder::topic(name).auto_delete()),
            (json!({"type": "topic", "internal": true}), |name| ExchangeBuilder::topic(name).internal()),
            (json!({"type": "topic", "alternate": "rest"}), |name| ExchangeBuilder::topic(name).alternate("rest")),
        ];
        for (index, (command, builder)) in cases.into_iter().enumerate() {
            let (name, ours) = (format!("exchange-{index}"), |name: &str| builder(name).build().into());
            declare_in_both_orders((&rabbit, spring), ("exchange", command), &name, ours).await?;
        }
        Ok(())
    });
}

#[test]
fn both_sides_make_the_same_binding() {
    with_spring(async |rabbit, spring| {
        let binding = BindingBuilder::bind(&QueueBuilder::durable("orders").build()).to("shop").with("order.*");
        spring.ask("queue", json!({"name": "orders"})).await?;
        spring.ask("exchange", json!({"name": "shop", "type": "topic"})).await?;
        spring.ask("bind", json!({"queue": "orders", "exchange": "shop", "key": "order.*"})).await?;
        let send = || rabbit.template().convert_and_send("shop", "order.placed", "tea");
        send().await?;
        rabbit.admin().unbind(&binding).await?;
        assert!(matches!(send().await, Err(SendError::Unroutable(_))));
        Ok(())
    });
}

#[test]
fn a_real_difference_is_refused_on_both_sides() {
    with_spring(async |rabbit, spring| {
        spring.ask("queue", json!({"name": "springs", "ttl": 1000})).await?;
        let refused = rabbit.admin().declare(QueueBuilder::durable("springs").ttl(MINUTE)).await;
        assert!(matches!(&refused, Err(AdminError::Conflict { argument, .. }) if argument == "x-message-ttl"));

        rabbit.admin().declare(QueueBuilder::durable("ours").ttl(MINUTE)).await?;
        let refused = spring.ask("queue", json!({"name": "ours", "ttl": 1000})).await;
        assert!(refused.unwrap_err().to_string().contains("reply-code=406"));
        Ok(())
    });
}
