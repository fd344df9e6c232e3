//! Users.

use serde::Deserialize;
use serde_json::Value;

use super::{declared, deleted, done};
use crate::console::call::{Body, Call};
use crate::console::error::{ApiError, Result};
use crate::json::{self, UserSettings};

pub(super) async fn list(call: Call) -> Result {
    call.list(call.read(|engine| engine.accounts.all().map(json::user).collect::<Vec<Value>>()).await?)
}

pub(super) async fn list_without_permissions(call: Call) -> Result {
    let users = call.read(|engine| {
        let vhosts = engine.topology.vhosts.ids();
        let locked_out = engine.accounts.all().filter(|user| !vhosts.iter().any(|&vhost| user.may_enter(vhost)));
        locked_out.map(json::user).collect::<Vec<Value>>()
    });
    call.list(users.await?)
}

pub(super) async fn show(call: Call) -> Result {
    let name = call.segment("user").to_owned();
    call.item(call.read(move |engine| engine.accounts.named(&name).map(json::user)).await?)
}

pub(super) async fn put(call: Call, Body(settings): Body<UserSettings>) -> Result {
    if settings.tags.is_none() {
        return Err(ApiError::bad_request("tags_not_present"));
    }
    check_not_protected(&call).await?;
    let name = call.segment("user").to_owned();
    let existed = call.change(move |engine| {
        let existed = engine.accounts.named(&name).is_some();
        settings.apply(&name, engine).map(|()| existed)
    });
    declared(existed.await?)
}

async fn check_not_protected(call: &Call) -> Result<()> {
    let name = call.segment("user").to_owned();
    if call.read(move |engine| engine.accounts.named(&name).is_some_and(|user| user.has_tag("protected"))).await? {
        return Err(ApiError::bad_request("Protected users cannot be modified via the HTTP API"));
    }
    Ok(())
}

pub(super) async fn delete(call: Call) -> Result {
    check_not_protected(&call).await?;
    let name = call.segment("user").to_owned();
    deleted(call.change(move |engine| Ok(engine.delete_user(&name).is_ok())).await?)
}

#[derive(Deserialize)]
pub(super) struct Many {
    users: Vec<String>,
}

/// As on RabbitMQ, a name that is no user's is passed over, and the tag `protected` does not count.
pub(super) async fn delete_many(call: Call, Body(Many { users }): Body<Many>) -> Result {
    let job = call.change(move |engine| {
        users.iter().for_each(|name| _ = engine.delete_user(name));
        Ok(())
    });
    job.await.and_then(|()| done())
}
