//! Connections, channels and consumers.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde_json::{Value, json};

use super::{NODE, done};
use crate::console::call::Call;
use crate::console::error::{ApiError, Result};
use crate::console::host::Host;
use crate::console::visitor::not_authorised;
use crate::json;
use crate::{BrokerHandle, ConnectionInfo};

const CONNECTION_FORCED: u16 = 320;
const NOT_YOURS: &str = "User not authorised to access object";

fn name_of(broker: &BrokerHandle, connection: &ConnectionInfo) -> String {
    format!("{} -> {}", connection.peer, broker.addr())
}

/// The connections that the visitor may see, by id.
async fn by_id(host: &Host<'_>) -> BTreeMap<u64, ConnectionInfo> {
    let all = host.app.broker.connections().await.into_iter();
    let visible = all.filter(|connection| host.visitor.may_see_clients_of(&connection.user));
    visible.map(|connection| (connection.id, connection)).collect()
}

pub(super) async fn describe_connections(host: Host<'_>) -> Vec<Value> {
    let (overview, connections) = tokio::join!(host.overview(), by_id(&host));
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let describe = |connection: &ConnectionInfo| {
        let connected_at = now.saturating_sub(overview.clock.saturating_sub(connection.connected_at));
        let mut fields = json!({
            "name": name_of(&host.app.broker, connection),
            "vhost": connection.vhost,
            "user": connection.user,
            "node": NODE,
            "type": "network",
            "protocol": "AMQP 0-9-1",
            "ssl": false,
            "state": if connection.blocked { "blocked" } else { "running" },
            "host": host.app.broker.addr().ip(),
            "port": host.app.broker.addr().port(),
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
    connections.values().filter(|connection| connection.vhost == host.name).map(describe).collect()
}

async fn describe_channels(host: Host<'_>) -> Vec<Value> {
    let (channels, connections) = tokio::join!(host.read(|engine, vhost| engine.list_channels(vhost)), by_id(&host));
    let described = channels.iter().filter_map(|channel| {
        let connection = connections.get(&channel.connection)?;
        let (name, peer) = (name_of(&host.app.broker, connection), connection.peer);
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
    let (consumers, connections) = tokio::join!(host.read(|engine, vhost| engine.list_consumers(vhost)), by_id(&host));
    let described = consumers.iter().filter_map(|consumer| {
        let connection = connections.get(&consumer.connection)?;
        let name = name_of(&host.app.broker, connection);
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

async fn connections(call: &Call) -> Result<Vec<Value>> {
    call.gather_from(call.visible_hosts().await, describe_connections).await
}

async fn channels(call: &Call) -> Result<Vec<Value>> {
    call.gather_from(call.visible_hosts().await, describe_channels).await
}

pub(super) async fn list_connections(call: Call) -> Result {
    call.list(connections(&call).await?)
}

pub(super) async fn list_connections_of_user(call: Call) -> Result {
    check_may_see(&call, call.segment("user"))?;
    call.list(connections(&call).await?.into_iter().filter(|connection| connection["user"] == call.segment("user")))
}

pub(super) async fn list_channels(call: Call) -> Result {
    call.list(channels(&call).await?)
}

pub(super) async fn show_channel(call: Call) -> Result {
    call.item(channels(&call).await?.into_iter().find(|channel| channel["name"] == call.segment("name")))
}

pub(super) async fn list_consumers(call: Call) -> Result {
    call.list(call.gather(describe_consumers).await?)
}

pub(super) async fn show_connection(call: Call) -> Result {
    find_connection(&call).await?;
    call.item(connections(&call).await?.into_iter().find(|found| found["name"] == call.segment("name")))
}

async fn find_connection(call: &Call) -> Result<ConnectionInfo> {
    let broker = &call.app.broker;
    let found = broker.connections().await.into_iter().find(|found| name_of(broker, found) == call.segment("name"));
    let connection = found.ok_or_else(ApiError::no_object)?;
    check_may_see(call, &connection.user)?;
    Ok(connection)
}

pub(super) async fn list_channels_of_connection(call: Call) -> Result {
    find_connection(&call).await?;
    let channels = channels(&call).await?;
    call.list(channels.into_iter().filter(|channel| channel["connection_details"]["name"] == call.segment("name")))
}

pub(super) async fn close_connection(call: Call) -> Result {
    let connection = find_connection(&call).await?;
    close(&call, &connection.user, Some(connection.id)).await
}

pub(super) async fn close_connections_of_user(call: Call) -> Result {
    close(&call, call.segment("user"), None).await
}

/// Closes one connection of a user, or all of them. Only an administrator may close another user's.
async fn close(call: &Call, user: &str, id: Option<u64>) -> Result {
    if !call.visitor.is_administrator() && call.visitor.user.name != user {
        return Err(not_authorised(NOT_YOURS));
    }
    let reason = call.header("x-reason").unwrap_or("Closed via management plugin");
    for connection in call.app.broker.connections().await {
        if connection.user == user && id.is_none_or(|id| id == connection.id) {
            call.app.broker.close_connection(connection.id, CONNECTION_FORCED, reason).await;
        }
    }
    done()
}

fn check_may_see(call: &Call, user: &str) -> Result<()> {
    if call.visitor.may_see_clients_of(user) { Ok(()) } else { Err(not_authorised(NOT_YOURS)) }
}
