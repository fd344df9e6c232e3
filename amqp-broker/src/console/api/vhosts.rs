//! Virtual hosts.

use serde_json::{Value, json};

use super::{NODE, declared, done, queues};
use crate::console::call::{Body, Call};
use crate::console::error::Result;
use crate::console::host::Host;
use crate::json::{self, VhostSettings, merged};

pub(super) async fn describe(host: &Host<'_>) -> Value {
    let settings = host.read(|engine, vhost| engine.topology.vhosts[vhost].describe());
    let (overview, settings) = tokio::join!(host.overview(), settings);
    let fields = json!({
        "tracing": false,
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
    call.app.broker.delete_vhost(&call.host().await?.name).await?;
    done()
}
