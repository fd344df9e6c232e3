//! The settings of virtual hosts.

use serde_json::{Value, json};

use crate::both::Both;

const SETTINGS: &str = "/api/vhosts/$?columns=description,tags,default_queue_type,metadata,protected_from_deletion";

#[test]
fn settings_are_kept_until_an_update_leaves_them_out() {
    let both = Both::new();
    both.status(
        "PUT /api/vhosts/$",
        json!({ "description": "Shop", "tags": "eu, live", "default_queue_type": "quorum" }),
        204,
    );
    let settings = json!({ "description": "Shop", "tags": ["eu", "live"], "default_queue_type": "quorum" });
    both.shows(SETTINGS, settings.clone());
    both.shows("/api/definitions/$?columns=metadata,original_vhost_name", json!({ "metadata": settings }));
    both.status("PUT /api/queues/$/q", json!({ "durable": true }), 201);
    both.shows("/api/queues/$/q?columns=type", json!({ "type": "quorum" }));

    both.status("PUT /api/vhosts/$", json!({}), 204);
    both.shows(SETTINGS, json!({ "description": "", "tags": [], "default_queue_type": "classic" }));
}

#[test]
fn an_import_into_one_virtual_host_leaves_its_settings() {
    let both = Both::new();
    both.status("POST /api/definitions/$", json!({ "metadata": { "default_queue_type": "quorum" } }), 204);
    both.shows(SETTINGS, json!({ "default_queue_type": "classic" }));
    both.answers("GET /api/definitions/$-absent", Value::Null, 400, json!({ "reason": "vhost_not_found" }));
}

#[test]
fn a_protected_virtual_host_is_not_deleted() {
    let both = Both::new();
    both.gives("POST /api/vhosts/$/deletion/protection", 204);
    both.status("PUT /api/vhosts/$", json!({ "description": "Shop" }), 204);
    both.shows(SETTINGS, json!({ "protected_from_deletion": true }));
    both.answers("DELETE /api/vhosts/$", Value::Null, 412, json!({ "error": "precondition_failed" }));
    both.gives("DELETE /api/vhosts/$/deletion/protection", 204);
    both.gives("DELETE /api/vhosts/$", 204);
    both.gives("POST /api/vhosts/$/deletion/protection", 404);
}

#[test]
fn definitions_bring_the_protection() {
    let both = Both::new();
    let vhost = json!({ "name": "$", "metadata": { "protected_from_deletion": true } });
    both.status("POST /api/definitions", json!({ "vhosts": [vhost] }), 204);
    both.gives("DELETE /api/vhosts/$", 412);
}

#[test]
fn whoever_adds_a_virtual_host_gets_every_right_in_it() {
    let both = Both::new();
    both.add_user("$", "administrator", None);
    both.status("$: PUT /api/vhosts/$-new", json!({}), 201);
    both.shows(
        "/api/vhosts/$-new/permissions",
        json!([{ "user": "$", "configure": ".*", "write": ".*", "read": ".*" }]),
    );
}
