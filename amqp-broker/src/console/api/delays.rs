//! The delayed messages of a virtual host, in the order in which they are due.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::messages::describe_for_the_page;
use crate::console::call::Call;
use crate::console::error::Result;
use crate::engine::{Delay, Right};
use crate::json::merged;

const LISTED: usize = 100;
/// The end of the year 9999. A client can write any number as a due time, and a browser cannot show every date.
const LATEST: Duration = Duration::from_secs(253_402_300_799);

#[derive(Deserialize)]
struct Search {
    #[serde(default)]
    search: String,
}

/// Those that have the text in their destination, key or id, from the queues and exchanges that the user may read.
pub(super) async fn list(call: Call) -> Result {
    let search = call.query::<Search>()?.search.to_lowercase();
    let user = call.visitor.login.user;
    let host = call.host().await?;
    let found = host.read(move |engine, vhost| {
        let user = engine.accounts.get(user);
        let may_read = |name: &str| user.is_some_and(|user| user.has_right(vhost, Right::Read, name.as_bytes()));
        let is_wanted = |text: &str| search.is_empty() || text.to_lowercase().contains(&search);
        (engine.soonest_delays(vhost, LISTED, may_read, is_wanted), engine.wall_time())
    });
    let (soonest, now) = found.await;
    let messages: Vec<_> = (soonest.first.values())
        .map(|(queued, delay)| merged(describe_for_the_page(queued), describe(delay, now)))
        .collect();
    call.item(Some(json!({ "messages": messages, "total": soonest.total, "hidden": soonest.hidden })))
}

/// The field that a waiting message has beyond any other.
pub(super) fn describe(delay: &Delay<'_>, now: Duration) -> Value {
    let due_ms = delay.due.min(LATEST).as_millis() as i64;
    json!({ "delay": {
        "exchange": delay.exchange,
        "routing_key": delay.routing_key,
        "due_ms": due_ms,
        "due_in_ms": due_ms - now.as_millis() as i64,
    } })
}
