//! The management API. With `AMQP_TEST_URL` set, the same requests go to RabbitMQ, and beyond what each test expects,
//! every field that we send must equal RabbitMQ's.

use amq_protocol::uri::AMQPUri;
use lapin::options::{BasicConsumeOptions, BasicQosOptions};
use lapin::{Connection, ConnectionProperties};
use serde_json::{Value, json};

use crate::both::{Both, is_within, message, with};
use crate::http::{Api, eventually};

fn refusal(error: &str, reason: &str) -> Value {
    json!({ "error": error, "reason": reason })
}

#[test]
fn the_overview_has_rabbitmq_s_shape() {
    fn paths(value: &Value, prefix: &str) -> Vec<(String, std::mem::Discriminant<Value>)> {
        match value.as_object() {
            Some(fields) => fields.iter().flat_map(|(name, field)| paths(field, &format!("{prefix}/{name}"))).collect(),
            None => vec![(prefix.to_owned(), std::mem::discriminant(value))],
        }
    }
    let both = Both::new();
    both.status("PUT /api/queues/$/q", json!({ "durable": true }), 201);
    both.publish("amq.default", "q", "hello", true);
    let mut ours = both.bundled.api.ok("GET /api/overview", "");
    assert_eq!(
        ours["object_totals"],
        json!({ "exchanges": 14, "queues": 1, "connections": 0, "channels": 0, "consumers": 0 })
    );
    assert_eq!((&ours["queue_totals"]["messages"], &ours["message_stats"]["publish"]), (&json!(1), &json!(1)));
    ours["message_stats"] = json!({ "publish": 0, "publish_details": { "rate": 0.0 } });
    for api in both.apis() {
        eventually(|| {
            let theirs = paths(&api.ok("GET /api/overview", ""), "");
            paths(&ours, "")
                .into_iter()
                .find(|path| !theirs.contains(path))
                .map_or(Ok(()), |path| Err(format!("no {path:?}")))
        });
    }
    both.shows("/api/health/checks/alarms", json!({ "status": "ok" }));
    both.shows("/api/aliveness-test/$", json!({ "status": "ok" }));
    both.answers("GET /api/nothing", Value::Null, 404, refusal("Object Not Found", "Not Found"));
}

#[test]
fn virtual_hosts() {
    let both = Both::new();
    both.status("PUT /api/vhosts/$", Value::Null, 204);
    both.status("PUT /api/queues/$/q", json!({ "durable": true }), 201);
    both.shows("/api/vhosts/$", json!({ "name": "$", "messages": 0 }));
    both.status("DELETE /api/vhosts/$", Value::Null, 204);
    for request in ["GET /api/vhosts/$", "DELETE /api/vhosts/$", "GET /api/queues/$"] {
        both.status(request, Value::Null, 404);
    }
    both.answers("PUT /api/queues/$/q", json!({}), 404, refusal("not_found", "vhost_not_found"));
    both.status("PUT /api/vhosts/$", Value::Null, 201);
    both.shows("/api/queues/$", json!([]));
}

#[test]
fn exchanges() {
    let both = Both::new();
    both.status("PUT /api/exchanges/$/x", json!({ "type": "topic", "durable": "true", "arguments": { "a": 1 } }), 201);
    both.status("PUT /api/exchanges/$/x", json!({ "type": "topic", "durable": true }), 204);
    let reason = "inequivalent arg 'type' for exchange 'x' in vhost '$': \
                  received 'direct' but current is 'topic'";
    both.answers("PUT /api/exchanges/$/x", json!({}), 400, refusal("bad_request", reason));
    both.status("PUT /api/exchanges/$/y", json!({ "type": "nonsense" }), 400);
    both.status("PUT /api/exchanges/$/y", json!({ "durable": "perhaps" }), 400);
    both.status("PUT /api/exchanges/$/amq.y", json!({}), 401);
    both.shows("/api/exchanges/$/x", json!({ "type": "topic", "durable": true, "arguments": { "a": 1 } }));
    both.shows("/api/exchanges/$/amq.default", json!({ "name": "" }));
    both.shows("/api/exchanges/$", Value::Array(vec![json!({ "vhost": "$" }); 8]));
    both.status("POST /api/bindings/$/e/x/e/amq.direct", json!({}), 201);
    both.status("DELETE /api/exchanges/$/x?if-unused=true", Value::Null, 400);
    both.status("DELETE /api/exchanges/$/amq.direct", Value::Null, 401);
    both.status("DELETE /api/exchanges/$/x", Value::Null, 204);
    both.status("DELETE /api/exchanges/$/x", Value::Null, 404);
}

