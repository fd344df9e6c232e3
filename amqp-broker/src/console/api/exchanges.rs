//! Exchanges.

use serde_json::{Value, json};

use super::{Conditions, declared, done};
use crate::ExchangeInfo;
use crate::console::call::{Body, Call};
use crate::console::error::{ApiError, Result};
use crate::console::host::Host;
use crate::json::{self, Settings, merged, without_nulls};

fn describe(host: &Host<'_>, exchange: &ExchangeInfo) -> Value {
    let fields = without_nulls(json!({
        "vhost": host.name,
        "message_stats": host.stats(exchange),
        "policy": exchange.policy,
        "messages_delayed": (exchange.spec.kind == "x-delayed-message").then_some(exchange.delayed),
    }));
    merged(json::exchange(&exchange.spec), fields)
}

/// With what the page shows beyond RabbitMQ's fields.
pub(super) async fn describe_for_the_page(host: Host<'_>) -> Vec<Value> {
    let more = |exchange: &ExchangeInfo| without_nulls(json!({ "alternate_exchange": exchange.alternate }));
    host.exchanges().await.iter().map(|exchange| merged(describe(&host, exchange), more(exchange))).collect()
}

async fn describe_all(host: Host<'_>) -> Vec<Value> {
    host.exchanges().await.iter().map(|exchange| describe(&host, exchange)).collect()
}

pub(super) async fn list(call: Call) -> Result {
    call.list(call.gather(describe_all).await?)
}

async fn find(call: &Call) -> Result<(Host<'_>, ExchangeInfo)> {
    let host = call.host().await?;
    let exchange = host.exchanges().await.into_iter().find(|exchange| exchange.spec.name == call.exchange("name"));
    Ok((host, exchange.ok_or_else(ApiError::no_object)?))
}

pub(super) async fn show(call: Call) -> Result {
    let (host, exchange) = find(&call).await?;
    call.item(Some(merged(describe(&host, &exchange), json!({ "incoming": [], "outgoing": [] }))))
}

pub(super) async fn declare(call: Call, Body(settings): Body<Settings>) -> Result {
    let exchange = settings.exchange(call.exchange("name"));
    let is_new = call.parent_host().await?.act(|scope| scope.declare_exchange(exchange)).await?;
    declared(!is_new)
}

pub(super) async fn delete(call: Call) -> Result {
    let (host, exchange) = find(&call).await?;
    let Conditions { if_unused, .. } = call.query()?;
    host.act(move |scope| scope.delete_exchange(&exchange.spec.name, if_unused)).await?;
    done()
}
