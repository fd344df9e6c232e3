use amqp_core::RabbitConfig;

use crate::support::*;

#[test]
fn an_error_names_the_file_the_key_and_what_was_expected() {
    let error = load("application.yml", "spring:\n  rabbitmq:\n    port: high", &[]).unwrap_err();
    assert!(error.file().unwrap().ends_with("application.yml"));
    assert_eq!(error.key(), Some("spring.rabbitmq.port"));
    let ending = "application.yml: `spring.rabbitmq.port`: expected a whole number from 1 to 65535, found \"high\"";
    assert!(error.to_string().ends_with(ending), "{error}");
}

#[test]
fn a_misspelt_key_names_the_nearest() {
    for (wrong, right) in [
        ("spring.rabbitmq.hots", "spring.rabbitmq.host"),
        ("spring.rabbitmq.pasword", "spring.rabbitmq.password"),
        ("spring.rabbitmq.vhost", "spring.rabbitmq.virtual-host"),
        ("spring.rabbitmq.listener.simple.prefetch-count", "spring.rabbitmq.listener.simple.prefetch"),
        ("spring.rabbitmq.listner.direct.prefetch", "spring.rabbitmq.listener.direct.prefetch"),
        ("spring.rabitmq.host", "spring.rabbitmq.host"),
        ("amqp-rabit.url", "amqp-rabbit.url"),
        ("amqp-rabbit.prefetch", "amqp-rabbit.listener.prefetch"),
        ("amqp-rabbit.listeners.slow.timout", "amqp-rabbit.listeners.slow.timeout"),
    ] {
        let loaded = load("a.properties", format!("{wrong}=s3cret"), &[]);
        assert_refused(loaded, &[&format!("a.properties: `{wrong}`"), &format!("the nearest is `{right}`")]);
    }
}

#[test]
fn unusable_values_are_refused_at_their_key() {
    for (line, cause) in [
        ("amqp-rabbit.template.sendTimeout=30", "with a unit"),
        ("amqp-rabbit.listeners.slow.prefetch=0", "at least 1"),
        ("amqp-rabbit.topology-mode=check", "declare, verify, leave"),
        ("spring.rabbitmq.ssl.enabled=maybe", "true or false"),
        ("spring.rabbitmq.host=amqp://orders:s3cret@rabbit", "addresses"),
        ("spring.rabbitmq.listener.simple.prefetch=0", "from 1 to 65535"),
        ("spring.rabbitmq.password=${RABBIT_PASSWORD}", "`${RABBIT_PASSWORD}` has no value"),
        ("spring.rabbitmq.password=a${s3cret}b", "literal"),
    ] {
        let (key, _) = line.split_once('=').unwrap();
        assert_refused(load("a.properties", line, &[]), &[&format!("a.properties: `{key}`"), cause]);
    }
}

#[test]
fn a_broken_file_is_refused_without_quoting_it() {
    let cases: [(&str, &[u8], &str); 15] = [
        ("a.yml", b"```yaml\namqp-rabbit:\n  host: a\n```", "line 1 is a Markdown code fence"),
        ("a.toml", b"[amqp-rabbit]\nhost =\xc2\xa0'a'", "line 2 has a no-break space"),
        ("a.properties", b"amqp-rabbit.host=\"a\"", "quotes are part of the value"),
        ("a.yml", b"spring:\n  rabbitmq:\n    host:rabbit\n    password:s3cret", "a space follows"),
        ("a.toml", b"[amqp-rabbit]\npassword = s3cret", "line 2"),
        ("a.yml", b"amqp-rabbit:\n  password: s3cret: x", "line 2"),
        ("a.yml", b"amqp-rabbit:\n  password: !s3cret", "quotes"),
        ("a.yml", b"amqp-rabbit:\n  password: *s3cret", "line 2"),
        ("a.yml", b"amqp-rabbit: {password:s3cret}", "`amqp-rabbit.password`"),
        ("a.yml", b"amqp-rabbit:\n  port: 5672\n    password:s3cret", "whole number"),
        ("a.yml", b"amqp-rabbit:\n  host: a\n  host: b", "line 3: the key `host` is repeated"),
        ("a.properties", b"\namqp-rabbit.password=\\us3cret", "line 2"),
        ("a.properties", b"amqp-rabbit.password=s3cret\xe4", "UTF-8"),
        ("a.toml", b"[rabbitmq]\nurl = 'amqp://orders:s3cret@rabbit'", "under `amqp-rabbit`"),
        ("a.json", b"{}", ".toml"),
    ];
    for (name, content, cause) in cases {
        assert_refused(load(name, content, &[]), &[name, cause]);
    }
    assert_refused(RabbitConfig::from_file("missing.yml"), &["missing.yml: cannot read"]);
}

#[test]
fn files_past_the_limits_are_refused() {
    assert_refused(load("a.yml", "#".repeat((1 << 20) + 1), &[]), &["1 MiB"]);
    assert_refused(load("a.yml", format!("a: {}{}", "[".repeat(40), "]".repeat(40)), &[]), &["32 deep"]);
    assert_refused(load("a.toml", format!("{}z = 1", "a.".repeat(40)), &[]), &["32 deep"]);
    let level = |n| format!("k{}: &k{} [{}]\n", n + 1, n + 1, format!("*k{n},").repeat(10));
    let aliases: String = (0..9).map(level).collect();
    assert_refused(load("a.yml", format!("k0: &k0 x\n{aliases}"), &[]), &["32 MiB"]);
}
