//! The record of what happened to messages.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::console::call::Call;
use crate::console::error::{ApiError, Result};
use crate::json::merged;
use crate::{Event, Step};

const LISTED: usize = 100;

#[derive(Deserialize)]
struct Search {
    #[serde(default)]
    search: String,
}

/// Only a monitor sees the refusals of other users.
async fn events(call: &Call) -> Result<Vec<Event>> {
    let mut events = call.host().await?.read(|engine, vhost| engine.cx.journeys.events(vhost, |_| true)).await;
    events.retain(|event| match &event.step {
        Step::Denied { user, .. } => call.visitor.may_see_clients_of(user),
        _ => true,
    });
    Ok(events)
}

/// The latest messages that have the text in their id, or in a key, exchange, queue or refusal on their way.
pub(super) async fn list(call: Call) -> Result {
    let search = call.query::<Search>()?.search.to_lowercase();
    let mentions_it = |event: &Event| {
        let refusal = if let Step::Denied { reason, .. } = &event.step { Some(reason) } else { None };
        let texts =
            [refusal, event.message_id.as_ref(), event.queue.as_ref(), Some(&event.exchange), Some(&event.routing_key)];
        texts.into_iter().flatten().any(|text| text.to_lowercase().contains(&search))
    };
    let mut journeys = BTreeMap::<u64, Vec<Event>>::new();
    for event in events(&call).await? {
        journeys.entry(event.serial).or_default().push(event);
    }
    call.list(journeys.values().rev().filter(|events| events.iter().any(mentions_it)).take(LISTED).map(|events| {
        json!({ "first": events.first().map(describe), "last": events.last().map(describe), "steps": events.len() })
    }))
}

/// A message's steps, with those of others of its `message_id`: a retry or a parked copy is a new publish.
pub(super) async fn show(call: Call) -> Result {
    let serial: u64 = call.segment("serial").parse().map_err(|_| ApiError::no_object())?;
    let events = events(&call).await?;
    let id = events.iter().find(|event| event.serial == serial).and_then(|event| event.message_id.as_ref());
    let is_related = |event: &&Event| event.serial == serial || id.is_some() && event.message_id.as_ref() == id;
    call.list(events.iter().filter(is_related).map(describe))
}

fn describe(event: &Event) -> Value {
    let step = match &event.step {
        Step::Published => json!({ "step": "published" }),
        Step::Delayed(delay) => json!({ "step": "delayed", "delay_ms": delay.as_millis() as u64 }),
        Step::Routed => json!({ "step": "routed" }),
        Step::Unroutable => json!({ "step": "unroutable" }),
        Step::Refused => json!({ "step": "refused" }),
        Step::Delivered { consumer, redelivered: false } => json!({ "step": "delivered", "consumer": consumer }),
        Step::Delivered { consumer, redelivered: true } => json!({ "step": "redelivered", "consumer": consumer }),
        Step::Acked => json!({ "step": "acked" }),
        Step::Requeued => json!({ "step": "requeued" }),
        Step::Rejected => json!({ "step": "rejected" }),
        Step::Expired => json!({ "step": "expired" }),
        Step::DeadLettered(reason) => json!({ "step": "dead_lettered", "reason": reason.as_str() }),
        Step::Dropped(reason) => json!({ "step": "dropped", "reason": reason.as_str() }),
        Step::Cycled => json!({ "step": "cycled" }),
        Step::Purged => json!({ "step": "purged" }),
        Step::Trimmed => json!({ "step": "trimmed" }),
        Step::AckLost => json!({ "step": "ack_lost" }),
        Step::Denied { user, reason } => json!({ "step": "denied", "user": user, "reason": reason }),
    };
    let place = json!({
        "serial": event.serial,
        "at_ms": event.at.as_millis() as u64,
        "message_id": event.message_id,
        "exchange": event.exchange,
        "routing_key": event.routing_key,
        "queue": event.queue,
    });
    merged(step, place)
}
