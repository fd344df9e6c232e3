use amqp_core::{Credentials, RabbitConfig, RetryPolicy, TopologyMode};

use crate::support::*;

#[test]
fn a_host_may_carry_its_port() {
    assert_eq!(addresses(&spring(&["host=rabbit:5700"], &[]).unwrap()), "rabbit:5700");
    assert_eq!(addresses(&spring(&["host=::1"], &[]).unwrap()), "[::1]:5672");
    assert_refused(spring(&["host=rabbit:5700", "port=5672"], &[]), &["spring.rabbitmq.port", "5700", "5672"]);
}

#[test]
fn addresses_replace_host_and_port_and_bring_their_login() {
    let lines = ["addresses=orders:secret@one/shop, two:5700", "host=other", "port=1", "address-shuffle-mode=RANDOM"];
    let config = spring(&lines, &[]).unwrap();
    assert_eq!(addresses(&config), "one:5672,two:5700");
    assert_eq!(config.connection.credentials, Credentials::new("orders", "secret"));
    assert_eq!((config.connection.vhost.as_str(), config.connection.shuffle), ("shop", true));
}

#[test]
fn tls_moves_the_default_port_and_amqps_never_falls_back() {
    for lines in [["ssl.enabled=true", "host=rabbit"], ["ssl.enabled=true", "addresses=rabbit"]] {
        assert_eq!(addresses(&spring(&lines, &[]).unwrap()), "rabbit:5671");
    }
    let config = spring(&["addresses=amqps://rabbit"], &[("SPRING_RABBITMQ_SSL_ENABLED", "false")]).unwrap();
    assert!(config.connection.tls.is_some());
}

#[test]
fn a_key_store_is_refused_until_pem_files_replace_it() {
    let lines = ["ssl.enabled=true", "ssl.trust-store=classpath:trust.jks", "ssl.trust-store-password=s3cret"];
    assert_refused(spring(&lines, &[]), &["spring.rabbitmq.ssl.trust-store", "PEM", "tls.ca-file"]);
    assert_refused(spring(&["ssl.key-store=client.p12"], &[]), &["tls.cert-file"]);
    assert_refused(spring(&["ssl.bundle=rabbit"], &[]), &["PEM"]);
    let tls = spring(&lines, &[("AMQP_RABBIT_TLS_CA_FILE", "ca.pem")]).unwrap().connection.tls;
    assert_eq!(tls.unwrap().ca_file, Some("ca.pem".into()));
    assert_eq!(spring(&lines, &[("SPRING_RABBITMQ_SSL_ENABLED", "false")]).unwrap().connection.tls, None);
}

#[test]
fn keys_that_would_lose_or_spin_messages_leave_the_safe_defaults() {
    let lines = [
        "publisher-confirm-type=none",
        "publisher-returns=false",
        "connection-timeout=0",
        "requested-channel-max=0",
        "listener.simple.default-requeue-rejected=true",
        "listener.simple.retry.enabled=false",
        "listener.simple.retry.max-attempts=9",
    ];
    assert_eq!(described(&spring(&lines, &[]).unwrap()), described(&RabbitConfig::default()));
}

#[test]
fn no_requeue_without_retry_dead_letters_at_the_first_failure() {
    let lines = ["listener.simple.default-requeue-rejected=false", "listener.simple.retry.max-attempts=9"];
    assert_eq!(spring(&lines, &[]).unwrap().listener.retry, Some(RetryPolicy::none()));
    let config = spring(&lines, &[("SPRING_RABBITMQ_LISTENER_SIMPLE_RETRY_ENABLED", "true")]).unwrap();
    assert_eq!(config.listener.retry, Some(RetryPolicy::attempts(9).backoff(secs(1), 1.0, secs(10))));
}

