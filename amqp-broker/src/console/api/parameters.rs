//! Runtime parameters: the policies and limits of a virtual host under other paths.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{declared, deleted};
use crate::console::call::{Body, Call};
use crate::console::error::{ApiError, Result};
use crate::console::host::Host;
use crate::json::{self, Component, LIMITS_NAME, merged};

#[derive(Deserialize)]
pub(super) struct Parameter {
    pub(super) value: Value,
}

/// Those of the path's component. One that this broker lacks, such as `shovel`, has none.
async fn describe_all(call: &Call, host: Host<'_>) -> Vec<Value> {
    let components = match call.optional_segment("component") {
        Some(name) => Component::named(name).into_iter().collect(),
        None => Component::LISTED.to_vec(),
    };
    let mut entries = Vec::new();
    for component in components {
        entries.extend(host.read(move |engine, vhost| json::parameters(engine, vhost, component)).await);
    }
    entries.into_iter().map(|entry| merged(entry, json!({ "vhost": host.name }))).collect()
}

pub(super) async fn list(call: Call) -> Result {
    call.list(call.gather(|host| describe_all(&call, host)).await?)
}

pub(super) async fn show(call: Call) -> Result {
    let entries = describe_all(&call, call.host().await?).await;
    call.item(entries.into_iter().find(|entry| entry["name"] == call.segment("name")))
}

/// The path's component, if it can have a parameter of the path's name.
fn component(call: &Call) -> Result<Component> {
    let invalid = |why: String| ApiError::bad_request(format!("Validation failed\n\n{why}\n"));
    let name = call.segment("component");
    match Component::named(name) {
        None => Err(invalid(format!("component {name} not found"))),
        Some(Component::Limits) if call.segment("name") != LIMITS_NAME => {
            Err(invalid(format!("the parameter of {name} must be named {LIMITS_NAME}")))
        }
        Some(component) => Ok(component),
    }
}

pub(super) async fn put(call: Call, Body(Parameter { value }): Body<Parameter>) -> Result {
    let host = call.parent_host().await?;
    let component = component(&call)?;
    let name = call.segment("name").to_owned();
    let existed = host.change(move |engine, vhost| match component {
        Component::Policies(level) => engine.set_policy(vhost, level, json::read_policy(value)?.named(&name)?),
        Component::Limits => {
            let limits = &mut engine.topology.vhosts[vhost].limits;
            let existed = !limits.is_empty();
            *limits = json::read_limits(value)?;
            Ok(existed)
        }
    });
    declared(existed.await?)
}

pub(super) async fn delete(call: Call) -> Result {
    let host = call.host().await?;
    let component = component(&call).map_err(|_| ApiError::no_object())?;
    let name = call.segment("name").to_owned();
    let existed = host.change(move |engine, vhost| match component {
        Component::Policies(level) => Ok(engine.clear_policy(vhost, level, &name)),
        Component::Limits => {
            let limits = std::mem::take(&mut engine.topology.vhosts[vhost].limits);
            Ok(!limits.is_empty())
        }
    });
    deleted(existed.await?)
}