#[test]
fn queues() {
    let both = Both::new();
    let settings = json!({ "durable": true, "arguments": { "x-max-length": 100 } });
    both.status("PUT /api/queues/$/a%2Fb%20%C3%BC", settings.clone(), 201);
    both.status("PUT /api/queues/$/q", settings.clone(), 201);
    both.status("PUT /api/queues/$/q", settings, 204);
    let reason = "inequivalent arg 'x-max-length' for queue 'q' in vhost '$': \
                  received none but current is the value '100' of type 'long'";
    both.answers("PUT /api/queues/$/q", json!({ "durable": true }), 400, refusal("bad_request", reason));
    both.status("PUT /api/queues/$/quorum", json!({ "durable": true, "arguments": { "x-queue-type": "quorum" } }), 201);
    both.publish("amq.default", "q", "hello", true);
    let counts = json!({ "messages": 1, "message_bytes_ready": 5, "message_stats": { "publish": 1 } });
    both.shows("/api/queues/$/q", counts);
    both.shows("/api/queues/$", json!([{ "name": "a/b ü" }, { "name": "q", "type": "classic" }, { "type": "quorum" }]));
    both.answers(
        "DELETE /api/queues/$/q?if-empty=true",
        Value::Null,
        400,
        refusal("bad_request", "queue 'q' in vhost '$' not empty"),
    );
    both.status("DELETE /api/queues/$/q/contents", Value::Null, 204);
    both.status("DELETE /api/queues/$/q?if-empty=true", Value::Null, 204);
    for request in ["GET /api/queues/$/q", "DELETE /api/queues/$/q", "DELETE /api/queues/$/q/contents"] {
        both.status(request, Value::Null, 404);
    }
}

#[test]
fn lists_are_sorted_paged_and_cut_to_columns() {
    let both = Both::new();
    for name in ["a1", "a2", "B1"] {
        both.status(&format!("PUT /api/queues/$/{name}"), json!({ "durable": true }), 201);
    }
    let cut = both.ask(&both.bundled.api, "GET /api/queues/$/a1?columns=name,message_stats.publish", &Value::Null);
    assert_eq!(cut.body, json!({ "name": "a1", "message_stats": { "publish": 0 } }));
    both.shows(
        "/api/queues/$/?columns=name&sort=name&sort_reverse=true",
        json!([{ "name": "a2" }, { "name": "a1" }, { "name": "B1" }]),
    );
    both.shows(
        "/api/queues/$?columns=name&page=2&page_size=2",
        json!({ "items": [{ "name": "a2" }], "page_count": 2 }),
    );
    both.shows("/api/queues/$?columns=name&page=1&name=b", json!({ "items": [{ "name": "B1" }], "total_count": 3 }));
    both.shows("/api/queues/$?columns=name&page=1&name=%5Ea.&use_regex=true", json!({ "filtered_count": 2 }));
    both.answers("GET /api/queues/$?page=9", Value::Null, 400, json!({ "error": "page_out_of_range" }));
    both.status("GET /api/queues/$?page=0", Value::Null, 400);
}

