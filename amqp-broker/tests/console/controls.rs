//! The routes under `/api/control`, each with the effect that a client sees.

use std::time::{Duration, Instant};

use lapin::options::{BasicPublishOptions, ConfirmSelectOptions};
use lapin::{BasicProperties, Connection, ConnectionProperties};
use serde_json::{Value, json};

use crate::both::{message, with};
use crate::http::{Bundled, eventually};

fn connect_with(bundled: &Bundled, password: &str) -> lapin::Result<Connection> {
    let mut uri = bundled.api.amqp.clone();
    uri.authority.userinfo.password = password.into();
    bundled.runtime.block_on(async { Connection::connect_uri(uri, ConnectionProperties::default()).await })
}

fn connect(bundled: &Bundled) -> Connection {
    connect_with(bundled, "guest").expect("a connection")
}

#[track_caller]
fn wait_until(what: &str, is_so: impl Fn() -> bool) {
    eventually(|| if is_so() { Ok(()) } else { Err(format!("never saw that {what}")) });
}

fn queues(bundled: &Bundled) -> Value {
    bundled.api.ok("GET /api/queues?columns=name,messages", "")
}

#[test]
fn advancing_the_clock_expires_a_message() {
    let bundled = Bundled::start();
    let api = &bundled.api;
    api.ok("PUT /api/queues/%2F/q", json!({ "durable": true, "arguments": { "x-message-ttl": 3_600_000 } }));
    api.ok("POST /api/exchanges/%2F/amq.default/publish", message("q", ""));
    for left in [1, 0] {
        api.ok("POST /api/control/advance", json!({ "milliseconds": 2_000_000 }));
        assert_eq!(queues(&bundled)[0]["messages"], left);
    }
}

#[test]
fn a_restart_ends_connections_and_keeps_what_it_is_told_to() {
    let bundled = Bundled::start();
    let api = &bundled.api;
    api.ok("PUT /api/queues/%2F/durable", json!({ "durable": true }));
    api.ok("PUT /api/queues/%2F/transient", "");
    for mode in [1, 2] {
        let sent = with(message("durable", ""), json!({ "properties": { "delivery_mode": mode } }));
        api.ok("POST /api/exchanges/%2F/amq.default/publish", sent);
    }
    let connection = connect(&bundled);

    api.ok("POST /api/control/restart", "");
    wait_until("the connection ended", || !connection.status().connected());
    assert_eq!(queues(&bundled), json!([{ "name": "durable", "messages": 1 }]));

    api.ok("POST /api/control/restart", json!({ "keep": "nothing" }));
    assert_eq!(queues(&bundled), json!([]));
}

#[test]
fn an_alarm_blocks_a_publisher_until_it_is_cleared() {
    let bundled = Bundled::start();
    let Bundled { api, runtime, .. } = &bundled;
    api.ok("PUT /api/queues/%2F/q", json!({ "durable": true }));
    let connection = connect(&bundled);
    let channel = runtime.block_on(connection.create_channel()).expect("a channel");
    runtime.block_on(channel.confirm_select(ConfirmSelectOptions::default())).expect("confirms");

    api.ok("PUT /api/control/alarm", "");
    let publish =
        channel.basic_publish("".into(), "q".into(), BasicPublishOptions::default(), b"", BasicProperties::default());
    let confirm = runtime.block_on(publish).expect("a publish");
    wait_until("the connection was blocked", || connection.status().blocked());
    assert_eq!(api.call("GET /api/health/checks/alarms", "").status, 503);
    assert_eq!(api.ok("GET /api/nodes", "")[0]["mem_alarm"], true);

    api.ok("DELETE /api/control/alarm", "");
    assert!(runtime.block_on(confirm).expect("a confirm").is_ack());
    api.ok("GET /api/health/checks/alarms", "");
}

#[test]
fn a_link_delays_each_round_trip_until_it_is_cleared() {
    let bundled = Bundled::start();
    let connection = connect(&bundled);
    let is_slow = || {
        let start = Instant::now();
        bundled.runtime.block_on(connection.create_channel()).expect("a channel");
        start.elapsed() >= Duration::from_millis(300)
    };
    bundled.api.ok("PUT /api/control/link", json!({ "round_trip_ms": 300 }));
    assert!(is_slow());
    bundled.api.ok("DELETE /api/control/link", "");
    wait_until("the link was fast again", || !is_slow());
}

#[test]
fn a_token_logs_in_until_it_expires() {
    let bundled = Bundled::start();
    let token = json!({ "user": "guest", "token": "t0ken", "lifetime_ms": 3_600_000 });
    assert_eq!(
        bundled.api.call("POST /api/control/tokens", with(token.clone(), json!({ "user": "absent" }))).status,
        404
    );
    assert!(connect_with(&bundled, "t0ken").is_err());
    bundled.api.ok("POST /api/control/tokens", token);
    assert!(connect_with(&bundled, "t0ken").is_ok());
    bundled.api.ok("POST /api/control/advance", json!({ "milliseconds": 3_600_000 }));
    assert!(connect_with(&bundled, "t0ken").is_err());
}

#[test]
fn dropping_connections_cuts_each_client() {
    let bundled = Bundled::start();
    let connections = [connect(&bundled), connect(&bundled)];
    bundled.api.ok("DELETE /api/control/connections", "");
    wait_until("both ended", || connections.iter().all(|connection| !connection.status().connected()));
}

#[test]
fn a_mistyped_control_is_refused() {
    let bundled = Bundled::start();
    for (request, body) in [
        ("POST /api/control/advance", json!({ "seconds": 1 })),
        ("POST /api/control/restart", json!({ "keep": "all" })),
        ("PUT /api/control/alarm", json!({ "kind": "disk" })),
        ("DELETE /api/control/alarm", json!({ "kind": "disk" })),
        ("DELETE /api/control/link", json!({ "round_trip_ms": 50 })),
        ("DELETE /api/control/connections", json!({ "user": "app" })),
        ("PUT /api/control/link", json!({ "round_trip": 50 })),
        ("POST /api/control/tokens", json!({ "user": "guest", "token": 918_273, "lifetime_ms": 1 })),
    ] {
        let answer = bundled.api.call(request, body);
        assert_eq!(answer.status, 400, "{request}");
        assert!(!answer.body.to_string().contains("918273"), "{answer:?}");
    }
}
