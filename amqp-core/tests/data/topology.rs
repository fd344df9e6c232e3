use amqp_core::{Binding, BindingBuilder, ExchangeBuilder, QueueBuilder, Topology};
use fastrand::Rng;

use crate::{assert_fails_with, for_seeds};

fn binding(exchange: &str, queue: &str) -> Binding {
    BindingBuilder::bind(queue).to(exchange).with("key")
}

#[track_caller]
fn assert_invalid(part: impl Into<Topology>, expected: &str) {
    assert_fails_with(part.into().validate(), expected);
}

fn random_part(rng: &mut Rng) -> Topology {
    let (one, other) = (format!("n{}", rng.u8(..5)), format!("n{}", rng.u8(..5)));
    match rng.u8(..5) {
        0 => ExchangeBuilder::headers(one).into(),
        1 => QueueBuilder::durable(one).with_dead_letter_queue(),
        2 => BindingBuilder::bind_exchange(one).to(other).into(),
        3 => BindingBuilder::bind(one).to(other).where_all([("n", rng.u8(..3))]).into(),
        _ => binding(&one, &other).into(),
    }
}

#[test]
fn order_and_repetition_do_not_matter() {
    for_seeds(|rng| {
        let mut parts: Vec<_> = (0..20).map(|_| random_part(rng)).collect();
        let topology = Topology::from(&parts);
        parts.extend_from_within(..10);
        rng.shuffle(&mut parts);
        assert_eq!(Topology::from(parts), topology);
        assert_eq!(topology.validate(), Ok(()));
    });
}

#[test]
fn bindings_that_differ_only_in_their_headers_are_all_kept() {
    let by_tenant = (0..5000).map(|tenant| BindingBuilder::bind("q").to("x").where_all([("tenant", tenant)]));
    assert_eq!(by_tenant.collect::<Topology>().bindings_to("q").count(), 5000);
}

#[test]
fn removing_a_thing_removes_its_bindings_and_no_others() {
    let mut topology = Topology::new()
        .with(ExchangeBuilder::direct("same"))
        .with(QueueBuilder::durable("same"))
        .with([binding("same", "q"), binding("x", "same"), binding("x", "q")])
        .with(BindingBuilder::bind_exchange("same").to("x"));

    topology.remove_exchange("same");
    assert_eq!(topology, Topology::from(QueueBuilder::durable("same")).with([binding("x", "same"), binding("x", "q")]));
    topology.remove_queue("same");
    assert_eq!(topology, binding("x", "q").into());
    topology.remove_binding(&binding("x", "q"));
    assert!(topology.is_empty());
}

#[test]
fn a_clash_names_the_queue_the_argument_and_both_values() {
    let queue = || QueueBuilder::durable("orders");
    assert_invalid(
        [queue().max_length(10), queue().max_length(20)],
        r#"queue "orders": it is declared twice, and x-max-length is 10 in one and 20 in the other"#,
    );
    assert_invalid([queue(), queue().quorum()], r#"x-queue-type is unset in one and "quorum" in the other"#);
    assert_invalid([queue(), queue().exclusive()], "exclusive is false in one and true in the other");
    assert_invalid(
        [ExchangeBuilder::topic("x"), ExchangeBuilder::direct("x")],
        r#"type is "topic" in one and "direct""#,
    );
}

#[test]
fn the_width_of_an_integer_is_no_clash() {
    let queue = || QueueBuilder::durable("q");
    let topology = Topology::from([queue().max_length(10), queue().with_argument("x-max-length", 10_u8)]);
    assert_eq!((topology.validate(), topology.queues().count()), (Ok(()), 1));
}

#[test]
fn bad_names_are_refused() {
    assert_eq!(Topology::from(QueueBuilder::durable("队".repeat(85))).validate(), Ok(()));
    assert_eq!(Topology::from(ExchangeBuilder::topic("amq.topic")).validate(), Ok(()));
    assert_invalid(QueueBuilder::durable("队".repeat(86)), "258 bytes long");
    assert_invalid(QueueBuilder::durable(""), "anonymous()");
    assert_invalid(QueueBuilder::durable("amq.mine"), "reserved");
    assert_invalid(QueueBuilder::durable("orders\r"), "line break");
    assert_invalid(QueueBuilder::durable("q").with_argument("a\0", 1), "NUL");
    assert_invalid(ExchangeBuilder::direct(""), "default exchange");
    assert_invalid(binding("", "q"), "default exchange");
    assert_invalid(BindingBuilder::bind("q").to("x").with("k".repeat(256)), "the routing key is 256 bytes");
}

#[test]
fn bad_settings_are_refused() {
    let queue = || QueueBuilder::durable("q");
    assert_invalid(queue().quorum().exclusive(), "a quorum queue cannot be exclusive");
    assert_invalid(queue().stream().max_length(1), "a stream queue does not take x-max-length");
    assert_invalid(queue().dead_letter_routing_key("k"), "needs x-dead-letter-exchange");
    assert_invalid(queue().with_argument("x-max-length", "10"), r#"must be an integer from 0, not "10""#);
    assert_invalid(ExchangeBuilder::custom("x", "x-delayed-message"), ".delayed()");

    let by_header = BindingBuilder::bind("q").to("x").where_any([("a", 1)]);
    assert_invalid(Topology::from(&by_header).with(ExchangeBuilder::topic("x")), "a topic exchange ignores headers");
    let misspelt = by_header.with_argument("x-match", "some");
    assert_invalid(Topology::from(misspelt).with(ExchangeBuilder::headers("x")), "x-match must be");
}

#[test]
fn every_problem_is_reported_at_once() {
    let topology = Topology::new().with(QueueBuilder::anonymous().quorum()).with(ExchangeBuilder::topic(""));
    assert_eq!(topology.validate().unwrap_err().problems().len(), 4);
}
