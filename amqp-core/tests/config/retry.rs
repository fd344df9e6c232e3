//! The waits of retries through the broker.

use std::{ops::RangeInclusive, time::Duration};

use amqp_core::{ConfigError, ListenerSettings, RabbitConfig, RetryPolicy};

use crate::support::*;

const HOUR: Duration = Duration::from_hours(1);

fn waits(policy: RetryPolicy) -> Vec<RangeInclusive<Duration>> {
    (1..).map_while(|number| policy.later_wait(number)).collect()
}

fn exactly(seconds: &[u64]) -> Vec<RangeInclusive<Duration>> {
    seconds.iter().map(|wait| secs(*wait)..=secs(*wait)).collect()
}

fn from_file(keys: &str, vars: Vars) -> Result<RetryPolicy, ConfigError> {
    Ok(load("app.yml", format!("amqp-rabbit.listener.retry: {{{keys}}}"), vars)?.listener.retry.unwrap())
}

#[test]
fn a_stated_wait_is_kept_and_jitter_only_adds_to_it() {
    assert_eq!(waits(RetryPolicy::default()), []);
    assert_eq!(waits(RetryPolicy::default().then_later(3, HOUR)), exactly(&[3600; 3]));
    assert_eq!(waits(RetryPolicy::default().then_later(1, HOUR).later_jitter(0.5)), [HOUR..=HOUR + HOUR / 2]);
}

#[test]
fn six_hours_are_thirty_waits_from_ten_seconds_to_fifteen_minutes() {
    let waits = waits(RetryPolicy::default().then_later_for(6 * HOUR));
    assert_eq!((waits.len(), &waits[0], &waits[20]), (30, &(secs(10)..=secs(12)), &(secs(750)..=secs(900))));
    assert_eq!(waits.iter().map(|wait| *wait.end()).sum::<Duration>(), 6 * HOUR);
    assert_eq!(waits.iter().map(|wait| *wait.start()).sum::<Duration>(), 5 * HOUR);
}

#[test]
fn the_retries_end_at_the_total_or_the_count_in_any_order_of_calls() {
    let growing = |policy: RetryPolicy| policy.later_backoff(secs(60), 3.0, secs(600)).later_jitter(0.0);
    let policy = growing(RetryPolicy::default().then_later_for(secs(1500)));
    assert_eq!(waits(policy), exactly(&[60, 180, 540, 600, 120]));
    assert_eq!(growing(RetryPolicy::default()).then_later_for(secs(1500)), policy);
    assert_eq!(waits(policy.then_later(2, secs(60))), exactly(&[60, 180]));
    assert_eq!(waits(RetryPolicy::default().then_later_for(secs(2))), exactly(&[2]));
}

#[test]
fn any_waits_keep_their_bounds_and_fill_the_total() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let first = ms(random.u64(1..100_000));
        let (max, total) = (first * random.u32(1..50), first * random.u32(1..300));
        let multiplier = random.choice([1.0, 1.000_001, 1.5, 2.0, f32::MAX]).unwrap();
        let policy = RetryPolicy::default().then_later_for(total).later_backoff(first, multiplier, max);
        let policy = policy.later_jitter(random.f32());
        let waits = waits(policy);
        assert!(waits.iter().all(|wait| first <= *wait.start() && wait.start() <= wait.end() && *wait.end() <= max));
        let sum: Duration = waits.iter().map(|wait| *wait.end()).sum();
        let rounding = ms(waits.len() as u64);
        assert!(sum <= total + rounding && total <= sum + first + rounding, "{sum:?} for {policy:?}");
        assert_eq!(policy.later_wait(u32::MAX), None);
    }
}

#[test]
fn a_file_gives_the_same_policies_as_code() {
    let six_hours = RetryPolicy::default().then_later_for(6 * HOUR);
    assert_eq!(from_file("later-for: 6h", &[]), Ok(six_hours));
    let keys = "later-interval: 1m, later-multiplier: 3, later-max-interval: 1h, later-jitter: 0.5";
    let policy = from_file(keys, &[("AMQP_RABBIT_LISTENER_RETRY_LATER_FOR", "6h")]);
    assert_eq!(policy, Ok(six_hours.later_backoff(secs(60), 3.0, HOUR).later_jitter(0.5)));
    assert_eq!(from_file("later-for: 6h, later-interval: 1m", &[]).map(waits).unwrap()[0], secs(60)..=secs(72));
    assert_eq!(from_file("later-attempts: 2", &[]).map(waits), Ok(exactly(&[60, 60])));
}

#[test]
fn waits_that_cannot_work_are_refused_by_their_key() {
    for (keys, key, expected) in [
        ("later-for: 6", "later-for", "a duration with a unit"),
        ("later-for: 1m, later-interval: 2m", "later-for", "at least the first wait, which is 120s"),
        ("later-multiplier: 2", "later-for", "a duration, or else `later-attempts`"),
        ("later-for: 6h, later-interval: 0", "later-interval", "a duration above zero"),
        ("later-for: 6h, later-multiplier: 0.5", "later-multiplier", "a number of at least 1"),
        ("later-attempts: 1, later-interval: 40d", "later-interval", "at most 30 days"),
        ("later-for: 6h, later-max-interval: 5s", "later-max-interval", "from the first wait, 10s, to 30 days"),
        ("later-for: 6h, later-max-interval: 31d", "later-max-interval", "from the first wait, 10s, to 30 days"),
        ("later-for: 6h, later-jitter: 20", "later-jitter", "a number from 0 to 1"),
    ] {
        assert_refused(from_file(keys, &[]), &["app.yml", &format!("retry.{key}`: expected {expected}")]);
    }
    let policy = RetryPolicy::default().then_later_for(HOUR);
    assert_refused(RabbitConfig::default().send_retry(policy).validate(), &["template.retry.later-for"]);
    let validate = |policy| ListenerSettings::default().retry(policy).validate();
    assert_refused(validate(policy.later_jitter(f32::NAN)), &["retry.later-jitter"]);
    assert_refused(validate(policy.later_backoff(HOUR, f32::NAN, HOUR)), &["retry.later-multiplier"]);
}
