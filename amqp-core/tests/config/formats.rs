use amqp_core::{
    AckMode, CircuitBreaker, ListenerSettings, RabbitConfig, RecovererSetting, RetryPolicy, TlsSettings, TopologyMode,
};

use crate::support::*;

const SAMPLES: [&str; 3] = ["application.yml", "application.properties", "service.toml"];

fn orders() -> RabbitConfig {
    let retry = RetryPolicy::attempts(5).backoff(ms(500), 1.5, secs(10));
    RabbitConfig::default()
        .addresses([("rabbit.internal", 5673)])
        .credentials("orders", "007123")
        .vhost("/bücher")
        .heartbeat(secs(30))
        .connect_timeout(ms(2500))
        .exchange("shop")
        .routing_key("order.placed")
        .reply_timeout(secs(8))
        .listener(ListenerSettings::default().ack_mode(AckMode::Auto).auto_startup(true))
        .listener(ListenerSettings::default().concurrency(8).prefetch(20).retry(retry))
        .listener(ListenerSettings::default().recoverer(RecovererSetting::ParkAndReject))
}

#[test]
fn each_format_gives_the_same_settings_however_it_was_saved() {
    for name in SAMPLES {
        let text = std::fs::read_to_string(sample(name)).unwrap();
        let savings = [
            text.clone().into_bytes(),
            format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(),
            text.replace('\n', "  \n").into_bytes(),
            format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            [b"# Latin-1: gr\xfc\xdf, C:\\users\n", text.as_bytes()].concat(),
        ];
        for bytes in savings {
            let config = load(&name.to_uppercase(), bytes, &[]).unwrap();
            assert_eq!(described(&config), described(&orders()), "{name}");
            assert_eq!(config.resolve("${shop.orderQueue}").unwrap(), "orders.placed");
        }
    }
}

#[test]
fn every_own_key_reaches_its_setting() {
    let tls = TlsSettings::default().ca_file("ca.pem").cert_file("client.pem").key_file("client.key");
    let listener = ListenerSettings::default()
        .concurrency(4)
        .prefetch(7)
        .ack_mode(AckMode::None)
        .auto_startup(false)
        .timeout(secs(0))
        .batch_size(50)
        .batch_wait(ms(200))
        .de_batching(false)
        .missing_queues_fatal(true)
        .shutdown_timeout(secs(60))
        .breaker(CircuitBreaker::after(5).pauses(secs(2), secs(9)))
        .retry(RetryPolicy::attempts(4).backoff(secs(1), 2.0, secs(3)).then_later(3, secs(1800)));
    let expected = RabbitConfig::default()
        .addresses([("rabbit-1", 5671), ("rabbit-2", 5700)])
        .shuffle(true)
        .credentials("billing", "p#ss: wörd")
        .password_file("/run/secrets/rabbitmq")
        .external_auth(true)
        .vhost("billing")
        .connection_name("billing-1")
        .heartbeat(secs(20))
        .channel_max(64)
        .frame_max(65536)
        .connect_timeout(secs(1))
        .rpc_timeout(secs(2))
        .startup_timeout(secs(3))
        .topology_mode(TopologyMode::Verify)
        .tls(tls.server_name("rabbit.example.com"))
        .exchange("invoices")
        .routing_key("invoice.sent")
        .receive_queue("inbox")
        .reply_queue("replies")
        .mandatory(false)
        .send_timeout(secs(4))
        .receive_timeout(secs(5))
        .reply_timeout(secs(6))
        .max_pending(100)
        .max_pending_bytes(1_000_000)
        .delay_ladder("billing.delay")
        .send_retry(RetryPolicy::attempts(2))
        .listener(listener)
        .named_listener("slow-jobs", ListenerSettings::default().prefetch(1).timeout(secs(3600)));
    let config = RabbitConfig::from_file_and_vars(sample("every-key.yml"), [("HOME", "/")]).unwrap();
    assert_eq!(described(&config), described(&expected));
}

#[test]
fn yaml_merges_anchors_below_a_mapping_s_own_keys() {
    let text = "a: &a {host: one, port: 1}\nb: &b {host: two, username: &user bob}\n\
                spring.rabbitmq:\n  port: 2\n  <<: [*a, *b]\n  password: *user\n  virtual-host: ~\n  ssl:\n";
    let expected = RabbitConfig::default().addresses([("one", 2)]).credentials("bob", "bob");
    assert_eq!(described(&load("a.yml", text, &[]).unwrap()), described(&expected));
}

#[test]
fn properties_follow_java_s_syntax() {
    let text = "! comment \\\nspring.rabbitmq.addresses[1] : two\n  spring.rabbitmq.addresses[0] one\r\
                spring.rabbitmq.password = a=\\\n    #b\\\\\\ud83d\\ude00\\ \nodd\\=key=value";
    let config = load("a.properties", text, &[]).unwrap();
    assert_eq!(addresses(&config), "one:5672,two:5672");
    assert_eq!(config.connection.credentials.password, "a=#b\\😀 ");
    assert_eq!(config.resolve("${odd=key} ${spring.rabbitmq.addresses[1]}").unwrap(), "value two");
}

#[test]
fn damaged_samples_never_panic() {
    let mut random = fastrand::Rng::with_seed(7);
    for name in SAMPLES {
        let original = std::fs::read(sample(name)).unwrap();
        for _ in 0..100 {
            let mut bytes = original.clone();
            for _ in 0..3 {
                bytes[random.usize(..original.len())] = *random.choice(b"${}[]:=\\\"'&*!-.\n \xff").unwrap();
            }
            match load(name, bytes, &[]) {
                Ok(config) => assert_eq!(config.validate(), Ok(())),
                Err(error) => assert!(error.file().is_some(), "{error}"),
            }
        }
    }
}
