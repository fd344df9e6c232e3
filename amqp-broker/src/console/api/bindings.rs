//! Bindings. The API names one by its two ends and a `properties_key` made from its routing key and arguments.

use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::done;
use crate::console::call::{Body, Call};
use crate::console::error::{ApiError, Result};
use crate::console::host::Host;
use crate::json::{self, merged};
use crate::{Binding, Destination, Table};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
const ESCAPED_IN_PATH: &AsciiSet = &ESCAPED.remove(b'~');

fn properties_key(binding: &Binding) -> String {
    let key = utf8_percent_encode(&binding.routing_key, ESCAPED).to_string().replace("%20", "+");
    match (key.is_empty(), binding.arguments.is_empty()) {
        (true, true) => "~".to_owned(),
        (false, true) => key,
        (_, false) => {
            let digest = Sha256::digest(format!("{:?}", binding.arguments.clone().sorted()));
            format!("{key}~{}", BASE64_URL_SAFE_NO_PAD.encode(&digest[..6]))
        }
    }
}

fn describe(host: &Host<'_>, binding: &Binding) -> Value {
    merged(json::binding(binding), json!({ "vhost": host.name, "properties_key": properties_key(binding) }))
}

/// Every binding, those of the default exchange first.
async fn all(host: &Host<'_>) -> Vec<Binding> {
    let (queues, declared) = tokio::join!(host.queues(), host.bindings());
    queues.iter().map(|queue| Binding::queue("", &queue.spec.name, &queue.spec.name)).chain(declared).collect()
}

pub(super) async fn describe_all(host: Host<'_>) -> Vec<Value> {
    all(&host).await.iter().map(|binding| describe(&host, binding)).collect()
}

pub(super) async fn list(call: Call) -> Result {
    call.list(call.gather(describe_all).await?)
}

async fn list_where(call: &Call, wanted: impl Fn(&Binding) -> bool) -> Result {
    let host = call.host().await?;
    call.list(all(&host).await.iter().filter(|binding| wanted(binding)).map(|binding| describe(&host, binding)))
}

pub(super) async fn list_from_exchange(call: Call) -> Result {
    list_where(&call, |binding| binding.source == call.exchange("name")).await
}

pub(super) async fn list_to_exchange(call: Call) -> Result {
    let destination = Destination::Exchange(call.exchange("name").into());
    list_where(&call, |binding| binding.destination == destination).await
}

pub(super) async fn list_to_queue(call: Call) -> Result {
    let destination = Destination::Queue(call.segment("name").into());
    list_where(&call, |binding| binding.destination == destination).await
}

fn ends(call: &Call) -> Result<(String, Destination)> {
    let destination = match call.segment("kind") {
        "q" => Destination::Queue(call.segment("name").into()),
        "e" => Destination::Exchange(call.exchange("name").into()),
        _ => return Err(ApiError::no_object()),
    };
    Ok((call.exchange("source").into(), destination))
}

pub(super) async fn list_between(call: Call) -> Result {
    let (source, destination) = ends(&call)?;
    list_where(&call, |binding| binding.source == source && binding.destination == destination).await
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Match {
    routing_key: String,
    #[serde(deserialize_with = "json::read_table")]
    arguments: Table,
}

pub(super) async fn create(call: Call, Body(Match { routing_key, arguments }): Body<Match>) -> Result {
    let (source, destination) = ends(&call)?;
    let binding = Binding { source, destination, routing_key, arguments };
    let location = [call.segment("name"), &properties_key(&binding)]
        .map(|part| utf8_percent_encode(part, ESCAPED_IN_PATH).to_string());
    call.parent_host().await?.act(|scope| scope.bind(binding)).await?;
    Ok((StatusCode::CREATED, [(header::LOCATION, location.join("/"))]).into_response())
}

async fn find(call: &Call) -> Result<(Host<'_>, Binding)> {
    let (host, (source, destination)) = (call.host().await?, ends(call)?);
    let is_it =
        |b: &Binding| b.source == source && b.destination == destination && properties_key(b) == call.segment("key");
    let binding = all(&host).await.into_iter().find(is_it).ok_or_else(ApiError::no_object)?;
    Ok((host, binding))
}

pub(super) async fn show(call: Call) -> Result {
    let (host, binding) = find(&call).await?;
    call.item(Some(describe(&host, &binding)))
}

pub(super) async fn delete(call: Call) -> Result {
    let (host, binding) = find(&call).await?;
    host.act(|scope| scope.unbind(binding)).await?;
    done()
}
