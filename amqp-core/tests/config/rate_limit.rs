//! A listener's rate limit, as text.

use amqp_core::{ConfigError, ListenerSettings, RateLimit};

use crate::support::*;

fn from_file(rate: &str) -> Result<Option<RateLimit>, ConfigError> {
    Ok(load("app.yml", format!("amqp-rabbit:\n  listener:\n    rate-limit: {rate}"), &[])?.listener.rate_limit)
}

#[test]
fn a_rate_is_messages_per_period_and_perhaps_a_burst() {
    for (text, limit) in [
        ("100/s", RateLimit::per_second(100)),
        ("100 / Second", RateLimit::per_second(100)),
        ("5/10s", RateLimit::per(5, secs(10))),
        ("12/h", RateLimit::per(12, secs(3600))),
        ("600/min, burst 20", RateLimit::per_minute(600).burst(20)),
        ("600/m burst 20", RateLimit::per_minute(600).burst(20)),
        ("off", RateLimit::off()),
    ] {
        assert_eq!(from_file(text), Ok(Some(limit)));
    }
}

#[test]
fn a_rate_that_cannot_work_is_refused() {
    for text in ["100", "100/", "/s", "0/s", "-1/s", "0.5/s", "100/5", "100/fortnight", "100/s, burst 0", "1/s burst"] {
        assert_refused(from_file(text), &["listener.rate-limit`: expected a rate such as `100/s`"]);
    }
    assert_refused(from_file("5/0s"), &["listener.rate-limit`: expected a period above zero"]);
    assert_refused(from_file("11/h"), &["listener.rate-limit`: expected at least one message in 5 minutes"]);
    let none = ListenerSettings::default().rate_limit(RateLimit::per_second(0));
    assert_refused(none.validate(), &["`rate-limit`: expected at least 1 message"]);
}
