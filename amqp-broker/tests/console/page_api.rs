//! The endpoints that only the page uses.

use amqp_broker::{Broker, Message, QueueSpec};
use serde_json::{Value, json};

use crate::http::{Bundled, eventually};

fn with_message(bundled: Bundled, body: &str) -> Bundled {
    let queue = QueueSpec::new("q").argument("x-message-ttl", 900_000);
    bundled.runtime.block_on(bundled.broker.declare_queue(queue)).expect("a queue");
    bundled.runtime.block_on(bundled.broker.publish(Message::new("", "q", body.to_owned()))).expect("a publish");
    bundled
}

#[test]
fn a_peek_leaves_the_message_unmarked_and_cuts_text_between_characters() {
    let bundled = with_message(Bundled::start(), &"€".repeat(10_000));
    for _ in 0..2 {
        let message = &bundled.api.ok("GET /api/console/messages/%2F/q?count=5", "")[0];
        assert_eq!(message["payload"], "€".repeat(5461));
        assert_eq!((&message["redelivered"], &message["is_truncated"]), (&json!(false), &json!(true)));
    }
}

#[test]
fn the_clock_advances_and_the_journey_shows_it() {
    let bundled = with_message(Bundled::start(), "hello");
    let api = &bundled.api;
    api.ok("POST /api/control/advance", json!({ "milliseconds": 901_000 }));
    let state = api.ok("GET /api/console/state?vhost=gone", "");
    assert_eq!(
        (&state["vhost"], &state["advanced_ms"], &state["queues"][0]["messages"]),
        (&json!("/"), &json!(901_000), &json!(0))
    );
    assert_eq!(api.ok("GET /api/console/journeys/%2F?search=other", ""), json!([]));
    let serial = &api.ok("GET /api/console/journeys/%2F?search=Q", "")[0]["first"]["serial"];
    let events = api.ok(&format!("GET /api/console/journeys/%2F/{serial}"), "");
    let steps: Value = events.as_array().expect("a list").iter().map(|event| event["step"].clone()).collect();
    assert_eq!(steps, json!(["published", "routed", "expired", "dropped"]));
}

#[test]
fn a_journey_includes_copies_with_the_same_message_id() {
    let bundled = Bundled::start();
    for id in [Some("a"), Some("b"), Some("a"), None, None] {
        let mut message = Message::new("", "nowhere", "");
        message.properties.message_id = id.map(String::from);
        bundled.runtime.block_on(bundled.broker.publish(message)).expect("a publish");
    }
    let serials = |serial: u64| bundled.api.ok(&format!("GET /api/console/journeys/%2F/{serial}?columns=serial"), "");
    assert_eq!(serials(3), json!([{ "serial": 1 }, { "serial": 1 }, { "serial": 3 }, { "serial": 3 }]));
    assert_eq!(serials(4), json!([{ "serial": 4 }, { "serial": 4 }]));
}

#[test]
fn the_console_keeps_the_broker_s_own_limit_on_journeys() {
    let bundled = with_message(Bundled::start_with(Broker::builder().journeys(1).start()), "hello");
    assert_eq!(bundled.runtime.block_on(bundled.broker.events()).len(), 1);
}

#[test]
fn a_rate_rises_with_traffic_and_falls_back_to_zero() {
    let bundled = with_message(Bundled::start(), "hello");
    let rate = || {
        bundled.api.ok("GET /api/queues/%2F/q", "")["message_stats"]["publish_details"]["rate"]
            .as_f64()
            .expect("a rate")
    };
    eventually(|| {
        bundled.runtime.block_on(bundled.broker.publish(Message::new("", "q", "more"))).expect("a publish");
        if rate() > 0.0 { Ok(()) } else { Err("no rate".into()) }
    });
    eventually(|| if rate() == 0.0 { Ok(()) } else { Err("still a rate".into()) });
}

#[test]
fn an_alarm_fails_the_health_check() {
    let bundled = Bundled::start();
    bundled.runtime.block_on(bundled.broker.set_alarm(true));
    assert_eq!(bundled.api.call("GET /api/health/checks/alarms", "").status, 503);
    assert_eq!(bundled.api.ok("GET /api/console/state", "")["alarm"], true);
}
