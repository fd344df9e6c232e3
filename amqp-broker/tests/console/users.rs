//! Users.

use serde_json::{Value, json};

use crate::both::{Both, PASSWORD};
use crate::http::eventually;

/// `secret`, with the salt `salt`.
const SHA512: &str = "c2FsdJkBhH/4x2vV+0c7e9Lk9N3REDMqUqiI/WnesnZhOIXd84LlzxIQ7Q3s24AQrjmUMxqeBjnDyn6eixEN1Ql4znY=";

#[test]
fn a_user_is_added_changed_and_deleted() {
    let both = Both::new();
    both.gives("GET /api/users/$", 404);
    both.add_user("$", "management, billing", None);
    both.answers("$: GET /api/whoami", Value::Null, 200, json!({ "name": "$", "tags": ["management", "billing"] }));

    let hashed = json!({ "password_hash": SHA512, "hashing_algorithm": "rabbit_password_hashing_sha512", "tags": ["monitoring"] });
    both.status("PUT /api/users/$", hashed.clone(), 204);
    both.shows("/api/users/$", hashed);
    both.gives("$: GET /api/whoami", 401);
    for api in both.apis() {
        api.login(&both.vhost, "secret").ok("GET /api/whoami", "");
    }

    both.gives("DELETE /api/users/$", 204);
    both.gives("DELETE /api/users/$", 404);
}

#[test]
fn an_update_with_no_password_clears_it() {
    let both = Both::new();
    both.add_user("$", "management", None);
    both.status("PUT /api/users/$", json!({ "tags": "management" }), 204);
    both.gives("$: GET /api/whoami", 401);
}

#[test]
fn a_malformed_user_is_refused() {
    let both = Both::new();
    for (body, reason) in [
        (json!({ "password": PASSWORD }), "tags_not_present"),
        (
            json!({ "password": PASSWORD, "password_hash": "", "tags": "" }),
            "both_password_and_password_hash_are_provided",
        ),
    ] {
        both.answers("PUT /api/users/$", body, 400, json!({ "error": "bad_request", "reason": reason }));
    }
    both.status("PUT /api/users/$", json!({ "password_hash": "!", "tags": "" }), 400);
    both.gives("GET /api/users/$", 404);
}

#[test]
fn a_refusal_never_quotes_a_password() {
    let both = Both::new();
    for body in [json!({ "password": 918_273, "tags": "" }), json!({ "password_hash": "918273!", "tags": "" })] {
        let answer = both.bundled.api.call("PUT /api/users/app", body);
        assert_eq!(answer.status, 400);
        assert!(!answer.body.to_string().contains("918273"), "{answer:?}");
    }
}

#[test]
fn users_without_permissions_are_listed_and_deleted_together() {
    let both = Both::new();
    both.add_user("$-in", "", Some(".*"));
    both.add_user("$-out", "", None);
    for api in both.apis() {
        let listed = both.ask(api, "GET /api/users/without-permissions", &Value::Null).body.to_string();
        assert!(listed.contains("$-out") && !listed.contains("$-in"), "{listed}");
    }
    both.status("POST /api/users/bulk-delete", json!({ "users": ["$-in", "$-absent", "$-out"] }), 204);
    both.gives("GET /api/users/$-in", 404);
    both.gives("GET /api/users/$-out", 404);
}

#[test]
fn a_protected_user_is_not_changed() {
    let both = Both::new();
    both.add_user("$", "protected", None);
    let refusal = json!({ "reason": "Protected users cannot be modified via the HTTP API" });
    both.answers("PUT /api/users/$", json!({ "tags": "" }), 400, refusal.clone());
    both.answers("DELETE /api/users/$", Value::Null, 400, refusal);
}

#[test]
fn deleting_a_user_closes_its_connections() {
    let both = Both::new();
    both.add_user("$", "", Some(".*"));
    let connections: Vec<_> = both.apis().map(|api| both.connect(api, "$").expect("a connection")).collect();
    both.shows("/api/connections/username/$?columns=user,vhost", json!([{ "user": "$", "vhost": "$" }]));
    both.gives("DELETE /api/users/$", 204);
    for connection in connections {
        eventually(|| if connection.status().connected() { Err("still connected".into()) } else { Ok(()) });
    }
}
