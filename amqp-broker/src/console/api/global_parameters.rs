//! Global parameters, and the cluster name, which is one of them.

use serde::Deserialize;
use serde_json::{Value, json};

use super::parameters::Parameter;
use super::{declared, deleted, done};
use crate::console::call::{Body, Call};
use crate::console::error::Result;
use crate::json::{self, CLUSTER_NAME};

pub(super) async fn list(call: Call) -> Result {
    call.list(call.read(|engine| json::global_parameters(engine)).await?)
}

pub(super) async fn show(call: Call) -> Result {
    let entries = call.read(|engine| json::global_parameters(engine)).await?;
    call.item(entries.into_iter().find(|entry| entry["name"] == call.segment("name")))
}

pub(super) async fn put(call: Call, Body(Parameter { value }): Body<Parameter>) -> Result {
    declared(set(&call, call.segment("name"), Some(value)).await?)
}

pub(super) async fn delete(call: Call) -> Result {
    deleted(set(&call, call.segment("name"), None).await?)
}

/// True if it was set before.
async fn set(call: &Call, name: &str, value: Option<Value>) -> Result<bool> {
    let name = name.to_owned();
    call.change(move |engine| json::set_global_parameter(engine, &name, value)).await
}

pub(super) async fn show_cluster_name(call: Call) -> Result {
    let name = call.read(|engine| engine.cluster_name.clone()).await?;
    call.item(Some(json!({ "name": name })))
}

#[derive(Deserialize)]
pub(super) struct ClusterName {
    name: Value,
}

pub(super) async fn put_cluster_name(call: Call, Body(ClusterName { name }): Body<ClusterName>) -> Result {
    set(&call, CLUSTER_NAME, Some(name)).await?;
    done()
}
