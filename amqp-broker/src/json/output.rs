//! Writes RabbitMQ's JSON, for the HTTP API and for exports.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value as Json, json};

use super::Component;
use super::access::HASHINGS;
use crate::engine::{Engine, User, VhostId};
use crate::{
    Binding, Destination, ExchangeSpec, Permissions, Policy, QueueSpec, Table, TopicPermissions, UserInfo, UserLimit,
    Value, VhostInfo, VhostLimit,
};

/// The name of the one parameter that holds all limits of a virtual host.
pub(crate) const LIMITS_NAME: &str = "limits";

/// `object` with the fields of `more` added.
pub(crate) fn merged(mut object: Json, more: Json) -> Json {
    if let (Json::Object(fields), Json::Object(more)) = (&mut object, more) {
        fields.extend(more);
    }
    object
}

/// RabbitMQ leaves out what is not set.
pub(crate) fn without_nulls(mut object: Json) -> Json {
    if let Json::Object(fields) = &mut object {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

pub(crate) fn table(table: &Table) -> Json {
    table.iter().map(|(key, item)| (key, value(item))).collect()
}

pub(crate) fn value(item: &Value) -> Json {
    match item {
        Value::Bool(flag) => json!(flag),
        Value::I8(_) | Value::U8(_) | Value::I16(_) | Value::U16(_) | Value::I32(_) | Value::U32(_) | Value::I64(_) => {
            json!(item.as_i64())
        }
        Value::F32(_) | Value::F64(_) => json!(item.as_f64()),
        Value::Decimal { scale, digits } => json!(f64::from(*digits) / 10f64.powi((*scale).into())),
        Value::Timestamp(seconds) => json!(seconds),
        Value::Text(text) => json!(text),
        Value::Bytes(bytes) => match str::from_utf8(bytes) {
            Ok(text) => json!(text),
            Err(_) => json!(format!("Not UTF-8, base64 is: {}", BASE64_STANDARD.encode(bytes))),
        },
        Value::Array(items) => items.iter().map(value).collect(),
        Value::Table(nested) => table(nested),
        Value::Void => Json::Null,
    }
}

pub(crate) fn exchange(spec: &ExchangeSpec) -> Json {
    json!({
        "name": spec.name,
        "type": spec.kind,
        "durable": spec.durable,
        "auto_delete": spec.auto_delete,
        "internal": spec.internal,
        "arguments": table(&spec.arguments),
    })
}

pub(crate) fn queue(spec: &QueueSpec) -> Json {
    json!({
        "name": spec.name,
        "durable": spec.durable,
        "auto_delete": spec.auto_delete,
        "arguments": table(&spec.arguments),
    })
}

pub(crate) fn binding(binding: &Binding) -> Json {
    let (destination_type, destination) = match &binding.destination {
        Destination::Queue(name) => ("queue", name),
        Destination::Exchange(name) => ("exchange", name),
    };
    json!({
        "source": binding.source,
        "destination": destination,
        "destination_type": destination_type,
        "routing_key": binding.routing_key,
        "arguments": table(&binding.arguments),
    })
}

pub(crate) fn vhost(vhost: &VhostInfo) -> Json {
    let mut metadata = json!({
        "description": vhost.description,
        "tags": vhost.tags,
        "default_queue_type": vhost.default_queue_type.as_str(),
    });
    if vhost.is_protected {
        metadata["protected_from_deletion"] = true.into();
    }
    json!({ "name": vhost.name, "description": vhost.description, "tags": vhost.tags, "metadata": metadata })
}

/// A whole number is written without a fraction, which clients that read it as an integer would refuse.
fn priority(priority: f64) -> Json {
    let whole = priority as i64;
    if whole as f64 == priority { whole.into() } else { priority.into() }
}

/// Without its name.
pub(crate) fn policy(policy: &Policy) -> Json {
    json!({
        "pattern": policy.pattern,
        "apply-to": policy.apply_to.as_str(),
        "priority": priority(policy.priority),
        "definition": table(&policy.definition),
    })
}

pub(crate) fn user(user: &User) -> Json {
    let algorithm = HASHINGS.into_iter().find(|(hashing, _)| *hashing == user.password.hashing).map(|(_, name)| name);
    json!({
        "name": user.name,
        "password_hash": BASE64_STANDARD.encode(&user.password.salted_hash),
        "hashing_algorithm": algorithm,
        "tags": user.tags,
        "limits": limits(&user.limits, UserLimit::as_str),
    })
}

pub(crate) fn limits<K: Copy>(limits: &BTreeMap<K, i64>, name: fn(K) -> &'static str) -> Json {
    Json::Object(limits.iter().map(|(limit, value)| (name(*limit).into(), json!(value))).collect())
}

/// One entry for each virtual host that the user may enter.
pub(crate) fn permissions(user: &UserInfo) -> Vec<Json> {
    let mut entries = Vec::new();
    for (vhost, Permissions { configure, write, read }) in &user.permissions {
        entries
            .push(json!({ "user": user.name, "vhost": vhost, "configure": configure, "write": write, "read": read }));
    }
    entries
}

/// One entry for each exchange on which the user has topic permissions.
pub(crate) fn topic_permissions(user: &UserInfo) -> Vec<Json> {
    let mut entries = Vec::new();
    for (vhost, topics) in &user.topic_permissions {
        for TopicPermissions { exchange, write, read } in topics {
            entries
                .push(json!({ "user": user.name, "vhost": vhost, "exchange": exchange, "write": write, "read": read }));
        }
    }
    entries
}

/// The runtime parameters of one component, without their virtual host.
pub(crate) fn parameters(engine: &Engine, vhost: VhostId, component: Component) -> Vec<Json> {
    let vhost = &engine.topology.vhosts[vhost];
    let entry = |name: &str, value| json!({ "component": component.as_str(), "name": name, "value": value });
    match component {
        Component::Policies(level) => vhost.policies.list(level).iter().map(|it| entry(&it.name, policy(it))).collect(),
        Component::Limits if vhost.limits.is_empty() => Vec::new(),
        Component::Limits => vec![entry(LIMITS_NAME, limits(&vhost.limits, VhostLimit::as_str))],
    }
}

pub(crate) fn global_parameters(engine: &Engine) -> Vec<Json> {
    engine.global_parameters.iter().map(|(name, value)| json!({ "name": name, "value": value })).collect()
}
