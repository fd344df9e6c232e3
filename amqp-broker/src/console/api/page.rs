//! What the page needs beyond RabbitMQ's API: all of a virtual host in one answer.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{bindings, clients, exchanges, policies, queues, vhosts};
use crate::console::call::Call;
use crate::console::error::{ApiError, Result};
use crate::console::host::Host;
use crate::engine::{Ladders, Level};
use crate::json::{self, merged};
use crate::{UserInfo, VhostLimit};

#[derive(Deserialize)]
struct Choice {
    vhost: Option<String>,
}

/// If the chosen virtual host is gone or closed to the user, this answers for the first that it may enter.
pub(super) async fn state(call: Call) -> Result {
    let Choice { vhost } = call.query()?;
    let hosts = call.open_hosts().await;
    let chosen = hosts.iter().find(|host| Some(&host.name) == vhost.as_ref()).or(hosts.first());
    let host = chosen.ok_or_else(|| ApiError::bad_request("this user has permissions in no virtual host"))?;
    let limits = host.read(|engine, vhost| engine.topology.vhosts[vhost].limits.clone());
    let (overview, totals, limits) = tokio::join!(host.overview(), vhosts::describe(host), limits);
    let mut state = json!({
        "user": call.visitor.user.name,
        "vhost": host.name,
        "vhosts": hosts.iter().map(|host| host.name.as_str()).collect::<Vec<_>>(),
        "limits": json::limits(&limits, VhostLimit::as_str),
        "version": overview.version,
        "amqp_port": call.app.broker.addr().port(),
        "alarm": overview.alarm,
        "clock_ms": overview.clock.as_millis() as u64,
        "advanced_ms": overview.advanced.as_millis() as u64,
    });
    for (name, list) in topology(host).await.into_iter().chain(access(&call, host).await?) {
        state[name] = list.into();
    }
    call.item(Some(merged(totals, state)))
}

async fn topology(host: &Host<'_>) -> [(&'static str, Vec<Value>); 5] {
    let (mut exchanges, mut queues, bindings, connections, consumers, ladders) = tokio::join!(
        exchanges::describe_for_the_page(host.clone()),
        queues::describe_for_the_page(host.clone()),
        bindings::describe_all(host.clone()),
        clients::describe_connections(host.clone()),
        clients::describe_consumers(host.clone()),
        host.read(|engine, vhost| engine.ladders(vhost)),
    );
    for item in exchanges.iter_mut().chain(&mut queues) {
        mark_if_of_ladder(item, &ladders);
    }
    [
        ("exchanges", exchanges),
        ("queues", queues),
        ("bindings", bindings),
        ("connections", connections),
        ("consumers", consumers),
    ]
}

fn mark_if_of_ladder(item: &mut Value, ladders: &Ladders) {
    if let Some(part) = item["name"].as_str().and_then(|name| ladders.part(name)) {
        item["ladder"] = part.ladder.into();
        item["holds_delays"] = part.holds_delays().into();
    }
}

/// Only an administrator sees other users' rights.
async fn access(call: &Call, host: &Host<'_>) -> Result<[(&'static str, Vec<Value>); 5]> {
    let users = if call.visitor.is_administrator() { call.users().await? } else { vec![call.visitor.user.clone()] };
    let here = |describe: fn(&UserInfo) -> Vec<Value>| {
        users.iter().flat_map(describe).filter(|entry| entry["vhost"] == host.name).collect()
    };
    Ok([
        ("users", users.iter().map(|user| json!({ "name": user.name, "tags": user.tags })).collect()),
        ("permissions", here(json::permissions)),
        ("topic_permissions", here(json::topic_permissions)),
        ("policies", policies::describe_all(host.clone(), Level::Regular).await),
        ("operator_policies", policies::describe_all(host.clone(), Level::Operator).await),
    ])
}