#[test]
fn bindings() {
    let both = Both::new();
    both.status("PUT /api/exchanges/$/x", json!({ "type": "topic" }), 201);
    both.status("PUT /api/queues/$/q", json!({ "durable": true }), 201);
    for api in both.apis() {
        for (key, arguments) in [("", json!({})), ("a.# b/~", json!({})), ("k", json!({ "n": 1 }))] {
            let made =
                both.ask(api, "POST /api/bindings/$/e/x/q/q", &json!({ "routing_key": key, "arguments": arguments }));
            let path = format!("/api/bindings/$/e/x/q/{}", made.headers["location"].to_str().expect("text"));
            let found = both.ask(api, &format!("GET {path}"), &Value::Null).body;
            assert_eq!((&found["routing_key"], &found["arguments"]), (&json!(key), &arguments), "{path}");
            assert_eq!(both.ask(api, &format!("DELETE {path}"), &Value::Null).status, 204);
            assert_eq!(both.ask(api, &format!("DELETE {path}"), &Value::Null).status, 404);
        }
    }
    both.status("POST /api/bindings/$/e/x/q/q", json!({ "routing_key": "a.# b/~" }), 201);
    both.status("POST /api/bindings/$/e/amq.fanout/e/x", json!({}), 201);
    both.answers("POST /api/bindings/$/e/x/q/no", json!({}), 404, refusal("not_found", "no queue 'no' in vhost '$'"));
    let (implicit, forward) =
        (json!({ "source": "", "routing_key": "q" }), json!({ "source": "amq.fanout", "properties_key": "~" }));
    let bound = json!({ "source": "x", "properties_key": "a.%23+b%2F%7E" });
    both.shows("/api/bindings/$", json!([implicit, forward, bound]));
    both.shows("/api/queues/$/q/bindings", json!([implicit, bound]));
    both.shows("/api/bindings/$/e/x/q/q", json!([bound]));
    both.shows("/api/exchanges/$/x/bindings/source", json!([bound]));
    both.shows("/api/exchanges/$/x/bindings/destination", json!([forward]));
}

#[test]
fn publish_and_get() {
    let both = Both::new();
    both.status("PUT /api/queues/$/q", json!({ "durable": true }), 201);
    both.publish("amq.default", "nowhere", "lost", false);
    both.publish("", "q", "héllo", true);
    let headers = json!({ "n": 1, "f": 1.5, "list": [1, "a"], "table": { "flag": true } });
    let properties = json!({ "delivery_mode": 2, "type": "t", "timestamp": 5, "message_id": "m", "headers": headers });
    let binary = with(message("q", "/wA="), json!({ "payload_encoding": "base64", "properties": properties }));
    both.status("POST /api/exchanges/$/amq.default/publish", binary, 200);
    let first =
        json!({ "payload": "héllo", "payload_bytes": 6, "properties": [], "message_count": 1, "redelivered": false });
    let second = json!({ "payload": "/wA=", "payload_encoding": "base64", "properties": properties });
    both.get("q", json!({ "ackmode": "ack_requeue_true" }), json!([first, second]));
    let cut = json!([{ "payload": "aMM=", "payload_bytes": 6, "redelivered": true }]);
    both.get("q", json!({ "ackmode": "reject_requeue_true", "count": "1", "truncate": 2 }), cut);
    both.get("q", json!({ "encoding": "base64" }), json!([{ "payload": "aMOpbGxv" }, second]));
    both.get("q", json!({}), json!([]));
}

#[test]
fn a_rejecting_get_dead_letters() {
    let both = Both::new();
    let route = json!({ "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead" });
    both.status("PUT /api/queues/$/dead", json!({ "durable": true }), 201);
    both.status("PUT /api/queues/$/q", json!({ "durable": true, "arguments": route }), 201);
    both.publish("amq.default", "q", "hello", true);
    both.get("q", json!({ "ackmode": "reject_requeue_false" }), json!([{ "payload": "hello" }]));
    both.shows("/api/queues/$/dead", json!({ "messages": 1 }));
}

#[test]
fn bad_publishes_and_gets() {
    let both = Both::new();
    both.status("PUT /api/queues/$/q", json!({ "durable": true }), 201);
    let publish = "POST /api/exchanges/$/amq.default/publish";
    both.status(publish, json!({}), 400);
    for change in [
        json!({ "payload_encoding": "morse" }),
        json!({ "payload_encoding": "base64", "payload": "!" }),
        json!({ "properties": { "user_id": "somebody-else" } }),
        json!({ "properties": { "headers": { "a": null } } }),
    ] {
        both.status(publish, with(message("q", "x"), change), 400);
    }
    let reason = "406 PRECONDITION_FAILED - invalid expiration 'x': no_integer";
    both.answers(
        publish,
        with(message("q", "x"), json!({ "properties": { "expiration": "x" } })),
        400,
        refusal("bad_request", reason),
    );
    both.answers(
        "POST /api/exchanges/$/no/publish",
        message("q", "x"),
        404,
        refusal("not_found", "exchange_not_found"),
    );
    let get = json!({ "count": 1, "ackmode": "ack_requeue_true", "encoding": "auto" });
    both.answers("POST /api/queues/$/no/get", get.clone(), 404, refusal("not_found", "queue_not_found"));
    both.status("POST /api/queues/$/q/get", with(get, json!({ "ackmode": "maybe" })), 400);
    both.get("q", json!({}), json!([]));
}

