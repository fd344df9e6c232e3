//! Telling that a message comes back each time it is given up on, as from a queue with a TTL behind a dead-letter
//! exchange.

use amqp_core::{Message, Value};

use super::copy::{ORIGINAL_DEATH, ROUNDS};

/// After this many rounds a message leaves its loop.
pub(super) const MOST_ROUNDS: u64 = 5;

/// How often the message was given up on before: as our copies say, and as the broker counts rejections.
pub(super) fn rounds(message: &Message, queue: &str) -> u64 {
    let copied = message.header::<u64>(ROUNDS).ok().flatten().unwrap_or(0);
    copied.saturating_add(rejections(message, queue))
}

/// How often `queue` has dead-lettered the message after a reject, since it was last copied.
pub(super) fn rejections(message: &Message, queue: &str) -> u64 {
    let deaths = message.deaths();
    let rejected = deaths.iter().find(|death| death.queue == queue && death.reason == "rejected");
    rejected.map_or(0, |death| death.count)
}

/// Whether `queue` has dead-lettered the message, even if a retry has copied it since.
pub(super) fn has_died_in(message: &Message, queue: &str) -> bool {
    let names_queue = |death: &Value| death.as_table().and_then(|death| death.get("queue")?.as_str()) == Some(queue);
    ["x-death", ORIGINAL_DEATH].into_iter().any(|header| match message.properties.headers.get(header) {
        Some(Value::Array(deaths)) => deaths.iter().any(names_queue),
        _ => false,
    })
}

pub(super) fn set_rounds(copy: &mut Message, rounds: u64) {
    if rounds > 0 {
        copy.properties.headers.insert(ROUNDS, i64::try_from(rounds).unwrap_or(i64::MAX));
    }
}
