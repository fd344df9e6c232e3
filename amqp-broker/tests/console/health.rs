//! Health checks, and what a client can learn about the node.

use serde_json::{Value, json};

use crate::both::Both;
use crate::http::Bundled;

#[test]
fn a_listener_check_fails_for_what_is_not_there() {
    let both = Both::new();
    for api in both.apis() {
        let check = |name: &str| api.call(&format!("GET /api/health/checks/{name}"), "");
        assert_eq!(check(&format!("port-listener/{}", api.amqp.authority.port)).status, 200);
        assert_eq!(check("protocol-listener/amqp091").status, 200);
        assert_eq!(check("port-listener/x").status, 400);
        for (name, missing) in [("port-listener/1", json!(1)), ("protocol-listener/amqp,coap", json!(["coap"]))] {
            let answer = check(name);
            assert_eq!((answer.status, &answer.body["missing"]), (503, &missing));
        }
    }
}

#[test]
fn a_readiness_probe_needs_no_login_and_fails_once_the_broker_has_stopped() {
    let probes =
        ["GET /api/health/checks/is-in-service", "GET /api/health/checks/ready-to-serve-clients", "GET /api/version"];
    for api in Both::new().apis() {
        for probe in probes {
            api.without("authorization").ok(probe, "");
        }
    }
    let Bundled { api, broker, console: _console, runtime: _runtime } = Bundled::start();
    drop(broker);
    for probe in probes {
        assert_eq!(api.without("authorization").call(probe, "").status, 503, "{probe}");
    }
}

#[test]
fn the_overview_names_the_exchange_types_and_a_node_that_can_be_asked_for() {
    for api in Both::new().apis() {
        let overview = api.ok("GET /api/overview", "");
        let kinds = overview["exchange_types"].as_array().expect("a list");
        for name in ["direct", "fanout", "headers", "topic", "x-consistent-hash"] {
            assert!(kinds.iter().any(|kind| kind["name"] == name && kind["enabled"] == true), "{name}");
        }
        let node = overview["node"].as_str().expect("a name");
        assert_eq!(api.ok(&format!("GET /api/nodes/{node}"), "")["running"], Value::Bool(true));
        assert_eq!(api.call("GET /api/nodes/absent", "").status, 404);
    }
}
