//! Permissions and topic permissions: setting them, and what they allow over HTTP.

use serde_json::{Value, json};

use crate::both::{Both, message, rights, with};

#[test]
fn permissions_are_set_listed_and_cleared() {
    let both = Both::new();
    both.add_user("$", "", None);
    both.gives("GET /api/permissions/$/$", 404);
    both.status("PUT /api/permissions/$/$", rights(".*"), 201);
    both.status("PUT /api/permissions/$/$", rights("^a"), 204);
    let entry = with(rights("^a"), json!({ "user": "$", "vhost": "$" }));
    both.shows("/api/permissions/$/$", entry.clone());
    both.shows("/api/users/$/permissions", json!([entry]));
    both.shows("/api/vhosts/$/permissions?sort=user", json!([entry, { "configure": ".*" }]));
    assert!(both.apis().all(|api| both.connect(api, "$").is_ok()));

    both.gives("DELETE /api/permissions/$/$", 204);
    both.gives("DELETE /api/permissions/$/$", 404);
    assert!(both.apis().all(|api| both.connect(api, "$").is_err()));
}

#[test]
fn permissions_need_a_user_a_virtual_host_and_three_patterns() {
    let both = Both::new();
    both.add_user("$", "", None);
    for owners in ["$/$-absent", "$-absent/$"] {
        let refusal = json!({ "reason": "vhost_or_user_not_found" });
        both.answers(&format!("PUT /api/permissions/{owners}"), rights(""), 400, refusal);
        both.gives(&format!("DELETE /api/permissions/{owners}"), 404);
        both.gives(&format!("DELETE /api/topic-permissions/{owners}"), 404);
    }
    both.status("PUT /api/permissions/$/$", json!({ "configure": ".*" }), 400);
    both.status("PUT /api/permissions/$/$", rights("("), 400);
    both.gives("GET /api/users/$-absent/permissions", 404);
    both.gives("GET /api/vhosts/$-absent/permissions", 404);
}

#[test]
fn topic_permissions_limit_the_keys_of_a_publish() {
    let both = Both::new();
    both.add_user("$", "management", Some(".*"));
    let on = |exchange| json!({ "exchange": exchange, "write": "^eu", "read": "" });
    both.gives("GET /api/topic-permissions/$/$", 404);
    both.status("PUT /api/topic-permissions/$/$", on("amq.topic"), 201);
    both.status("PUT /api/topic-permissions/$/$", on("events"), 204);
    both.shows("/api/users/$/topic-permissions?sort=exchange", json!([on("amq.topic"), on("events")]));
    both.status("$: POST /api/exchanges/$/amq.topic/publish", message("eu.paid", ""), 200);
    both.status("$: POST /api/exchanges/$/amq.topic/publish", message("us.paid", ""), 400);

    both.gives("DELETE /api/topic-permissions/$/$/amq.topic", 204);
    both.shows("/api/vhosts/$/topic-permissions", json!([on("events")]));
    both.status("$: POST /api/exchanges/$/amq.topic/publish", message("us.paid", ""), 200);
    both.gives("DELETE /api/topic-permissions/$/$", 204);
    both.shows("/api/users/$/topic-permissions", json!([]));
}

#[test]
fn each_change_needs_the_right_that_a_client_needs() {
    let both = Both::new();
    both.add_user("$-owner", "management", Some(".*"));
    both.add_user("$-other", "management", Some("^other"));
    both.add_user("$-admin", "administrator", None);
    let get = json!({ "count": 1, "ackmode": "ack_requeue_false", "encoding": "auto" });
    for (request, body, status) in [
        ("PUT /api/queues/$/q", json!({ "durable": true }), 201),
        ("PUT /api/exchanges/$/x", json!({ "type": "direct" }), 201),
        ("POST /api/bindings/$/e/x/q/q", json!({ "routing_key": "k" }), 201),
        ("POST /api/exchanges/$/x/publish", message("k", ""), 200),
        ("POST /api/queues/$/q/get", get, 200),
        ("DELETE /api/queues/$/q/contents", Value::Null, 204),
        ("DELETE /api/bindings/$/e/x/q/q/k", Value::Null, 204),
        ("DELETE /api/exchanges/$/x", Value::Null, 204),
        ("DELETE /api/queues/$/q", Value::Null, 204),
    ] {
        both.status(&format!("$-other: {request}"), body.clone(), if request.ends_with("publish") { 400 } else { 401 });
        both.answers(&format!("$-admin: {request}"), body.clone(), 401, json!({ "error": "not_authorised" }));
        both.status(&format!("$-owner: {request}"), body, status);
    }
}
