//! Queues.

use serde_json::{Value, json};

use super::{Conditions, NODE, clients, declared, done};
use crate::console::call::{Body, Call};
use crate::console::error::{ApiError, Result};
use crate::console::host::Host;
use crate::json::{self, Settings, merged, without_nulls};
use crate::{QueueInfo, Setting, engine};

pub(super) fn depth(ready: usize, unacked: usize) -> Value {
    json!({ "messages": ready + unacked, "messages_ready": ready, "messages_unacknowledged": unacked })
}

fn describe(host: &Host<'_>, queue: &QueueInfo) -> Value {
    let delivery_limit = queue.setting("delivery-limit").and_then(crate::Value::as_i64);
    let fields = without_nulls(json!({
        "vhost": host.name,
        "node": NODE,
        "type": queue.kind.as_str(),
        "state": "running",
        "exclusive": queue.owner.is_some(),
        "consumers": queue.consumers,
        "policy": queue.policy,
        "operator_policy": queue.operator_policy,
        "effective_policy_definition": json::table(&queue.effective_policy),
        "delivery_limit": delivery_limit.map(|limit| if limit < 0 { json!("unlimited") } else { json!(limit) }),
        "message_bytes_ready": queue.ready_bytes,
        "message_stats": host.stats(queue),
    }));
    merged(merged(json::queue(&queue.spec), fields), depth(queue.ready, queue.unacked))
}

/// With what the page shows beyond RabbitMQ's fields.
pub(super) async fn describe_for_the_page(host: Host<'_>) -> Vec<Value> {
    let setting =
        |it: &Setting| json!({ "key": it.key, "value": json::value(&it.value), "source": it.source.as_str() });
    let more = |queue: &QueueInfo| json!({ "settings": queue.settings.iter().map(setting).collect::<Value>() });
    host.queues().await.iter().map(|queue| merged(describe(&host, queue), more(queue))).collect()
}

async fn describe_all(host: Host<'_>) -> Vec<Value> {
    host.queues().await.iter().map(|queue| describe(&host, queue)).collect()
}

/// The queue in the path, and its virtual host.
async fn find(call: &Call) -> Result<(Host<'_>, QueueInfo)> {
    let host = call.host().await?;
    let name = call.segment("name").to_owned();
    let queue = host.read(move |engine, vhost| engine.queue_info(vhost, &name)).await;
    Ok((host, queue.ok_or_else(ApiError::no_object)?))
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
    let queue = settings.queue(call.segment("name"));
    call.parent_host().await?.act(|scope| scope.declare_shared_queue(queue)).await?;
    declared(existed)
}

pub(super) async fn delete(call: Call) -> Result {
    let (host, queue) = find(&call).await?;
    let Conditions { if_unused, if_empty } = call.query()?;
    host.act(move |scope| scope.delete_queue(&queue.spec.name, engine::Conditions { if_unused, if_empty })).await?;
    done()
}

pub(super) async fn purge(call: Call) -> Result {
    let (host, queue) = find(&call).await?;
    host.act(move |scope| scope.purge_queue(&queue.spec.name)).await?;
    done()
}
