//! Runtime parameters, global parameters and the cluster name.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::both::Both;
use crate::http::Bundled;

#[test]
fn parameters_are_the_operator_policies_and_the_limits() {
    let both = Both::new();
    both.add_user("$", "policymaker", Some(".*"));
    let cap = json!({ "pattern": "", "definition": { "max-length": 2 }, "priority": 0, "apply-to": "queues" });
    both.status("$: PUT /api/parameters/operator_policy/$/cap", json!({ "value": cap }), 201);
    both.shows("/api/operator-policies/$/cap", cap.clone());
    both.shows("/api/parameters/operator_policy/$", json!([{ "name": "cap", "vhost": "$", "value": cap }]));

    both.status("PUT /api/vhost-limits/$/max-queues", json!({ "value": 1 }), 204);
    both.status("$: PUT /api/parameters/vhost-limits/$/limits", json!({ "value": { "max-connections": 4 } }), 204);
    for api in both.apis() {
        let limits = both.ask(api, "GET /api/vhost-limits/$", &Value::Null).body;
        assert_eq!(limits[0]["value"], json!({ "max-connections": 4 }));
    }

    both.status("PUT /api/policies/$/own", cap.clone(), 201);
    both.shows("/api/parameters/policy/$/own", json!({ "value": cap }));
    let all = json!([{ "component": "operator_policy" }, { "component": "vhost-limits" }]);
    both.answers("$: GET /api/parameters?sort=component", Value::Null, 200, all);

    for parameter in ["operator_policy/$/cap", "vhost-limits/$/limits"] {
        both.gives(&format!("DELETE /api/parameters/{parameter}"), 204);
        both.gives(&format!("DELETE /api/parameters/{parameter}"), 404);
    }
    both.shows("/api/vhost-limits/$", json!([]));
}

#[test]
fn a_component_that_is_not_there_has_no_parameters_and_takes_none() {
    let both = Both::new();
    both.shows("/api/parameters/teleport/$", json!([]));
    let refusal = json!({ "reason": "Validation failed\n\ncomponent teleport not found\n" });
    both.answers("PUT /api/parameters/teleport/$/eu", json!({ "value": {} }), 400, refusal);
    assert_eq!(both.bundled.api.call("PUT /api/parameters/shovel/%2F/eu", json!({ "value": {} })).status, 400);
}

#[test]
fn a_global_parameter_is_kept() {
    let both = Both::new();
    both.status("PUT /api/global-parameters/$", json!({}), 400);
    both.status("PUT /api/global-parameters/$", json!({ "value": 3 }), 201);
    let value = json!({ "regions": ["eu", 2] });
    both.status("PUT /api/global-parameters/$", json!({ "value": value }), 204);
    both.shows("/api/global-parameters/$", json!({ "name": "$", "value": value }));
    both.gives("DELETE /api/global-parameters/$", 204);
    both.gives("GET /api/global-parameters/$", 404);
}

/// The payload of the broker's `connection.start`.
fn greeting(bundled: &Bundled) -> String {
    let mut socket = TcpStream::connect(bundled.broker.addr()).expect("the broker listens");
    socket.write_all(b"AMQP\0\0\x09\x01").expect("a write");
    let mut header = [0; 7];
    socket.read_exact(&mut header).expect("a frame");
    let [_, _, _, size @ ..] = header;
    let mut payload = vec![0; u32::from_be_bytes(size) as usize];
    socket.read_exact(&mut payload).expect("a payload");
    String::from_utf8_lossy(&payload).into_owned()
}

/// RabbitMQ has one name for all tests, so this one leaves it out.
#[test]
fn the_cluster_name_reaches_clients_and_exports() {
    let first = Bundled::start();
    first.api.ok("PUT /api/cluster-name", json!({ "name": "shop-eu" }));
    for name in [json!(7), json!("n".repeat(256))] {
        assert_eq!(first.api.call("PUT /api/cluster-name", json!({ "name": name })).status, 400);
    }

    let second = Bundled::start();
    second.api.ok("POST /api/definitions", first.api.ok("GET /api/definitions", ""));
    assert_eq!(second.api.ok("GET /api/overview", "")["cluster_name"], "shop-eu");
    assert!(greeting(&second).contains("shop-eu"));

    second.api.ok("DELETE /api/global-parameters/cluster_name", "");
    assert_eq!(second.api.ok("GET /api/cluster-name", ""), json!({ "name": "amqp-broker" }));
}
