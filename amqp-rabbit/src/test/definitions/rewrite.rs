//! Makes definitions that touch only the test's own virtual host and users. What is not copied here is left out.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Export;
use crate::test::{
    accounts::Account,
    policies::vhost_entry,
    user::{expand_in_topic, for_each_name},
};

/// `users` are by their names in the file, and `password` is for their stand-ins.
pub(super) fn for_test(export: &Export, vhost: &str, users: &BTreeMap<String, Account>, password: &str) -> Value {
    let moved = |list| {
        export.entries(list).cloned().map(|mut entry| {
            entry["vhost"] = vhost.into();
            entry
        })
    };
    let logins = users.iter().flat_map(|(name, account)| logins(export.user(name), account, password));
    json!({
        "users": Vec::from_iter(logins),
        "vhosts": Vec::from_iter(export.default_queue_type().map(|kind| vhost_entry(vhost, kind))),
        "permissions": rights(export, "permissions", vhost, users),
        "topic_permissions": rights(export, "topic_permissions", vhost, users),
        "policies": Vec::from_iter(moved("policies").filter_map(local_policy)),
        "parameters": Vec::from_iter(moved("parameters").filter_map(local_parameter)),
        "exchanges": Vec::from_iter(moved("exchanges")),
        "queues": Vec::from_iter(moved("queues")),
        "bindings": Vec::from_iter(moved("bindings").filter(has_both_ends)),
    })
}

/// The account with the file's password, and its stand-in. A file need not list a user that it gives rights to.
fn logins(user: Option<&Value>, account: &Account, password: &str) -> [Value; 2] {
    let user = user.unwrap_or(&Value::Null);
    let mut original = json!({ "name": account.name, "tags": local_tags(&user["tags"]) });
    if user["limits"].is_object() {
        original["limits"] = user["limits"].clone();
    }

    let mut stand_in = original.clone();
    stand_in["name"] = account.login_name().into();
    stand_in["password"] = password.into();

    if user["password"].is_string() {
        original["password"] = user["password"].clone();
    } else {
        // No password matches an empty hash.
        original["password_hash"] = user["password_hash"].as_str().unwrap_or_default().into();
    }
    if user["hashing_algorithm"].is_string() {
        original["hashing_algorithm"] = user["hashing_algorithm"].clone();
    }
    [original, stand_in]
}

/// Only `impersonator` matters over AMQP. The other tags would open a shared broker's management API.
fn local_tags(tags: &Value) -> Vec<&str> {
    let tags: Vec<_> = match tags {
        Value::String(text) => text.split(',').map(str::trim).collect(),
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
        _ => Vec::new(),
    };
    tags.into_iter().filter(|tag| *tag == "impersonator").collect()
}

fn rights(export: &Export, list: &str, vhost: &str, users: &BTreeMap<String, Account>) -> Vec<Value> {
    let mut entries = Vec::new();
    for entry in export.entries(list) {
        let Some((name, account)) = entry["user"].as_str().and_then(|name| users.get_key_value(name)) else { continue };
        let mut entry = entry.clone();
        if list == "topic_permissions" {
            expand_in_topic(&mut entry, "{username}", name);
            expand_in_topic(&mut entry, "{vhost}", export.vhost.as_deref().unwrap_or(vhost));
        }
        entries.extend(for_each_name(account, vhost, &entry));
    }
    entries
}

/// No import makes a queue that a broker named, or RabbitMQ's exchanges for its own logs and events.
fn has_both_ends(binding: &Value) -> bool {
    let starts_with = |end: &str, prefix| binding[end].as_str().is_some_and(|name| name.starts_with(prefix));
    let is_to_broker_named = binding["destination_type"] == "queue" && starts_with("destination", "amq.");
    !is_to_broker_named && !starts_with("source", "amq.rabbitmq.")
}

/// A shovel or an upstream would connect to the brokers of production.
fn local_parameter(mut parameter: Value) -> Option<Value> {
    match parameter["component"].as_str() {
        Some("vhost-limits") => {}
        Some("operator_policy") => parameter["value"] = local_policy(parameter["value"].take())?,
        _ => {
            eprintln!("{} {} of the definitions is left out", parameter["component"], parameter["name"]);
            return None;
        }
    }
    Some(parameter)
}

/// Drops the keys of mirroring and federation, and a policy that has no others.
fn local_policy(mut policy: Value) -> Option<Value> {
    if let Some(Value::Object(definition)) = policy.get_mut("definition") {
        definition.retain(|key, _| !key.starts_with("ha-") && !key.starts_with("federation-"));
        if definition.is_empty() {
            return None;
        }
    }
    Some(policy)
}
