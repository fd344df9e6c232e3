//! The broker as a whole: totals, its one node, and the login.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};

use super::NODE;
use crate::console::App;
use crate::console::call::Call;
use crate::console::error::Result;
use crate::handle::Effect;
use crate::json::merged;

pub(super) async fn show(call: Call) -> Result {
    let mut totals = json!({
        "message_stats": {},
        "queue_totals": {},
        "object_totals": { "exchanges": 0, "queues": 0, "channels": 0, "consumers": 0 },
    });
    for host in call.visible_hosts().await {
        let objects = host.read(|engine, vhost| {
            json!({
                "exchanges": engine.topology.vhosts[vhost].exchanges.len(),
                "queues": engine.topology.queues_in(vhost).count(),
                "channels": engine.list_channels(vhost).len(),
                "consumers": engine.list_consumers(vhost).len(),
            })
        });
        let (overview, objects) = tokio::join!(host.overview(), objects);
        let share = json!({
            "message_stats": host.stats(&overview),
            "queue_totals": super::queues::depth(overview.ready, overview.unacked),
            "object_totals": objects,
        });
        add(&mut totals, &share);
    }
    let connections = call.app.broker.connections().await;
    totals["object_totals"]["connections"] =
        connections.iter().filter(|connection| call.visitor.may_see_clients_of(&connection.user)).count().into();
    call.item(Some(merged(totals, identity(&call).await?)))
}

async fn identity(call: &Call) -> Result<Value> {
    let config = call.read(|engine| engine.cx.config.clone()).await?;
    let listeners = call
        .app
        .listeners()
        .map(|(protocol, at)| json!({ "node": NODE, "protocol": protocol, "ip_address": at.ip(), "port": at.port() }));
    let mut identity = json!({
        "product_name": env!("CARGO_PKG_NAME"),
        "product_version": env!("CARGO_PKG_VERSION"),
        "rabbitmq_version": config.version(),
        "management_version": config.version(),
        "cluster_name": call.read(|engine| engine.cluster_name.clone()).await?,
        "rates_mode": "basic",
        "default_queue_type": config.default_queue_type.as_str(),
        "exchange_types": exchange_types(call).await?,
    });
    if call.visitor.is_monitor() {
        identity["node"] = NODE.into();
        identity["listeners"] = json!(listeners);
    }
    Ok(identity)
}

async fn exchange_types(call: &Call) -> Result<Value> {
    let kinds = call.read(|engine| engine.exchange_kinds()).await?;
    Ok(kinds
        .iter()
        .map(|kind| json!({ "name": kind, "description": format!("{kind} exchange"), "enabled": true }))
        .collect())
}

/// Adds each number in `share` to the one in the same place in `total`.
fn add(total: &mut Value, share: &Value) {
    match share {
        Value::Object(fields) => fields.iter().for_each(|(name, field)| add(&mut total[name], field)),
        Value::Null => {}
        rate if rate.is_f64() => *total = json!(total.as_f64().unwrap_or(0.0) + rate.as_f64().unwrap_or(0.0)),
        count => *total = json!(total.as_u64().unwrap_or(0) + count.as_u64().unwrap_or(0)),
    }
}

pub(super) async fn version(State(app): State<Arc<App>>) -> Result<Json<&'static str>> {
    Ok(Json(app.broker.try_call(Effect::Read, |engine| Ok(engine.cx.config.version())).await?))
}

pub(super) async fn whoami(call: Call) -> Result {
    let user = &call.visitor.user;
    call.item(Some(json!({ "name": user.name, "tags": user.tags, "is_internal_user": true })))
}

async fn describe_node(call: &Call) -> Result<Value> {
    let node = call.read(|engine| {
        let cx = &mut engine.cx;
        json!({
            "name": NODE,
            "type": "disc",
            "running": true,
            "partitions": [],
            "uptime": cx.clock.now / 1000,
            "mem_used": cx.memory.bytes(),
            "mem_limit": cx.config.memory_limit,
            "mem_alarm": cx.clients.alarm.is_raised(),
            "disk_free_alarm": false,
        })
    });
    Ok(merged(node.await?, json!({ "exchange_types": exchange_types(call).await? })))
}

pub(super) async fn list_nodes(call: Call) -> Result {
    call.list([describe_node(&call).await?])
}

pub(super) async fn show_node(call: Call) -> Result {
    let node = describe_node(&call).await?;
    call.item((call.segment("name") == NODE).then_some(node))
}
