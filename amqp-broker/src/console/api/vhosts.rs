//! Virtual hosts.

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::{NODE, declared, done, queues};
use crate::console::call::{Body, Call};
use crate::console::error::{ApiError, Result};
use crate::console::host::Host;
use crate::json::{self, VhostSettings, merged};

pub(super) async fn describe(host: &Host<'_>) -> Value {
    let settings = host.read(|engine, vhost| engine.topology.vhosts[vhost].describe());
    let (overview, settings) = tokio::join!(host.overview(), settings);
    let fields = json!({
        "default_queue_type": settings.default_queue_type.as_str(),
        "tracing": false,
        "protected_from_deletion": settings.is_protected,
        "cluster_state": { NODE: "running" },
        "message_stats": host.stats(&overview),
    });
    merged(merged(json::vhost(&settings), fields), queues::depth(overview.ready, overview.unacked))
}

pub(super) async fn list(call: Call) -> Result {
    let mut described = Vec::new();
    for host in call.visible_hosts().await {
        described.push(describe(&host).await);
    }
    call.list(described)
}

pub(super) async fn show(call: Call) -> Result {
    call.item(Some(describe(&call.host().await?).await))
}

pub(super) async fn put(call: Call, Body(settings): Body<VhostSettings>) -> Result {
    let name = call.segment("vhost").to_owned();
    let creator = call.visitor.login;
    let existed = call.change(move |engine| {
        let existed = engine.vhost(&name).is_ok();
        settings.apply(&name, Some(creator), engine).map(|_| existed)
    });
    declared(existed.await?)
}

pub(super) async fn delete(call: Call) -> Result {
    let host = call.host().await?;
    if host.read(|engine, vhost| engine.topology.vhosts[vhost].is_protected).await {
        let reason = format!("Refusing to delete virtual host '{}' because it is protected from deletion", host.name);
        return Err(ApiError::new(StatusCode::PRECONDITION_FAILED, "precondition_failed", reason));
    }
    call.app.broker.delete_vhost(&host.name).await?;
    done()
}

pub(super) async fn protect(call: Call) -> Result {
    set_protection(call.parent_host().await?, true).await
}

pub(super) async fn unprotect(call: Call) -> Result {
    set_protection(call.host().await?, false).await
}

async fn set_protection(host: Host<'_>, is_protected: bool) -> Result {
    let job = host.change(move |engine, vhost| {
        engine.topology.vhosts[vhost].is_protected = is_protected;
        Ok(())
    });
    job.await?;
    done()
}
