//! Health checks.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::NODE;
use crate::console::App;
use crate::console::call::Call;
use crate::console::error::{ApiError, Result};
use crate::handle::Effect;
use crate::json::merged;

fn passed(details: Value) -> Result {
    Ok(Json(merged(json!({ "status": "ok" }), details)).into_response())
}

fn failed(reason: &str, details: Value) -> Result {
    let failure = merged(json!({ "status": "failed", "reason": reason }), details);
    Ok((StatusCode::SERVICE_UNAVAILABLE, Json(failure)).into_response())
}

/// Whether the engine answers. That is all that can be down on one node whose virtual hosts have no process of their own.
pub(super) async fn is_running(State(app): State<Arc<App>>) -> Result {
    match app.broker.try_call(Effect::Read, |_| Ok(())).await {
        Ok(()) => passed(json!({})),
        Err(error) => failed(&error.to_string(), json!({})),
    }
}

pub(super) async fn check_vhost(call: Call) -> Result {
    let host = call.host().await?;
    host.check_may_connect().await?;
    passed(json!({}))
}

pub(super) async fn check_alarms(call: Call) -> Result {
    if call.read(|engine| engine.cx.clients.alarm.is_raised()).await? {
        let alarms = json!({ "alarms": [{ "node": NODE, "resource": "memory" }] });
        return failed("resource alarm(s) in effect in the cluster", alarms);
    }
    passed(json!({}))
}

pub(super) async fn check_port(call: Call) -> Result {
    let port: u16 = call.segment("port").parse().map_err(|_| ApiError::bad_request("Invalid port"))?;
    let ports = call.app.listeners().map(|(_, address)| address.port());
    if !ports.contains(&port) {
        return failed("No active listener", json!({ "missing": port, "ports": ports }));
    }
    passed(json!({ "port": port }))
}

pub(super) async fn check_protocol(call: Call) -> Result {
    let protocols = call.app.listeners().map(|(protocol, _)| protocol);
    let named = call.segment("protocol").to_lowercase();
    let wanted: Vec<_> = named.split(',').map(|name| if is_amqp(name) { "amqp" } else { name }).collect();
    let missing: Vec<_> = wanted.iter().filter(|name| !protocols.contains(name)).collect();
    if !missing.is_empty() {
        return failed("No active listener", json!({ "missing": missing, "protocols": protocols }));
    }
    passed(json!({ "protocols": protocols }))
}

fn is_amqp(name: &str) -> bool {
    matches!(name, "amqp091" | "amqp0.9.1" | "amqp0-9-1" | "amqp0_9_1")
}
