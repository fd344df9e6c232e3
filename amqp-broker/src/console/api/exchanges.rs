//! Exchanges.

use serde_json::{Value, json};

use super::{Conditions, declared, done};
use crate::ExchangeInfo;
use crate::console::call::{Body, Call};
use crate::console::error::{ApiError, Result};
use crate::console::host::Host;
use crate::console::json::{self, Settings, merged};

fn describe(host: &Host<'_>, exchange: &ExchangeInfo) -> Value {
    let mut fields = json!({ "vhost": host.name, "message_stats": host.stats(exchange) });
    if exchange.spec.kind == "x-delayed-message" {
        fields["messages_delayed"] = exchange.delayed.into();
    }
    merged(json::exchange(&exchange.spec), fields)
}

pub(super) async fn describe_all(host: Host<'_>) -> Vec<Value> {
    host.exchanges().await.iter().map(|exchange| describe(&host, exchange)).collect()
}

pub(super) async fn list(call: Call) -> Result {
    call.list(call.gather(describe_all).await?)
}

pub(super) async fn show(call: Call) -> Result {
    call.item(call.gather(describe_all).await?.into_iter().find(|exchange| exchange["name"] == call.exchange("name")))
}

pub(super) async fn declare(call: Call, Body(settings): Body<Settings>) -> Result {
    let (host, name) = (call.parent_host().await?, call.exchange("name"));
    let existed = host.has_exchange(name).await;
    host.declare_exchange(settings.exchange(name)).await?;
    declared(existed)
}

pub(super) async fn delete(call: Call) -> Result {
    let (host, name) = (call.host().await?, call.exchange("name"));
    if !host.has_exchange(name).await {
        return Err(ApiError::no_object());
    }
    host.delete_exchange_if(name, call.query::<Conditions>()?.if_unused).await?;
    done()
}
