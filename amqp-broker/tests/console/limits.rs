//! The limits of virtual hosts and of users.

use serde_json::json;

use crate::both::{Both, message};

#[test]
fn a_virtual_host_s_limit_holds_until_it_is_cleared() {
    let both = Both::new();
    let durable = || json!({ "durable": true });
    both.shows("/api/vhost-limits/$", json!([]));
    both.status("PUT /api/vhost-limits/$/max-queues", json!({ "value": 1 }), 204);
    both.status("PUT /api/vhost-limits/$/max-connections", json!({ "value": -1 }), 204);
    both.shows("/api/vhost-limits/$", json!([{ "vhost": "$", "value": { "max-queues": 1, "max-connections": -1 } }]));
    both.status("PUT /api/queues/$/a", durable(), 201);
    both.status("PUT /api/queues/$/b", durable(), 400);
    both.gives("DELETE /api/vhost-limits/$/max-queues", 204);
    both.status("PUT /api/queues/$/b", durable(), 201);
}

#[test]
fn a_user_s_limit_holds_until_it_is_cleared() {
    let both = Both::new();
    both.add_user("$", "", Some(".*"));
    both.status("PUT /api/user-limits/$/max-connections", json!({ "value": 0 }), 204);
    both.shows("/api/user-limits/$", json!([{ "user": "$", "value": { "max-connections": 0 } }]));
    assert!(both.apis().all(|api| both.connect(api, "$").is_err()));
    both.gives("DELETE /api/user-limits/$/max-connections", 204);
    both.shows("/api/user-limits/$", json!([]));
    assert!(both.apis().all(|api| both.connect(api, "$").is_ok()));
}

#[test]
fn a_request_that_needs_a_connection_is_refused_at_the_limit() {
    let both = Both::new();
    both.add_user("$", "management", Some(".*"));
    both.status("PUT /api/queues/$/q", json!({ "durable": true }), 201);
    let get = json!({ "count": 1, "ackmode": "ack_requeue_false", "encoding": "auto" });
    for kind in ["vhost-limits", "user-limits"] {
        both.status(&format!("PUT /api/{kind}/$/max-connections"), json!({ "value": 0 }), 204);
        both.status("$: POST /api/exchanges/$/amq.default/publish", message("q", "m"), 401);
        both.status("$: POST /api/queues/$/q/get", get.clone(), 401);
        both.status("$: POST /api/queues/$/absent/get", get.clone(), 404);
        both.gives("$: GET /api/aliveness-test/$", 401);
        both.gives("$: DELETE /api/queues/$/q/contents", 204);
        both.gives(&format!("DELETE /api/{kind}/$/max-connections"), 204);
    }
    both.answers("$: POST /api/queues/$/q/get", get, 200, json!([]));
}

#[test]
fn a_malformed_limit_is_refused() {
    let both = Both::new();
    both.add_user("$", "", None);
    for (kind, status_without_owner) in [("vhost-limits", 404), ("user-limits", 400)] {
        both.status(&format!("PUT /api/{kind}/$/max-connections"), json!({}), 400);
        both.status(&format!("PUT /api/{kind}/$/max-connections"), json!({ "value": "3" }), 400);
        both.status(&format!("PUT /api/{kind}/$/max-cats"), json!({ "value": 3 }), 400);
        both.gives(&format!("DELETE /api/{kind}/$/max-cats"), 204);
        both.status(&format!("PUT /api/{kind}/$-absent/max-connections"), json!({ "value": 3 }), status_without_owner);
        both.gives(&format!("DELETE /api/{kind}/$-absent/max-connections"), 404);
        both.gives(&format!("GET /api/{kind}/$-absent"), 404);
    }
}
