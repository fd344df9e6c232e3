//! Virtual hosts.

use serde_json::{Value, json};

use super::{NODE, declared, done, queues};
use crate::console::call::Call;
use crate::console::error::{ApiError, Result};
use crate::console::host::Host;
use crate::console::json::merged;

pub(super) async fn describe(host: &Host<'_>) -> Value {
    let overview = host.overview().await;
    let fields = json!({
        "name": host.name,
        "description": "",
        "tags": [],
        "default_queue_type": "classic",
        "tracing": false,
        "cluster_state": { NODE: "running" },
        "message_stats": host.stats(&overview),
    });
    merged(fields, queues::depth(overview.ready, overview.unacked))
}

pub(super) async fn list(call: Call) -> Result {
    call.list(call.gather(|host| async move { vec![describe(&host).await] }).await?)
}

pub(super) async fn show(call: Call) -> Result {
    call.item(Some(describe(&call.host().await?).await))
}

pub(super) async fn create(call: Call) -> Result {
    let (name, existed) = (call.segment("vhost"), call.host().await.is_ok());
    if name.len() > usize::from(u8::MAX) {
        return Err(ApiError::bad_request("no client could open a virtual host whose name is over 255 bytes"));
    }
    call.app.broker.add_vhost(name).await;
    declared(existed)
}

pub(super) async fn delete(call: Call) -> Result {
    call.host().await?.delete_vhost().await?;
    done()
}
