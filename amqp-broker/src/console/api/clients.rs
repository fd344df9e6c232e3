//! Connections, channels and consumers.

use std::collections::HashMap;
use std::time::SystemTime;

use serde_json::{Value, json};

use super::{NODE, done};
use crate::console::call::Call;
use crate::console::error::{ApiError, Result};
use crate::console::host::Host;
use crate::console::json;
use crate::{BrokerHandle, ConnectionInfo};

const CONNECTION_FORCED: u16 = 320;

fn name_of(broker: &BrokerHandle, connection: &ConnectionInfo) -> String {
    format!("{} -> {}", connection.peer, broker.addr())
}

async fn by_id(broker: &BrokerHandle) -> HashMap<u64, ConnectionInfo> {
    broker.connections().await.into_iter().map(|connection| (connection.id, connection)).collect()
}

pub(super) async fn describe_connections(host: Host<'_>) -> Vec<Value> {
    let (overview, connections) = tokio::join!(host.overview(), host.connections());
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let describe = |connection: &ConnectionInfo| {
        let connected_at = now.saturating_sub(overview.clock.saturating_sub(connection.connected_at));
        let mut fields = json!({
            "name": name_of(&host, connection),
            "vhost": connection.vhost,
            "user": connection.user,
            "node": NODE,
            "type": "network",
            "protocol": "AMQP 0-9-1",
            "ssl": false,
            "state": if connection.blocked { "blocked" } else { "running" },
            "host": host.addr().ip(),
            "port": host.addr().port(),
            "peer_host": connection.peer.ip(),
            "peer_port": connection.peer.port(),
            "channels": connection.channels,
            "channel_max": connection.channel_max,
            "frame_max": connection.frame_max,
            "timeout": connection.heartbeat.as_secs(),
            "connected_at": connected_at.as_millis() as u64,
            "client_properties": json::table(&connection.client_properties),
        });
        if let Some(name) = &connection.name {
            fields["user_provided_name"] = name.as_str().into();
        }
        fields
    };
    connections.iter().filter(|connection| connection.vhost == host.name).map(describe).collect()
}

async fn describe_channels(host: Host<'_>) -> Vec<Value> {
    let (channels, connections) = tokio::join!(host.channels(), by_id(&host));
    let described = channels.iter().filter_map(|channel| {
        let connection = connections.get(&channel.connection)?;
        let (name, peer) = (name_of(&host, connection), connection.peer);
        Some(json!({
            "name": format!("{name} ({})", channel.number),
            "number": channel.number,
            "vhost": host.name,
            "user": connection.user,
            "node": NODE,
            "state": "running",
            "confirm": channel.confirming,
            "transactional": channel.transactional,
            "prefetch_count": channel.prefetch,
            "consumer_count": channel.consumers,
            "messages_unacknowledged": channel.unacked,
            "messages_unconfirmed": channel.unconfirmed,
            "connection_details": { "name": name, "peer_host": peer.ip(), "peer_port": peer.port() },
        }))
    });
    described.collect()
}

pub(super) async fn describe_consumers(host: Host<'_>) -> Vec<Value> {
    let (consumers, connections) = tokio::join!(host.consumers(), by_id(&host));
    let described = consumers.iter().filter_map(|consumer| {
        let connection = connections.get(&consumer.connection)?;
        let name = name_of(&host, connection);
        Some(json!({
            "consumer_tag": consumer.tag,
            "queue": { "name": consumer.queue, "vhost": host.name },
            "ack_required": !consumer.no_ack,
            "exclusive": consumer.exclusive,
            "active": consumer.active,
            "activity_status": if consumer.active { "up" } else { "waiting" },
            "prefetch_count": consumer.prefetch,
            "messages_unacknowledged": consumer.unacked,
            "arguments": json::table(&consumer.arguments),
            "channel_details": {
                "name": format!("{name} ({})", consumer.channel),
                "number": consumer.channel,
                "connection_name": name,
                "user": connection.user,
                "node": NODE,
                "peer_host": connection.peer.ip(),
                "peer_port": connection.peer.port(),
            },
        }))
    });
    described.collect()
}

pub(super) async fn list_connections(call: Call) -> Result {
    call.list(call.gather(describe_connections).await?)
}

pub(super) async fn list_channels(call: Call) -> Result {
    call.list(call.gather(describe_channels).await?)
}

pub(super) async fn list_consumers(call: Call) -> Result {
    call.list(call.gather(describe_consumers).await?)
}

pub(super) async fn show_connection(call: Call) -> Result {
    call.item(call.gather(describe_connections).await?.into_iter().find(|found| found["name"] == call.segment("name")))
}

async fn find_connection(call: &Call) -> Result<ConnectionInfo> {
    let broker = &call.app.broker;
    let found = broker.connections().await.into_iter().find(|found| name_of(broker, found) == call.segment("name"));
    found.ok_or_else(ApiError::no_object)
}

pub(super) async fn list_channels_of_connection(call: Call) -> Result {
    find_connection(&call).await?;
    let channels = call.gather(describe_channels).await?;
    call.list(channels.into_iter().filter(|channel| channel["connection_details"]["name"] == call.segment("name")))
}

pub(super) async fn close_connection(call: Call) -> Result {
    let reason = call.header("x-reason").unwrap_or("Closed via management plugin");
    call.app.broker.close_connection(find_connection(&call).await?.id, CONNECTION_FORCED, reason).await;
    done()
}
