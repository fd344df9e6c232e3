use amqp_core::RabbitConfig;

use crate::support::*;

#[test]
fn code_wins_over_variables_and_variables_over_the_file() {
    let file = "spring.application.name=x\nshop.queue-name=file";
    let resolve = |config: RabbitConfig| config.resolve("${shop.queueName:default}").unwrap();
    assert_eq!(resolve(load("a.properties", file, &[]).unwrap()), "file");
    let with_variable = load("a.properties", file, &[("SHOP_QUEUE_NAME", "variable")]).unwrap();
    assert_eq!(resolve(with_variable.clone()), "variable");
    assert_eq!(resolve(with_variable.property("shop.queue_name", "code")), "code");
}

#[test]
fn a_configuration_made_in_code_sees_the_environment() {
    assert_eq!(RabbitConfig::default().resolve("${CARGO_PKG_NAME}").unwrap(), "amqp-core");
}

#[test]
fn defaults_nesting_and_escapes_work_as_in_spring() {
    let config = spring(&["host=x"], &[("_", "shell")]).unwrap().property("stage", "eu").property("q.eu", "q-${stage}");
    for (text, expanded) in [
        ("${none:}", ""),
        ("${:empty}", "empty"),
        ("${none:amqp://host:1}", "amqp://host:1"),
        ("${none:${other:${stage}}}!", "eu!"),
        ("${q.${stage}}", "q-eu"),
        ("${stage:${unset}}", "eu"),
        ("\\${stage} $5 {é} ${open", "${stage} $5 {é} ${open"),
    ] {
        assert_eq!(config.resolve(text).unwrap(), expanded);
    }
    assert_refused(config.resolve("${shop.queue}"), &["`${shop.queue}` has no value"]);
}

#[test]
fn a_key_may_be_named_like_its_variable() {
    let file = "broker-host=${BROKER_HOST:fallback}\nspring.rabbitmq.host=${broker-host}";
    assert_eq!(addresses(&load("a.properties", file, &[]).unwrap()), "fallback:5672");
}

#[test]
fn endless_expansions_are_refused() {
    let empty = || spring(&["host=x"], &[]).unwrap();
    assert_refused(empty().property("a", "${b}").property("b", "${a}").resolve("${a}"), &["refers to itself"]);
    assert_refused(empty().resolve(&format!("{}{}", "${a:".repeat(99), "}".repeat(99))), &["16 deep"]);
    let tenfold = |config: RabbitConfig, n| config.property(format!("k{n}"), format!("${{k{}:}}", n + 1).repeat(10));
    assert_refused((0..12).fold(empty(), tenfold).resolve("${k0}"), &["1 MiB"]);
}
