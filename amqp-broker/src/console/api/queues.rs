//! Queues.

use serde_json::{Value, json};

use super::{Conditions, NODE, clients, declared, done};
use crate::QueueInfo;
use crate::console::call::{Body, Call};
use crate::console::error::{ApiError, Result};
use crate::console::host::Host;
use crate::console::json::{self, Settings, merged};

pub(super) fn depth(ready: usize, unacked: usize) -> Value {
    json!({ "messages": ready + unacked, "messages_ready": ready, "messages_unacknowledged": unacked })
}

fn describe(host: &Host<'_>, queue: &QueueInfo) -> Value {
    let fields = json!({
        "vhost": host.name,
        "node": NODE,
        "state": "running",
        "exclusive": queue.owner.is_some(),
        "consumers": queue.consumers,
        "message_bytes_ready": queue.ready_bytes,
        "message_stats": host.stats(queue),
    });
    merged(merged(json::queue(&queue.spec), fields), depth(queue.ready, queue.unacked))
}

pub(super) async fn describe_all(host: Host<'_>) -> Vec<Value> {
    host.queues().await.iter().map(|queue| describe(&host, queue)).collect()
}

/// The queue in the path, and its virtual host.
async fn find(call: &Call) -> Result<(Host<'_>, QueueInfo)> {
    let host = call.host().await?;
    let queue = host.queue(call.segment("name")).await.ok_or_else(ApiError::no_object)?;
    Ok((host, queue))
}

pub(super) async fn list(call: Call) -> Result {
    call.list(call.gather(describe_all).await?)
}

pub(super) async fn show(call: Call) -> Result {
    let (host, queue) = find(&call).await?;
    let mut consumers = clients::describe_consumers(host.clone()).await;
    consumers.retain(|consumer| consumer["queue"]["name"] == queue.spec.name);
    call.item(Some(merged(describe(&host, &queue), json!({ "consumer_details": consumers }))))
}

pub(super) async fn declare(call: Call, Body(settings): Body<Settings>) -> Result {
    let existed = find(&call).await.is_ok();
    call.parent_host().await?.declare_queue(settings.queue(call.segment("name"))).await?;
    declared(existed)
}

pub(super) async fn delete(call: Call) -> Result {
    let ((host, queue), Conditions { if_unused, if_empty }) = (find(&call).await?, call.query()?);
    host.delete_queue_if(&queue.spec.name, if_unused, if_empty).await?;
    done()
}

pub(super) async fn purge(call: Call) -> Result {
    let (host, queue) = find(&call).await?;
    host.purge(&queue.spec.name).await?;
    done()
}
