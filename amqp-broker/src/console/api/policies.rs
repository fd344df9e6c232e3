//! Policies and operator policies, which have the same routes.

use std::sync::Arc;

use axum::routing::{MethodRouter, get};
use serde_json::{Value, json};

use super::{declared, deleted};
use crate::console::App;
use crate::console::call::{Body, Call};
use crate::console::error::Result;
use crate::console::host::Host;
use crate::engine::Level;
use crate::json::{self, PolicySettings, merged};

/// The route for a list.
pub(super) fn all(level: Level) -> MethodRouter<Arc<App>> {
    get(move |call: Call| async move { call.list(call.gather(|host| describe_all(host, level)).await?) })
}

/// The routes for one policy.
pub(super) fn one(level: Level) -> MethodRouter<Arc<App>> {
    get(move |call| show(call, level))
        .put(move |call, body| put(call, body, level))
        .delete(move |call| delete(call, level))
}

/// Lowest priority first, as RabbitMQ lists them.
pub(super) async fn describe_all(host: Host<'_>, level: Level) -> Vec<Value> {
    let mut policies = host.read(move |engine, vhost| engine.topology.vhosts[vhost].policies.list(level)).await;
    policies.sort_by(|left, right| left.priority.total_cmp(&right.priority));
    policies
        .iter()
        .map(|policy| merged(json::policy(policy), json!({ "vhost": host.name, "name": policy.name })))
        .collect()
}

async fn show(call: Call, level: Level) -> Result {
    let policies = describe_all(call.host().await?, level).await;
    call.item(policies.into_iter().find(|policy| policy["name"] == call.segment("name")))
}

async fn put(call: Call, Body(settings): Body<PolicySettings>, level: Level) -> Result {
    let name = call.segment("name").to_owned();
    let host = call.parent_host().await?;
    declared(host.change(move |engine, vhost| engine.set_policy(vhost, level, settings.named(&name)?)).await?)
}

async fn delete(call: Call, level: Level) -> Result {
    let name = call.segment("name").to_owned();
    deleted(call.host().await?.change(move |engine, vhost| Ok(engine.clear_policy(vhost, level, &name))).await?)
}
