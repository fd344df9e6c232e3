//! What the page needs beyond RabbitMQ's API: all of a virtual host in one answer, the clock and a fault.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::{bindings, clients, done, exchanges, queues, vhosts};
use crate::console::call::{Body, Call};
use crate::console::error::{ApiError, Result};
use crate::console::host::Host;
use crate::console::json::merged;

/// The longest TTL that RabbitMQ takes.
const MAX_ADVANCE: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

#[derive(Deserialize)]
struct Choice {
    vhost: Option<String>,
}

/// If the chosen virtual host is gone, this answers for the first.
pub(super) async fn state(call: Call) -> Result {
    let (hosts, Choice { vhost }) = (Host::all(&call.app).await, call.query()?);
    let chosen = hosts.iter().find(|host| Some(&host.name) == vhost.as_ref()).or(hosts.first());
    let host = chosen.ok_or_else(|| ApiError::bad_request("the broker has no virtual host"))?;
    let (overview, totals, exchanges, queues, bindings, connections, consumers) = tokio::join!(
        host.overview(),
        vhosts::describe(host),
        exchanges::describe_all(host.clone()),
        queues::describe_all(host.clone()),
        bindings::describe_all(host.clone()),
        clients::describe_connections(host.clone()),
        clients::describe_consumers(host.clone()),
    );
    let mut state = json!({
        "user": call.user,
        "vhost": host.name,
        "vhosts": hosts.iter().map(|host| host.name.as_str()).collect::<Vec<_>>(),
        "version": overview.version,
        "amqp_port": host.addr().port(),
        "alarm": overview.alarm,
        "clock_ms": overview.clock.as_millis() as u64,
        "advanced_ms": overview.advanced.as_millis() as u64,
    });
    let lists = [
        ("exchanges", exchanges),
        ("queues", queues),
        ("bindings", bindings),
        ("connections", connections),
        ("consumers", consumers),
    ];
    for (name, list) in lists {
        state[name] = list.into();
    }
    call.item(Some(merged(totals, state)))
}

#[derive(Deserialize)]
pub(super) struct Advance {
    milliseconds: u64,
}

pub(super) async fn advance(call: Call, Body(Advance { milliseconds }): Body<Advance>) -> Result {
    let duration = Duration::from_millis(milliseconds);
    if duration > MAX_ADVANCE {
        return Err(ApiError::bad_request("the clock moves at most ten years at a time"));
    }
    call.app.broker.advance(duration).await;
    done()
}

pub(super) async fn drop_connections(call: Call) -> Result {
    call.app.broker.drop_connections().await;
    done()
}
