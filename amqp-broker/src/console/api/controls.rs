//! The broker's controls, for tests in other languages. A mistyped field is refused, so that no fault is silently left out.

use std::time::Duration;

use serde::Deserialize;

use super::done;
use crate::console::call::{Body, Call};
use crate::console::error::{ApiError, Result};
use crate::{Keep, Link};

/// The longest TTL that RabbitMQ takes.
const MAX_ADVANCE: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Advance {
    milliseconds: u64,
}

pub(super) async fn advance(call: Call, Body(Advance { milliseconds }): Body<Advance>) -> Result {
    let duration = Duration::from_millis(milliseconds);
    if duration > MAX_ADVANCE {
        return Err(ApiError::bad_request("the clock moves at most ten years at a time"));
    }
    call.app.broker.advance(duration).await;
    done()
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Restart {
    keep: Kept,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kept {
    #[default]
    Durable,
    Nothing,
}

pub(super) async fn restart(call: Call, Body(Restart { keep }): Body<Restart>) -> Result {
    let keep = match keep {
        Kept::Durable => Keep::Durable,
        Kept::Nothing => Keep::Nothing,
    };
    call.app.broker.restart(keep).await;
    done()
}

/// The body of a control that takes nothing.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NoFields {}

pub(super) async fn raise_alarm(call: Call, _: Body<NoFields>) -> Result {
    call.app.broker.set_alarm(true).await;
    done()
}

pub(super) async fn clear_alarm(call: Call, _: Body<NoFields>) -> Result {
    call.app.broker.set_alarm(false).await;
    done()
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SentLink {
    round_trip_ms: u64,
    bytes_per_second: u64,
}

pub(super) async fn set_link(call: Call, Body(sent): Body<SentLink>) -> Result {
    let link = Link::default().round_trip(Duration::from_millis(sent.round_trip_ms));
    call.app.broker.set_link(link.bytes_per_second(sent.bytes_per_second)).await;
    done()
}

pub(super) async fn clear_link(call: Call, _: Body<NoFields>) -> Result {
    call.app.broker.set_link(Link::default()).await;
    done()
}

/// The token is a `Value` because a type error in the parser would quote it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Token {
    user: String,
    token: serde_json::Value,
    lifetime_ms: u64,
}

pub(super) async fn add_token(call: Call, Body(sent): Body<Token>) -> Result {
    let token = sent.token.as_str().ok_or_else(|| ApiError::bad_request("token must be text"))?;
    call.app.broker.add_token(&sent.user, token, Duration::from_millis(sent.lifetime_ms)).await?;
    done()
}

pub(super) async fn drop_connections(call: Call, _: Body<NoFields>) -> Result {
    call.app.broker.drop_connections().await;
    done()
}
