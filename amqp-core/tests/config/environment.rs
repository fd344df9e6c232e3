use amqp_core::{Credentials, ListenerSettings, RabbitConfig};

use crate::support::*;

#[test]
fn variables_of_both_kinds_are_read() {
    let config = RabbitConfig::from_vars([
        ("AMQP_URL", "amqp://orders:secret@rabbit/shop"),
        ("AMQP_RABBIT_LISTENER_SHUTDOWN_TIMEOUT", "3s"),
        ("SPRING_RABBITMQ_LISTENER_SIMPLE_MAXCONCURRENCY", "6"),
        ("SPRING_RABBITMQ_TEMPLATE_ROUTING_KEY", "order.placed"),
    ]);
    let expected = RabbitConfig::from_url("amqp://orders:secret@rabbit/shop").unwrap().routing_key("order.placed");
    let expected = expected.listener(ListenerSettings::default().concurrency(6).shutdown_timeout(secs(3)));
    assert_eq!(described(&config.unwrap()), described(&expected));
}

#[test]
fn blank_and_foreign_variables_change_nothing() {
    let vars = [("AMQP_URL", ""), ("AMQP_TEST_URL", "amqp://x"), ("AMQP_PORT", "tcp://x:1"), ("RABBITMQ_HOST", "x")];
    assert_eq!(described(&RabbitConfig::from_vars(vars).unwrap()), described(&RabbitConfig::default()));
}

#[test]
fn each_source_overrides_those_before_it() {
    let file = "amqp-rabbit.host=own-file\nspring.rabbitmq.host=spring-file\nspring.rabbitmq.username=orders";
    let vars = [("SPRING_RABBITMQ_HOST", "spring-var"), ("AMQP_URL", "amqp://url"), ("AMQP_RABBIT_HOST", "own-var")];
    for (count, host) in ["own-file", "spring-var", "url", "own-var"].into_iter().enumerate() {
        let config = load("a.properties", file, &vars[..count]).unwrap();
        assert_eq!(addresses(&config), format!("{host}:5672"));
        assert_eq!(config.connection.credentials.username, "orders");
    }
}

#[test]
fn a_variable_changes_one_part_of_a_url() {
    let vars = [("SPRING_RABBITMQ_HOST", "other"), ("SPRING_RABBITMQ_PASSWORD", " a${b} ")];
    let config = spring(&["addresses=amqp://orders:old@rabbit:5700"], &vars).unwrap();
    assert_eq!(addresses(&config), "other:5700");
    assert_eq!(config.connection.credentials, Credentials::new("orders", " a${b} "));
}

#[test]
fn an_overridden_placeholder_needs_no_value() {
    let config = spring(&["password=${VAULT_PASSWORD}"], &[("SPRING_RABBITMQ_PASSWORD", "given")]).unwrap();
    assert_eq!(config.connection.credentials.password, "given");
}

#[test]
fn a_variable_adjusts_named_settings_from_the_file() {
    let vars = [("AMQP_RABBIT_LISTENERS_SLOWJOBS_PREFETCH", "3")];
    let config = RabbitConfig::from_file_and_vars(sample("every-key.yml"), vars).unwrap();
    assert_eq!(config.named_listeners.len(), 1);
    assert_eq!(config.named_listeners["slow-jobs"], ListenerSettings::default().prefetch(3).timeout(secs(3600)));
}

#[test]
fn errors_name_the_variable() {
    let refused = |name, value, parts| assert_refused(RabbitConfig::from_vars([(name, value)]), parts);
    refused("SPRING_RABBITMQ_PASWORD", "s3cret", &["`SPRING_RABBITMQ_PASWORD`", "`SPRING_RABBITMQ_PASSWORD`"]);
    refused("AMQP_RABBIT_LISTENER_PREFETCH", "0", &["`AMQP_RABBIT_LISTENER_PREFETCH`: expected at least 1"]);
    refused("AMQP_RABBIT_TEMPLATE_DELAY_LADDER", "amq.delay", &["`AMQP_RABBIT_TEMPLATE_DELAY_LADDER`", "`amq.`"]);
    refused("AMQP_URL", "orders:s3cret@rabbit", &["`AMQP_URL`: expected a URL"]);
}

#[test]
fn a_password_and_a_password_file_replace_each_other_by_precedence() {
    let file = |config: RabbitConfig| config.connection.password_file.is_some();
    let yaml = "amqp-rabbit: {password: unused, password-file: secret}";
    let with = |name, value| load("app.yml", yaml, &[(name, value)]).unwrap();

    assert!(file(with("AMQP_URL", "amqp://app@host")));
    assert!(!file(with("AMQP_URL", "amqp://app:later@host")));
    assert!(!file(with("AMQP_RABBIT_PASSWORD", "later")));
    assert!(!file(with("SPRING_RABBITMQ_PASSWORD", "later")));
    assert!(!file(with("AMQP_URL", "amqp://host").credentials("app", "later")));
}
