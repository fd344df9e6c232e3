//! Writes definitions that RabbitMQ can import.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::is_built_in;
use crate::Destination;
use crate::engine::{Engine, Level, VhostId};
use crate::json::{self, Component, merged};

/// The lists whose entries belong to a virtual host.
const OF_A_VHOST: [&str; 5] = ["policies", "parameters", "exchanges", "queues", "bindings"];

/// What is not built in and does not end with a connection.
pub(crate) fn export_one(engine: &Engine, vhost: VhostId) -> Value {
    let exchanges = engine.list_exchanges(vhost);
    let exchanges = exchanges.iter().map(|exchange| &exchange.spec).filter(|spec| !is_built_in(&spec.name));
    let queues = engine.list_queues(vhost);
    let queues: Vec<_> = queues.iter().filter(|queue| queue.owner.is_none()).map(|queue| &queue.spec).collect();
    let exported: BTreeSet<_> = queues.iter().map(|spec| &spec.name).collect();
    let bindings = engine.list_bindings(vhost);
    let bindings = bindings.iter().filter(|binding| match &binding.destination {
        Destination::Queue(name) => exported.contains(name),
        Destination::Exchange(_) => true,
    });
    let policies = engine.topology.vhosts[vhost].policies.list(Level::Regular);
    let settings = json::vhost(&engine.topology.vhosts[vhost].describe());
    json!({
        "rabbit_version": engine.cx.config.version(),
        "rabbitmq_version": engine.cx.config.version(),
        "rabbitmq_definition_format": "single_virtual_host",
        "original_vhost_name": settings["name"],
        "description": settings["description"],
        "metadata": settings["metadata"],
        "parameters": Component::LISTED.into_iter().flat_map(|it| json::parameters(engine, vhost, it)).collect::<Value>(),
        "policies": policies.iter().map(|it| merged(json::policy(it), json!({ "name": it.name }))).collect::<Value>(),
        "exchanges": exchanges.map(json::exchange).collect::<Value>(),
        "queues": queues.into_iter().map(json::queue).collect::<Value>(),
        "bindings": bindings.map(json::binding).collect::<Value>(),
    })
}

pub(crate) fn export_all(engine: &Engine) -> Value {
    let vhosts = &engine.topology.vhosts;
    let users: Vec<_> = engine.accounts.all().map(|user| user.describe(vhosts)).collect();
    let mut all = json!({
        "rabbit_version": engine.cx.config.version(),
        "rabbitmq_version": engine.cx.config.version(),
        "rabbitmq_definition_format": "cluster",
        "original_cluster_name": engine.cluster_name,
        "users": engine.accounts.all().map(json::user).collect::<Value>(),
        "vhosts": vhosts.all().map(|vhost| json::vhost(&vhost.describe())).collect::<Value>(),
        "permissions": users.iter().flat_map(json::permissions).collect::<Value>(),
        "topic_permissions": users.iter().flat_map(json::topic_permissions).collect::<Value>(),
        "global_parameters": json::global_parameters(engine),
    });
    let exports: Vec<_> = vhosts.all().map(|vhost| (&*vhost.name, export_one(engine, vhost.id))).collect();
    for list in OF_A_VHOST {
        let entries = exports.iter().flat_map(|(vhost, export)| {
            let entries = export[list].as_array().into_iter().flatten();
            entries.map(move |entry| merged(entry.clone(), json!({ "vhost": vhost })))
        });
        all[list] = entries.collect();
    }
    all
}
