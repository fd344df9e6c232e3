//! Definitions that no RabbitMQ 4.2 exported: written by hand, or by an older version.

use amqp_broker::{Broker, DefinitionsError};
use serde_json::{Value, json};

use crate::both::Both;

async fn warnings_of(file: Value) -> Vec<String> {
    Broker::start().await.unwrap().import_definitions(file.to_string()).await.unwrap()
}

#[test]
fn a_queue_or_an_exchange_is_durable_unless_it_says_otherwise() {
    let both = Both::new();
    let file = json!({
        "queues": [{ "name": "q" }, { "name": "transient", "durable": false }],
        "exchanges": [{ "name": "x", "type": "topic" }],
    });
    both.status("POST /api/definitions/$", file, 204);
    both.shows("/api/queues/$/q?columns=durable", json!({ "durable": true }));
    both.shows("/api/queues/$/transient?columns=durable", json!({ "durable": false }));
    both.shows("/api/exchanges/$/x?columns=durable", json!({ "durable": true }));
}

#[test]
fn types_count_only_in_arguments_and_in_metadata() {
    let both = Both::new();
    let vhost = json!({ "name": "$", "default_queue_type": "quorum", "protected_from_deletion": true });
    let file = json!({ "vhosts": [vhost], "queues": [{ "name": "q", "vhost": "$", "type": "stream" }] });
    both.status("POST /api/definitions", file, 204);
    both.shows("/api/queues/$/q?columns=type", json!({ "type": "classic" }));
    let settings = "/api/vhosts/$?columns=description,default_queue_type,protected_from_deletion";
    both.shows(settings, json!({ "default_queue_type": "classic", "protected_from_deletion": false }));

    let metadata = json!({ "description": "inside", "default_queue_type": "quorum" });
    let vhost = json!({ "name": "$", "description": "outside", "default_queue_type": "stream", "metadata": metadata });
    both.status("POST /api/definitions", json!({ "vhosts": [vhost] }), 204);
    both.shows(settings, metadata);
}

#[test]
fn what_older_versions_exported_loads() {
    let both = Both::new();
    both.status("PUT /api/vhosts/$", json!({ "default_queue_type": "quorum" }), 204);
    let binding = |source, destination, key: Value| json!({ "source": source, "destination": destination, "destination_type": "queue", "routing_key": key });
    let file = json!({
        "policies": [{ "name": "p", "pattern": "q", "priority": 0.0, "definition": { "max-length": 9 } }],
        "queues": [{ "name": "q", "arguments": { "x-queue-type": "undefined" } }],
        "bindings": [binding("", "q", json!("q")), binding("", "q", json!("other")), binding("amq.fanout", "q", Value::Null)],
    });
    both.status("POST /api/definitions/$", file, 204);
    both.shows("/api/queues/$/q?columns=type,policy", json!({ "type": "quorum", "policy": "p" }));
    both.publish("amq.default", "other", "m", false);
    both.publish("amq.fanout", "", "m", true);
    both.status("POST /api/definitions/$", json!({ "bindings": [binding("", "absent", json!("absent"))] }), 400);
}

#[test]
fn an_export_of_either_broker_keeps_its_types_on_both() {
    let both = Both::new();
    both.status("PUT /api/vhosts/$", json!({ "default_queue_type": "quorum" }), 204);
    both.status("PUT /api/queues/$/s", json!({ "durable": true, "arguments": { "x-queue-type": "stream" } }), 201);
    let exports: Vec<_> = both.apis().map(|api| both.ask(api, "GET /api/definitions", &Value::Null).body).collect();
    for export in exports {
        // RabbitMQ's export has other tests' entries too.
        let own = |list: &str, key: &str| -> Value {
            export[list].as_array().unwrap().iter().filter(|entry| entry[key] == "$").cloned().collect()
        };
        let file = json!({ "vhosts": own("vhosts", "name"), "queues": own("queues", "vhost") });
        both.gives("DELETE /api/vhosts/$", 204);
        both.status("POST /api/definitions", file.clone(), 204);
        both.shows("/api/vhosts/$?columns=default_queue_type", json!({ "default_queue_type": "quorum" }));
        both.shows("/api/queues/$/s?columns=type", json!({ "type": "stream" }));
        assert_eq!(both.bundled.runtime.block_on(warnings_of(file)), [""; 0]);
    }
}

#[tokio::test]
async fn what_rabbitmq_refuses_or_ignores_loads_with_a_warning() {
    let policy = json!({ "pattern": "", "definition": { "max-length": 1 }, "apply-to": null });
    for (list, mut entry, says) in [
        ("users", json!({}), ["refuses", "tags"]),
        ("users", json!({ "tags": [], "limits": [] }), ["refuses", "limits"]),
        ("vhosts", json!({ "metadata": null }), ["refuses", "metadata"]),
        ("vhosts", json!({ "default_queue_type": "quorum" }), ["ignored", "default_queue_type"]),
        ("policies", policy.clone(), ["refuses", "apply-to"]),
        ("parameters", json!({ "component": "operator_policy", "value": policy }), ["refuses", "apply-to"]),
        ("exchanges", json!({}), ["refuses", "type"]),
        ("exchanges", json!({ "type": "topic", "internal": "false" }), ["as text", "internal"]),
        ("queues", json!({ "durable": "true" }), ["refuses", "durable"]),
        ("queues", json!({ "type": "quorum" }), ["ignored", "x-queue-type"]),
    ] {
        entry["name"] = "mine".into();
        let warnings = warnings_of(json!({ list: [entry] })).await;
        let [warning] = &warnings[..] else { panic!("{list} {says:?}: {warnings:?}") };
        assert!(warning.contains("\"mine\"") && says.iter().all(|words| warning.contains(words)), "{warning}");
    }
}

#[tokio::test]
async fn a_malformed_entry_is_named_and_nothing_loads() {
    let broker = Broker::start().await.unwrap();
    let file = json!({ "queues": [{ "name": "good" }, { "name": "bad", "durable": 5 }] });
    let error = broker.import_definitions(file.to_string()).await.unwrap_err();
    assert!(matches!(&error, DefinitionsError::Invalid(why) if why.starts_with("queues[1] (\"bad\")")), "{error}");
    assert!(broker.queue("good").await.is_none());
}
