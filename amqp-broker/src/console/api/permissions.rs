//! Permissions and topic permissions.

use serde_json::Value;

use super::{declared, deleted};
use crate::UserInfo;
use crate::console::call::{Body, Call};
use crate::console::error::{ApiError, Result};
use crate::console::host::Host;
use crate::json::{self, SentPermissions, SentTopicPermissions};

/// The entries of the path's user and virtual host. Where the path names none, all of them count.
async fn entries(call: &Call, describe: fn(&UserInfo) -> Vec<Value>) -> Result<Vec<Value>> {
    let mut entries: Vec<_> = call.users().await?.iter().flat_map(describe).collect();
    if !call.segment("vhost").is_empty() {
        let host = call.host().await?;
        entries.retain(|entry| entry["vhost"] == host.name);
    }
    Ok(entries)
}

async fn existing_user(call: &Call) -> Result<String> {
    call.users().await?;
    Ok(call.segment("user").to_owned())
}

/// The virtual host and the user that a PUT is for.
async fn owners(call: &Call) -> Result<(Host<'_>, String)> {
    match (call.host().await, call.users().await) {
        (Ok(host), Ok(_)) => Ok((host, call.segment("user").to_owned())),
        _ => Err(ApiError::bad_request("vhost_or_user_not_found")),
    }
}

pub(super) async fn list(call: Call) -> Result {
    call.list(entries(&call, json::permissions).await?)
}

pub(super) async fn show(call: Call) -> Result {
    call.item(entries(&call, json::permissions).await?.pop())
}

pub(super) async fn put(call: Call, Body(SentPermissions(permissions)): Body<SentPermissions>) -> Result {
    let (host, user) = owners(&call).await?;
    declared(host.change(move |engine, vhost| engine.set_permissions(vhost, &user, permissions)).await?)
}

pub(super) async fn delete(call: Call) -> Result {
    let user = existing_user(&call).await?;
    let host = call.host().await?;
    deleted(host.change(move |engine, vhost| Ok(engine.accounts.named_mut(&user)?.clear_permissions(vhost))).await?)
}

pub(super) async fn list_topics(call: Call) -> Result {
    call.list(entries(&call, json::topic_permissions).await?)
}

/// As on RabbitMQ, an exchange in the path does not narrow the list.
pub(super) async fn show_topics(call: Call) -> Result {
    let entries = entries(&call, json::topic_permissions).await?;
    if entries.is_empty() { Err(ApiError::no_object()) } else { call.list(entries) }
}

pub(super) async fn put_topic(call: Call, Body(SentTopicPermissions(topic)): Body<SentTopicPermissions>) -> Result {
    let (host, user) = owners(&call).await?;
    declared(host.change(move |engine, vhost| engine.set_topic_permissions(vhost, &user, topic)).await?)
}

pub(super) async fn delete_topics(call: Call) -> Result {
    let user = existing_user(&call).await?;
    let exchange = call.optional_segment("exchange").map(String::from);
    let host = call.host().await?;
    let existed = host.change(move |engine, vhost| engine.clear_topic_permissions(vhost, &user, exchange.as_deref()));
    deleted(existed.await?)
}