#[test]
fn a_first_pause_above_the_longest_is_cut_as_in_spring() {
    let lines = ["template.retry.enabled=true", "template.retry.initial-interval=30s"];
    let pauses = |vars| spring(&lines, vars).unwrap().template.retry.unwrap().pauses().collect::<Vec<_>>();
    assert_eq!(pauses(&[]), [secs(10); 2]);
    assert_eq!(pauses(&[("SPRING_RABBITMQ_TEMPLATE_RETRY_MAX_INTERVAL", "1m")]), [secs(30); 2]);
}

#[test]
fn only_the_keys_of_one_container_type_count() {
    let concurrency = |lines: &[&str]| spring(lines, &[]).unwrap().listener.concurrency;
    let (simple, direct) = ("listener.simple.concurrency=2", "listener.direct.consumers-per-queue=3");
    assert_eq!(concurrency(&[simple, direct]), Some(2));
    assert_eq!(concurrency(&[simple, direct, "listener.type=direct"]), Some(3));
    assert_eq!(concurrency(&[direct]), Some(3));
    assert_eq!(concurrency(&[direct, "listener.type=simple"]), None);
}

#[test]
fn a_lower_concurrency_in_a_variable_keeps_the_file_s_maximum() {
    let config =
        spring(&["listener.simple.max-concurrency=8"], &[("SPRING_RABBITMQ_LISTENER_SIMPLE_CONCURRENCY", "2")]);
    assert_eq!(config.unwrap().listener.concurrency, Some(8));
}

#[test]
fn the_remaining_keys_reach_their_settings() {
    let lines = [
        "dynamic=false",
        "requested-channel-max=50",
        "channel-rpc-timeout=1M",
        "template.mandatory=off",
        "template.default-receive-queue=inbox",
        "template.receive-timeout=-1",
        "listener.simple.batch-size=10",
        "listener.simple.de-batching-enabled=false",
        "listener.simple.missing-queues-fatal=false",
    ];
    let listener = amqp_core::ListenerSettings::default().batch_size(10).de_batching(false).missing_queues_fatal(false);
    let expected = RabbitConfig::default().topology_mode(TopologyMode::Leave).channel_max(50).rpc_timeout(secs(60));
    let expected = expected.mandatory(false).receive_queue("inbox").receive_timeout(secs(10 * 365 * 86400));
    assert_eq!(described(&spring(&lines, &[]).unwrap()), described(&expected.listener(listener)));
}

#[test]
fn an_application_s_own_keys_are_kept_for_placeholders() {
    let text = "spring.rabbitmq.queue=orders\nspring.rabbitmq.stream.host=x\nspring.rabbitmq2.host=second";
    let config = load("a.properties", text, &[]).unwrap();
    assert_eq!(config.resolve("${spring.rabbitmq.queue}").unwrap(), "orders");
    assert_eq!(addresses(&config), "localhost:5672");
}

#[test]
fn where_spring_rejects_a_copy_is_parked_first_unless_a_recoverer_is_named() {
    use amqp_core::RecovererSetting::{ParkAndReject, Reject, Republish};
    let recoverer = |line, vars| spring(&[line], vars).map(|config| config.listener.recoverer);
    let rejects = "listener.simple.default-requeue-rejected=false";
    assert_eq!(recoverer(rejects, &[]).unwrap(), Some(ParkAndReject));
    assert_eq!(recoverer("listener.simple.retry.enabled=true", &[]).unwrap(), Some(ParkAndReject));
    assert_eq!(recoverer(rejects, &[("AMQP_RABBIT_LISTENER_RECOVERER", "reject")]).unwrap(), Some(Reject));
    assert_eq!(
        recoverer(rejects, &[("AMQP_RABBIT_LISTENER_RECOVERER", "republish:errors/a/b")]).unwrap(),
        Some(Republish { exchange: "errors".into(), routing_key: Some("a/b".into()) })
    );
    let mistake = recoverer(rejects, &[("AMQP_RABBIT_LISTENER_RECOVERER", "republish")]).unwrap_err().to_string();
    assert!(mistake.contains("AMQP_RABBIT_LISTENER_RECOVERER") && mistake.contains("republish:EXCHANGE"), "{mistake}");
}
