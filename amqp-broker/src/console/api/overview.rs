//! The broker as a whole: totals, the login and health.

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::NODE;
use crate::console::call::Call;
use crate::console::error::Result;
use crate::console::host::Host;

pub(super) async fn show(call: Call) -> Result {
    let app = &call.app;
    let (mut totals, mut version) = (json!({}), "");
    for host in Host::all(app).await {
        let (overview, exchanges, queues, channels, consumers) =
            tokio::join!(host.overview(), host.exchanges(), host.queues(), host.channels(), host.consumers());
        version = overview.version;
        let share = json!({
            "message_stats": host.stats(&overview),
            "queue_totals": super::queues::depth(overview.ready, overview.unacked),
            "object_totals": {
                "exchanges": exchanges.len(),
                "queues": queues.len(),
                "channels": channels.len(),
                "consumers": consumers.len(),
            },
        });
        add(&mut totals, &share);
    }
    totals["object_totals"]["connections"] = app.broker.connections().await.len().into();
    let listeners = [("amqp", app.broker.addr()), ("http", app.address)]
        .map(|(protocol, at)| json!({ "node": NODE, "protocol": protocol, "ip_address": at.ip(), "port": at.port() }));
    let identity = json!({
        "product_name": env!("CARGO_PKG_NAME"),
        "product_version": env!("CARGO_PKG_VERSION"),
        "rabbitmq_version": version,
        "management_version": version,
        "cluster_name": NODE,
        "node": NODE,
        "rates_mode": "basic",
        "default_queue_type": "classic",
        "listeners": listeners,
    });
    call.item(Some(crate::console::json::merged(totals, identity)))
}

/// Adds each number in `share` to the one in the same place in `total`.
fn add(total: &mut Value, share: &Value) {
    match share {
        Value::Object(fields) => fields.iter().for_each(|(name, field)| add(&mut total[name], field)),
        rate if rate.is_f64() => *total = json!(total.as_f64().unwrap_or(0.0) + rate.as_f64().unwrap_or(0.0)),
        count => *total = json!(total.as_u64().unwrap_or(0) + count.as_u64().unwrap_or(0)),
    }
}

pub(super) async fn whoami(call: Call) -> Json<Value> {
    Json(json!({ "name": call.user, "tags": ["administrator"], "is_internal_user": true }))
}

fn healthy() -> Result {
    Ok(Json(json!({ "status": "ok" })).into_response())
}

pub(super) async fn check_alarms(call: Call) -> Result {
    match Host::all(&call.app).await.first() {
        Some(host) if host.overview().await.alarm => {
            let failure = json!({ "status": "failed", "reason": "resource alarm(s) in effect in the cluster" });
            Ok((StatusCode::SERVICE_UNAVAILABLE, Json(failure)).into_response())
        }
        _ => healthy(),
    }
}

pub(super) async fn check_vhost(call: Call) -> Result {
    call.host().await.and_then(|_| healthy())
}
