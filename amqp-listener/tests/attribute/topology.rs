use std::time::Duration;

use amqp_core::{DeliveryInfo, ExchangeBuilder, Overflow, QueueBuilder, Topology, Value};
use amqp_listener::{State, rabbit_listener};

use crate::{Fixture, Outcome, Seen};

const REPLICATED: bool = true;

#[rabbit_listener(
    bind(
        queue = "${queue:orders}",
        quorum = REPLICATED,
        ttl = Duration::from_secs(45),
        dead_letter_queue,
        arguments = [("x-max-length", 10), ("x-overflow", "reject-publish")],
        exchange = "shop",
        kind = "topic",
        delayed,
        keys = ["order.*", "refund"],
    ),
    bind(queue = "${queue:orders}", exchange = "direct", exchange_arguments = [("alternate-exchange", "all")], keys = "a"),
    bind(queue = "audit", arguments = [], exchange = "shop", keys = "audit.#"),
    bind(exchange = "all", kind = "fanout", exchange_durable = false),
    bind(exchange = "files", kind = "headers", where_all = [("format", "pdf"), ("pages", 2)]),
    bind(exchange = "files", keys = "", binding_arguments = [("x-match", "any"), ("urgent", Value::Void)]),
    bind(exchange = "theirs", declare_exchange = false, keys = "#"),
)]
async fn report(info: DeliveryInfo, seen: State<Seen>) -> Outcome {
    Ok(seen.send(info.queue.split('.').next().unwrap_or_default().to_owned())?)
}

#[tokio::test]
async fn inline_topology_routes_to_the_listener() -> Outcome {
    // The app refuses to start if these differ from what the attribute declares.
    let orders = QueueBuilder::durable("orders").quorum().ttl(Duration::from_secs(45));
    let same = Topology::new()
        .with(orders.max_length(10).overflow(Overflow::RejectPublish).with_dead_letter_queue())
        .with(ExchangeBuilder::topic("shop").delayed())
        .with(ExchangeBuilder::fanout("all").durable(false))
        .with(ExchangeBuilder::topic("theirs"));
    let mut test = Fixture::start(same, [report::listener()]).await?;
    let template = test.app.template();

    for (exchange, key, queue) in [
        ("shop", "order.placed", "orders"),
        ("shop", "refund", "orders"),
        ("shop", "audit.a.b", "audit"),
        ("direct", "a", "orders"),
        ("direct", "to the alternate", "anonymous"),
        ("theirs", "any", "anonymous"),
    ] {
        template.convert_and_send(exchange, key, "").await?;
        assert_eq!(test.next().await?, queue, "{exchange} {key}");
    }
    let file = || template.convert_and_send("files", "", "").header("format", "pdf");
    file().header("pages", 2).await?;
    file().header("urgent", true).await?;
    assert!(file().header("pages", 3).await.is_err());
    Ok(())
}
