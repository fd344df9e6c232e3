//! The limits of virtual hosts and of users.

use serde::Deserialize;
use serde_json::{Value, json};

use super::done;
use crate::console::call::{Body, Call};
use crate::console::error::Result;
use crate::{UserLimit, VhostLimit, json};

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
    set_of_vhost(call, Some(value)).await
}

pub(super) async fn delete_of_vhost(call: Call) -> Result {
    set_of_vhost(call, None).await
}

async fn set_of_vhost(call: Call, value: Option<i64>) -> Result {
    let name = call.segment("name").to_owned();
    let host = call.parent_host().await?;
    let job = host.change(move |engine, vhost| {
        json::vhost_limit(&name).map(|limit| engine.topology.vhosts[vhost].set_limit(limit, value))
    });
    job.await.and_then(|()| done())
}

pub(super) async fn list_of_users(call: Call) -> Result {
    let users = call.users().await?;
    let limited = users.iter().filter(|user| !user.limits.is_empty());
    let describe =
        |user: &crate::UserInfo| json!({ "user": user.name, "value": json::limits(&user.limits, UserLimit::as_str) });
    call.list(limited.map(describe).collect::<Vec<Value>>())
}

pub(super) async fn put_of_user(call: Call, Body(Limit { value }): Body<Limit>) -> Result {
    set_of_user(call, Some(value)).await
}

pub(super) async fn delete_of_user(call: Call) -> Result {
    set_of_user(call, None).await
}

async fn set_of_user(call: Call, value: Option<i64>) -> Result {
    let user = call.segment("user").to_owned();
    let name = call.segment("name").to_owned();
    let job = call.change(move |engine| {
        let user = engine.accounts.named_mut(&user)?;
        json::user_limit(&name).map(|limit| user.set_limit(limit, value))
    });
    job.await.and_then(|()| done())
}
