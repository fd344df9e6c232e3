//! Writes definitions that RabbitMQ can import.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::Destination;
use crate::console::host::Host;
use crate::console::json::{self, merged};

const TOPOLOGY: [&str; 3] = ["exchanges", "queues", "bindings"];

/// What is not built in and does not end with a connection.
pub(in crate::console) async fn export_one(host: &Host<'_>) -> Value {
    let (overview, exchanges, queues, bindings) =
        tokio::join!(host.overview(), host.exchanges(), host.queues(), host.bindings());
    let exchanges = exchanges.iter().map(|exchange| &exchange.spec).filter(|spec| !is_built_in(&spec.name));
    let queues: Vec<_> = queues.iter().filter(|queue| queue.owner.is_none()).map(|queue| &queue.spec).collect();
    let exported: BTreeSet<_> = queues.iter().map(|spec| &spec.name).collect();
    let bindings = bindings.iter().filter(|binding| match &binding.destination {
        Destination::Queue(name) => exported.contains(name),
        Destination::Exchange(_) => true,
    });
    json!({
        "rabbit_version": overview.version,
        "rabbitmq_version": overview.version,
        "parameters": [],
        "policies": [],
        "exchanges": exchanges.map(json::exchange).collect::<Value>(),
        "queues": queues.into_iter().map(json::queue).collect::<Value>(),
        "bindings": bindings.map(json::binding).collect::<Value>(),
    })
}

/// Users are left out: without their password hashes, an import would lock them out.
pub(in crate::console) async fn export_all(hosts: &[Host<'_>]) -> Value {
    let vhosts: Value = hosts.iter().map(|host| json!({ "name": host.name })).collect();
    let mut all = json!({ "vhosts": vhosts, "users": [], "permissions": [] });
    let mut lists = TOPOLOGY.map(|name| (name, Vec::new()));
    for host in hosts {
        let one = export_one(host).await;
        for (name, list) in &mut lists {
            let entries = one[*name].as_array().into_iter().flatten();
            list.extend(entries.map(|entry| merged(entry.clone(), json!({ "vhost": host.name }))));
        }
        all = merged(all, one);
    }
    merged(all, lists.into_iter().collect())
}

pub(super) fn is_built_in(exchange: &str) -> bool {
    exchange.is_empty() || exchange.starts_with("amq.")
}
