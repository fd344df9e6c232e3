use std::collections::HashSet;
use std::time::Duration;

use amqp_core::{BindingBuilder, Destination, ExchangeBuilder, Overflow, QueueBuilder, Table, Topology, Value};

#[test]
fn nothing_has_an_argument_that_was_not_asked_for() {
    assert!(QueueBuilder::durable("q").build().arguments.is_empty());
    assert!(QueueBuilder::anonymous().build().arguments.is_empty());
    assert!(ExchangeBuilder::topic("x").delayed().build().arguments.is_empty());
    assert!(BindingBuilder::bind("q").to("x").with("k").arguments.is_empty());
}

#[test]
fn queue_arguments_have_springs_names_and_types() {
    let queue = QueueBuilder::durable("q")
        .ttl(Duration::from_secs(1))
        .expires(Duration::from_secs(2))
        .max_length(3)
        .max_length_bytes(4)
        .max_priority(5)
        .delivery_limit(6)
        .overflow(Overflow::RejectPublish)
        .dead_letter_exchange(ExchangeBuilder::direct("dlx").build())
        .dead_letter_routing_key("dead")
        .single_active_consumer()
        .lazy()
        .quorum()
        .build();
    let expected = Table::from([
        ("x-message-ttl", Value::I32(1000)),
        ("x-expires", Value::I32(2000)),
        ("x-max-length", Value::I64(3)),
        ("x-max-length-bytes", Value::I32(4)),
        ("x-max-priority", Value::I32(5)),
        ("x-delivery-limit", Value::I32(6)),
        ("x-overflow", "reject-publish".into()),
        ("x-dead-letter-exchange", "dlx".into()),
        ("x-dead-letter-routing-key", "dead".into()),
        ("x-single-active-consumer", true.into()),
        ("x-queue-mode", "lazy".into()),
        ("x-queue-type", "quorum".into()),
    ]);
    assert_eq!(queue.arguments, expected);
    assert!(queue.is_quorum() && !queue.is_stream());
}

#[test]
fn times_neither_wrap_nor_round_to_zero() {
    let ttl = |ttl| QueueBuilder::durable("q").ttl(ttl).build().arguments.remove("x-message-ttl").unwrap();
    assert_eq!(ttl(Duration::from_micros(1)), Value::I32(1));
    assert_eq!(ttl(Duration::from_secs(30 * 86_400)), Value::I64(2_592_000_000));
    assert_eq!(ttl(Duration::MAX), Value::I64(i64::MAX));
}

#[test]
fn anonymous_queues_are_private_and_have_unique_names() {
    let queues: Vec<_> = (0..1000).map(|_| QueueBuilder::anonymous().build()).collect();
    assert!(queues.iter().all(|queue| queue.is_anonymous() && queue.exclusive && queue.auto_delete && !queue.durable));
    assert_eq!(queues.iter().map(|queue| &queue.name).collect::<HashSet<_>>().len(), 1000);
}

#[test]
fn the_plugins_exchange_type_means_delayed() {
    let custom = ExchangeBuilder::custom("x", "x-delayed-message").with_argument("x-delayed-type", "topic");
    assert_eq!(custom.build(), ExchangeBuilder::topic("x").delayed().build());
}

#[test]
fn bindings_lead_to_queues_and_exchanges() {
    let inner = ExchangeBuilder::fanout("inner").build();
    assert_eq!(BindingBuilder::bind(&inner).to("outer").build().destination, Destination::Exchange("inner".into()));
    assert_eq!(BindingBuilder::bind("q").to(&inner).with_queue_name().routing_key, "q");
    let keys = BindingBuilder::bind("q").to("x").with_keys(["a", "b"]).into_iter().map(|binding| binding.routing_key);
    assert_eq!(keys.collect::<Vec<_>>(), ["a", "b"]);
    assert_eq!(BindingBuilder::bind("q").to("x").where_all([("a", 1)]).arguments.to_string(), "{a: 1, x-match: all}");
}

#[test]
fn one_call_wires_up_a_dead_letter_queue() {
    let by_hand = |exchange: &str, key: &str| {
        Topology::new()
            .with(QueueBuilder::durable("q").dead_letter_exchange(exchange).dead_letter_routing_key(key))
            .with(QueueBuilder::durable("q.dlq"))
            .with(ExchangeBuilder::direct(exchange))
            .with(BindingBuilder::bind("q.dlq").to(exchange).with(key))
    };
    let queue = || QueueBuilder::durable("q");
    assert_eq!(queue().with_dead_letter_queue(), by_hand("q.dlx", "q"));
    assert_eq!(
        queue().dead_letter_exchange("x").dead_letter_routing_key("k").with_dead_letter_queue(),
        by_hand("x", "k")
    );

    let direct = queue().dead_letter_exchange("").with_dead_letter_queue();
    assert_eq!((direct.validate(), direct.queue("q").unwrap().dead_letter_routing_key()), (Ok(()), Some("q.dlq")));
}

#[test]
fn a_dead_letter_queue_lasts_as_its_source_does() {
    let quorum = QueueBuilder::durable("q").quorum().delivery_limit(3).with_dead_letter_queue();
    assert_eq!(
        quorum.queue("q.dlq").unwrap().arguments.to_string(),
        "{x-delivery-limit: 2147483647, x-queue-type: quorum}"
    );

    let anonymous = QueueBuilder::anonymous().with_dead_letter_queue();
    assert_eq!(anonymous.queues().filter(|queue| queue.exclusive).count(), 2);
    assert_eq!(anonymous.exchanges().filter(|exchange| exchange.auto_delete).count(), 1);
}
