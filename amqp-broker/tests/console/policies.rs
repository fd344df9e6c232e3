//! Policies and operator policies.

use serde_json::{Value, json};

use crate::both::{Both, with};

fn policy(definition: Value) -> Value {
    json!({ "pattern": "^q", "definition": definition })
}

#[test]
fn policies_are_set_listed_by_priority_and_cleared() {
    let both = Both::new();
    for kind in ["policies", "operator-policies"] {
        let low = policy(json!({ "max-length": 3 }));
        let high = with(low.clone(), json!({ "priority": 5, "apply-to": "queues" }));
        both.status(&format!("PUT /api/{kind}/$/a"), low.clone(), 201);
        both.status(&format!("PUT /api/{kind}/$/a"), high.clone(), 204);
        both.status(&format!("PUT /api/{kind}/$/b"), low, 201);
        both.shows(&format!("/api/{kind}/$/a"), with(high, json!({ "name": "a", "vhost": "$" })));
        both.shows(
            &format!("/api/{kind}/$"),
            json!([{ "name": "b", "priority": 0, "apply-to": "all" }, { "name": "a" }]),
        );
        both.gives(&format!("DELETE /api/{kind}/$/a"), 204);
        both.gives(&format!("DELETE /api/{kind}/$/a"), 404);
        both.gives(&format!("GET /api/{kind}/$-absent"), 404);
    }
}

#[test]
fn a_queue_shows_and_obeys_its_effective_policy() {
    let both = Both::new();
    both.status("PUT /api/policies/$/own", policy(json!({ "max-length": 5, "message-ttl": 900_000 })), 201);
    both.status("PUT /api/operator-policies/$/cap", policy(json!({ "max-length": 1 })), 201);
    both.status("PUT /api/queues/$/q", json!({ "durable": true }), 201);
    let effective = json!({ "max-length": 1, "message-ttl": 900_000 });
    both.shows(
        "/api/queues/$/q",
        json!({ "policy": "own", "operator_policy": "cap", "effective_policy_definition": effective }),
    );
    both.publish("amq.default", "q", "first", true);
    both.publish("amq.default", "q", "second", true);
    both.get("q", json!({}), json!([{ "payload": "second" }]));
}

#[test]
fn a_priority_may_have_a_fraction() {
    let both = Both::new();
    for (name, priority) in [("a", 1.25), ("b", 1.5), ("c", 1.0)] {
        let body = with(policy(json!({ "max-length": 1 })), json!({ "priority": priority }));
        both.status(&format!("PUT /api/policies/$/{name}"), body, 201);
    }
    both.shows("/api/policies/$/b", json!({ "priority": 1.5 }));
    both.status("PUT /api/queues/$/q", json!({ "durable": true }), 201);
    both.shows("/api/queues/$/q", json!({ "policy": "b" }));
}

#[test]
fn a_malformed_policy_is_refused() {
    let both = Both::new();
    let valid = policy(json!({ "max-length": 1 }));
    for body in [
        policy(json!({})),
        policy(json!({ "max-lenght": 1 })),
        policy(json!({ "max-length": -1 })),
        with(valid.clone(), json!({ "apply-to": "topics" })),
        with(valid.clone(), json!({ "priority": "1" })),
        with(valid.clone(), json!({ "priority": null })),
        with(valid.clone(), json!({ "apply-to": null })),
        json!({ "definition": { "max-length": 1 } }),
    ] {
        both.status("PUT /api/policies/$/p", body, 400);
    }
    both.status("PUT /api/operator-policies/$/p", policy(json!({ "dead-letter-exchange": "x" })), 400);
    both.status("PUT /api/policies/$-absent/p", valid, 404);
    both.shows("/api/policies/$", json!([]));
}
