use std::time::Duration;

use amqp_core::{Address, Credentials, ListenerSettings, RabbitConfig, RetryPolicy, TlsSettings};

use crate::support::*;

#[test]
fn the_default_retry_pauses_100_and_400_ms() {
    assert_eq!(RetryPolicy::default().pauses().collect::<Vec<_>>(), [ms(100), ms(400)]);
    assert_eq!(RetryPolicy::none().pauses().count(), 0);
}

#[test]
fn pauses_stop_growing_at_the_longest() {
    let pauses: Vec<_> = RetryPolicy::attempts(5).backoff(secs(1), 3.0, secs(5)).pauses().collect();
    assert_eq!(pauses, [secs(1), secs(3), secs(5), secs(5)]);
}

#[test]
fn a_concurrency_range_means_its_upper_bound() {
    for (text, concurrency) in [("4", 4), ("2-8", 8), (" 2 - 8 ", 8), ("3-3", 3)] {
        assert_eq!(amqp_core::parse::concurrency(text), Ok(concurrency));
    }
    for text in ["", "0", "8-2", "-1", "2-", "many", "70000"] {
        assert_refused(amqp_core::parse::concurrency(text), &["expected a concurrency"]);
    }
}

#[test]
fn listener_settings_in_code_keep_what_they_leave_unset() {
    let (first, second) =
        (ListenerSettings::default().concurrency(2).prefetch(5), ListenerSettings::default().prefetch(9));
    let config = RabbitConfig::default().listener(first.clone()).listener(second.clone());
    let config = config.named_listener("slow", first).named_listener("Slow", second);
    assert_eq!(config.listener, ListenerSettings::default().concurrency(2).prefetch(9));
    assert_eq!(config.named_listeners["slow"], config.listener);
}

#[test]
fn validation_names_the_setting_that_cannot_work() {
    let (config, listener) = (RabbitConfig::default, ListenerSettings::default);
    assert_eq!(config().validate(), Ok(()));
    let cases = [
        (config().addresses(Vec::<Address>::new()), "addresses"),
        (config().addresses([("rabbit", 0)]), "addresses"),
        (config().credentials("orders", "s3cret\0"), "password"),
        (config().vhost("v".repeat(256)), "vhost"),
        (config().heartbeat(ms(500)), "heartbeat"),
        (config().frame_max(4096), "frame-max"),
        (config().tls(TlsSettings::default().cert_file("client.pem")), "tls.key-file"),
        (config().external_auth(true), "external-auth"),
        (config().send_timeout(Duration::ZERO), "template.send-timeout"),
        (config().reply_timeout(Duration::MAX), "template.reply-timeout"),
        (config().send_retry(RetryPolicy::default().then_later(1, secs(1))), "template.retry.later-attempts"),
        (config().listener(listener().concurrency(0)), "listener.concurrency"),
        (config().listener(listener().retry(RetryPolicy::attempts(0))), "listener.retry.attempts"),
        (config().named_listener("slow", listener().prefetch(0)), "listeners.slow.prefetch"),
    ];
    for (config, key) in cases {
        assert_refused(config.validate(), &[&format!("`{key}`: expected")]);
    }
}

#[test]
fn debug_output_has_no_password() {
    let config = spring(&["username=orders", "password=s3cret"], &[("TOKEN", "s3cret")]).unwrap();
    let shown = format!("{:#?}", config.property("token", "s3cret"));
    assert!(shown.contains("orders") && !shown.contains("s3cret"), "{shown}");
}

#[tokio::test]
async fn an_async_closure_provides_credentials() {
    let config = RabbitConfig::default().credentials_provider(|| async { Ok(Credentials::new("vault", "token")) });
    let provider = config.connection.credentials_provider.unwrap();
    assert_eq!(provider.credentials().await.unwrap(), Credentials::new("vault", "token"));
}
