//! Publishing, getting and peeking.

use axum::Json;
use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::console::call::{Body, Call};
use crate::console::error::{ApiError, Result};
use crate::console::host::Host;
use crate::console::visitor::not_authorised;
use crate::engine::{Outcome, Right};
use crate::json::{self, lenient, lenient_option, merged};
use crate::{ControlError, Message, Properties, QueuedMessage, Table};

/// The page asks every second, so it gets only the start of a large body.
const PEEK_BYTES: usize = 16 << 10;
const MAX_PEEK_COUNT: usize = 1000;

#[derive(Deserialize, Serialize)]
#[serde(remote = "Properties", default = "Properties::default")]
struct PropertyNames {
    content_type: Option<String>,
    content_encoding: Option<String>,
    #[serde(deserialize_with = "json::read_table", skip_serializing)]
    headers: Table,
    #[serde(deserialize_with = "lenient_option")]
    delivery_mode: Option<u8>,
    #[serde(deserialize_with = "lenient_option")]
    priority: Option<u8>,
    correlation_id: Option<String>,
    reply_to: Option<String>,
    expiration: Option<String>,
    message_id: Option<String>,
    #[serde(deserialize_with = "lenient_option")]
    timestamp: Option<u64>,
    #[serde(rename = "type")]
    kind: Option<String>,
    user_id: Option<String>,
    app_id: Option<String>,
    cluster_id: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Publish {
    routing_key: String,
    #[serde(with = "PropertyNames")]
    properties: Properties,
    payload: String,
    payload_encoding: PayloadEncoding,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum PayloadEncoding {
    String,
    Base64,
}

pub(super) async fn publish(call: Call, Body(request): Body<Publish>) -> Result {
    let Publish { routing_key, properties, payload, payload_encoding } = request;
    let body = match payload_encoding {
        PayloadEncoding::String => payload.into_bytes(),
        PayloadEncoding::Base64 => BASE64_STANDARD
            .decode(payload)
            .map_err(|error| ApiError::bad_request(format!("the payload is not base64: {error}")))?,
    };
    let message = Message { exchange: call.exchange("name").into(), routing_key, properties, body: body.into() };
    let host = call.parent_host().await?;
    host.check_may_connect().await?;
    let routed =
        host.act(|scope| scope.publish(message)).await.map_err(|error| refusal(error, "exchange_not_found"))?;
    Ok(Json(json!({ "routed": routed })).into_response())
}

/// RabbitMQ does these requests through an AMQP channel, and passes on its errors whole.
fn refusal(error: ControlError, when_missing: &str) -> ApiError {
    match error {
        ControlError::Refused { code: 404, .. } => ApiError::not_found(when_missing),
        ControlError::Refused { code, text } => ApiError::bad_request(format!("{code} {text}")),
        other => other.into(),
    }
}

#[derive(Deserialize)]
pub(super) struct Get {
    #[serde(deserialize_with = "lenient")]
    count: usize,
    ackmode: AckMode,
    encoding: Encoding,
    #[serde(default, deserialize_with = "lenient_option")]
    truncate: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum AckMode {
    AckRequeueTrue,
    AckRequeueFalse,
    RejectRequeueTrue,
    RejectRequeueFalse,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    Auto,
    Base64,
}

pub(super) async fn get(call: Call, Body(Get { count, ackmode, encoding, truncate }): Body<Get>) -> Result {
    let outcome = match ackmode {
        AckMode::AckRequeueFalse => Outcome::Ack,
        AckMode::RejectRequeueFalse => Outcome::Discard,
        AckMode::AckRequeueTrue | AckMode::RejectRequeueTrue => Outcome::Requeue { failed: false },
    };
    let queue = call.segment("name").to_owned();
    let host = call.parent_host().await?;
    // RabbitMQ looks for the queue before it connects.
    let name = queue.clone();
    if host.read(move |engine, vhost| engine.topology.vhosts[vhost].find_queue(&name).is_ok()).await {
        host.check_may_connect().await?;
    }
    let taken = host.act(move |scope| scope.get(&queue, count, outcome)).await;
    // A get is refused with 401, though a publish is refused with 400.
    let taken = taken.map_err(|error| match error {
        ControlError::Refused { code: 403, text } => not_authorised(&text),
        other => refusal(other, "queue_not_found"),
    })?;
    let described = taken.into_iter().map(|(queued, left)| {
        merged(describe(&queued, encoding, truncate.unwrap_or(usize::MAX)), json!({ "message_count": left }))
    });
    Ok(Json(described.collect::<Value>()).into_response())
}

#[derive(Deserialize)]
struct Peek {
    count: Option<usize>,
}

/// The engine records each refusal of its own. The page asks every second, which would crowd out the journeys.
async fn check_may_read(host: &Host<'_>, queue: &str) -> Result<()> {
    let user = host.visitor.login.user;
    let name = queue.to_owned();
    let may_read = host.read(move |engine, vhost| {
        engine.accounts.get(user).is_some_and(|user| user.has_right(vhost, Right::Read, name.as_bytes()))
    });
    if may_read.await {
        return Ok(());
    }
    let user = &host.visitor.user.name;
    Err(not_authorised(&format!("read access to queue '{queue}' in vhost '{}' refused for user '{user}'", host.name)))
}

pub(super) async fn peek(call: Call) -> Result {
    let count = call.query::<Peek>()?.count.unwrap_or(1).min(MAX_PEEK_COUNT);
    let queue = call.segment("name").to_owned();
    let host = call.host().await?;
    check_may_read(&host, &queue).await?;
    let look = host.read(move |engine, vhost| {
        let messages = engine.scope(vhost, None).peek(&queue, count);
        Some((messages, engine.delays_in(vhost, &queue, count), engine.wall_time()))
    });
    let (messages, delays, now) = look.await.ok_or_else(ApiError::no_object)?;
    let mut delays = delays.into_iter();
    call.list(messages.map_err(ControlError::refused)?.iter().map(|queued| match delays.next().flatten() {
        Some(delay) => merged(describe_for_the_page(queued), super::delays::describe(&delay, now)),
        None => describe_for_the_page(queued),
    }))
}

pub(super) fn describe_for_the_page(queued: &QueuedMessage) -> Value {
    let body = &queued.message.body;
    // Cutting text inside a character would make it look binary.
    let shown = str::from_utf8(body).map_or(PEEK_BYTES, |text| text.floor_char_boundary(PEEK_BYTES));
    let more = json!({ "serial": queued.serial, "is_truncated": body.len() > shown });
    merged(describe(queued, Encoding::Auto, shown), more)
}

fn describe(QueuedMessage { message, redelivered, .. }: &QueuedMessage, encoding: Encoding, limit: usize) -> Value {
    let shown = &message.body[..message.body.len().min(limit)];
    let (payload, payload_encoding) = match str::from_utf8(shown) {
        Ok(text) if encoding == Encoding::Auto => (text.to_owned(), "string"),
        _ => (BASE64_STANDARD.encode(shown), "base64"),
    };
    json!({
        "exchange": message.exchange,
        "routing_key": message.routing_key,
        "redelivered": redelivered,
        "properties": describe_properties(&message.properties),
        "payload_bytes": message.body.len(),
        "payload": payload,
        "payload_encoding": payload_encoding,
    })
}

/// Those that are set. RabbitMQ writes `[]` if none is, and clients that parse its answers expect that.
fn describe_properties(properties: &Properties) -> Value {
    let Ok(Value::Object(mut fields)) = PropertyNames::serialize(properties, serde_json::value::Serializer) else {
        return json!([]);
    };
    fields.retain(|_, value| !value.is_null());
    if !properties.headers.is_empty() {
        fields.insert("headers".into(), json::table(&properties.headers));
    }
    if fields.is_empty() { json!([]) } else { fields.into() }
}