#[test]
fn connections_channels_and_consumers() {
    let both = Both::new();
    both.status("PUT /api/queues/$/q", json!({ "durable": true }), 201);
    both.publish("amq.default", "q", "hello", true);
    let consume = async |api: &Api| {
        let uri = AMQPUri { vhost: both.vhost.clone(), ..api.amqp.clone() };
        let connection =
            Connection::connect_uri(uri, ConnectionProperties::default().with_connection_name("shop".into())).await?;
        let channel = connection.create_channel().await?;
        channel.basic_qos(7, BasicQosOptions::default()).await?;
        let consumer = channel
            .basic_consume("q".into(), "worker".into(), BasicConsumeOptions::default(), Default::default())
            .await?;
        lapin::Result::Ok((connection, channel, consumer))
    };
    let clients: Vec<_> =
        both.apis().map(|api| both.bundled.runtime.block_on(consume(api)).expect("a consumer")).collect();
    both.shows(
        "/api/vhosts/$/connections",
        json!([{ "user_provided_name": "shop", "channels": 1, "state": "running" }]),
    );
    both.shows("/api/vhosts/$/channels", json!([{ "number": 1, "prefetch_count": 7, "messages_unacknowledged": 1 }]));
    let consumer = json!({ "consumer_tag": "worker", "queue": { "name": "q" }, "channel_details": { "number": 1 } });
    both.shows("/api/consumers/$", json!([consumer]));
    both.shows("/api/queues/$/q", json!({ "messages_unacknowledged": 1, "consumer_details": [consumer] }));
    for (api, (connection, ..)) in both.apis().zip(&clients) {
        let listed = both.ask(api, "GET /api/vhosts/$/connections", &Value::Null).body;
        let name = listed[0]["name"].as_str().expect("a name").replace(" -> ", "%20-%3E%20");
        assert_eq!(api.ok(&format!("GET /api/connections/{name}"), "")["user_provided_name"], "shop");
        assert_eq!(api.ok(&format!("GET /api/connections/{name}/channels"), "")[0]["number"], 1);
        assert_eq!(api.call(&format!("DELETE /api/connections/{name}"), "").status, 204);
        eventually(|| if connection.status().connected() { Err("still connected".into()) } else { Ok(()) });
    }
    both.shows("/api/queues/$/q", json!({ "messages_ready": 1, "consumers": 0 }));
    both.status("DELETE /api/connections/nobody", Value::Null, 404);
}

#[test]
fn each_broker_imports_what_the_other_exports() {
    let both = Both::new();
    let quorum = json!({ "x-queue-type": "quorum", "x-delivery-limit": 3 });
    let topology = json!({
        "exchanges": [{ "name": "x", "type": "topic", "durable": true, "auto_delete": false, "arguments": {} }],
        "queues": [{ "name": "q", "durable": true, "auto_delete": false, "arguments": quorum }],
        "bindings": [{
            "source": "x", "destination": "q", "destination_type": "queue", "routing_key": "k", "arguments": { "n": 1 },
        }],
    });
    both.status("POST /api/definitions/$", topology.clone(), 204);
    for exported in
        both.apis().map(|api| both.ask(api, "GET /api/definitions/$", &Value::Null).body).collect::<Vec<_>>()
    {
        is_within(&topology, &exported, &[]).expect("the export holds the topology");
        both.status("DELETE /api/vhosts/$", Value::Null, 204);
        both.status("PUT /api/vhosts/$", Value::Null, 201);
        both.status("POST /api/definitions/$", exported, 204);
        both.publish("x", "k", "hello", true);
        both.shows("/api/queues/$/q", json!({ "type": "quorum", "arguments": quorum }));
    }
}
