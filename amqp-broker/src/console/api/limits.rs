//! The limits of virtual hosts and of users.

use serde::Deserialize;
use serde_json::json;

use super::done;
use crate::console::call::{Body, Call};
use crate::console::error::{ApiError, Result};
use crate::console::host::Host;
use crate::{ControlError, UserLimit, VhostLimit, json};

#[derive(Deserialize)]
pub(super) struct Limit {
    value: i64,
}

pub(super) async fn list_of_vhosts(call: Call) -> Result {
    let hosts = if call.segment("vhost").is_empty() { call.visible_hosts().await } else { vec![call.host().await?] };
    let mut entries = Vec::new();
    for host in hosts {
        let limits = host.read(|engine, vhost| engine.topology.vhosts[vhost].limits.clone()).await;
        if !limits.is_empty() {
            entries.push(json!({ "vhost": host.name, "value": json::limits(&limits, VhostLimit::as_str) }));
        }
    }
    call.list(entries)
}

pub(super) async fn put_of_vhost(call: Call, Body(Limit { value }): Body<Limit>) -> Result {
    let host = call.parent_host().await?;
    let limit = json::vhost_limit(call.segment("name")).map_err(ControlError::refused)?;
    set_of_vhost(host, limit, Some(value)).await
}

/// As on RabbitMQ, a limit of an unknown name counts as not set.
pub(super) async fn delete_of_vhost(call: Call) -> Result {
    let host = call.parent_host().await?;
    let Ok(limit) = json::vhost_limit(call.segment("name")) else { return done() };
    set_of_vhost(host, limit, None).await
}

async fn set_of_vhost(host: Host<'_>, limit: VhostLimit, value: Option<i64>) -> Result {
    let job = host.change(move |engine, vhost| {
        engine.topology.vhosts[vhost].set_limit(limit, value);
        Ok(())
    });
    job.await?;
    done()
}

pub(super) async fn list_of_users(call: Call) -> Result {
    let mut entries = Vec::new();
    for user in call.users().await? {
        if !user.limits.is_empty() {
            entries.push(json!({ "user": user.name, "value": json::limits(&user.limits, UserLimit::as_str) }));
        }
    }
    call.list(entries)
}

pub(super) async fn put_of_user(call: Call, Body(Limit { value }): Body<Limit>) -> Result {
    call.users().await.map_err(|_| ApiError::bad_request("no_such_user"))?;
    let limit = json::user_limit(call.segment("name")).map_err(ControlError::refused)?;
    set_of_user(&call, limit, Some(value)).await
}

pub(super) async fn delete_of_user(call: Call) -> Result {
    let Ok(limit) = json::user_limit(call.segment("name")) else { return done() };
    set_of_user(&call, limit, None).await
}

async fn set_of_user(call: &Call, limit: UserLimit, value: Option<i64>) -> Result {
    let user = call.segment("user").to_owned();
    call.change(move |engine| engine.accounts.named_mut(&user).map(|user| user.set_limit(limit, value))).await?;
    done()
}
