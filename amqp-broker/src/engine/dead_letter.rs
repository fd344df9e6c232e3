//! What dead-lettering does to a message: the `x-death` record, its new address, and cycles.

use std::rc::Rc;

use super::clock::NEVER;
use super::message::{Head, Message, Traits};
use super::{QueueId, VhostId, vhost};
use crate::wire::properties::Field;
use crate::wire::{Writer, table};
use crate::{DeathReason, Table, Value};

const RECORD_HEADER: &str = "x-death";

/// One entry of `x-death`. The broker keeps these itself, and ignores a header that a client republishes.
#[derive(Clone)]
pub(crate) struct Death {
    queue: Rc<str>,
    reason: DeathReason,
    count: i64,
    /// The encoded entry but for its count, as it was at the first such death.
    details: Rc<[u8]>,
}

/// A message on its way from the queue in which it died.
pub(crate) struct DeadLetter {
    pub(crate) vhost: VhostId,
    pub(crate) source: QueueId,
    pub(crate) message: Rc<Message>,
    /// Its key before it died, if the queue has replaced that.
    pub(crate) own_key: Option<Box<[u8]>>,
    /// The queues that took it when it was offered before.
    pub(crate) taken_by: Vec<QueueId>,
}

/// Where a queue sends its dead letters.
pub(crate) struct DeadLetterRoute {
    pub(crate) exchange: String,
    pub(crate) routing_key: Option<String>,
}

impl DeadLetterRoute {
    /// The message as it leaves `queue` at the Unix time `time`.
    pub(crate) fn readdress(&self, message: &Message, queue: &str, reason: DeathReason, time: u64) -> Rc<Message> {
        let mut extras = message.traits.extras.clone().unwrap_or_default();
        let headers = record_death(&mut extras.deaths, message, queue, reason, time);
        let routing_key = match &self.routing_key {
            Some(key) => {
                extras.cc.clear();
                extras.bcc.clear();
                key.as_bytes()
            }
            None => message.head.routing_key(),
        };
        let properties = message.head.properties();
        let properties = properties.with(Field::Headers, Some(&headers)).with(Field::Expiration, None);
        let head = Head::encode(self.exchange.as_bytes(), routing_key, &properties);
        message.derive(head, Traits { ttl: NEVER, extras: Some(extras), ..message.traits })
    }

    /// Sends a kept dead letter this way, since a policy may have changed the route after its death.
    pub(crate) fn redirect(&self, letter: &mut DeadLetter) {
        let message = &letter.message;
        let own_key = letter.own_key.get_or_insert_with(|| message.head.routing_key().into());
        let routing_key = self.routing_key.as_ref().map_or(&**own_key, String::as_bytes);
        let head = Head::encode(self.exchange.as_bytes(), routing_key, &message.head.properties());
        letter.message = message.derive(head, Traits { extras: message.traits.extras.clone(), ..message.traits });
    }
}

fn text(bytes: &[u8]) -> Value {
    Value::Text(vhost::text(bytes).into_owned())
}

fn death_details(message: &Message, queue: &str, reason: DeathReason, time: u64) -> Table {
    let cc = message.traits.extras.iter().flat_map(|extras| &extras.cc).map(|key| text(key));
    let keys: Vec<_> = std::iter::once(text(message.head.routing_key())).chain(cc).collect();
    let details = Table::new()
        .with("reason", reason.as_str())
        .with("queue", queue)
        .with("time", Value::Timestamp(time))
        .with("exchange", text(message.head.exchange()))
        .with("routing-keys", keys);
    match message.traits.ttl {
        NEVER => details,
        ttl => details.with("original-expiration", (ttl / 1000).to_string()),
    }
}

/// Adds a death to the record, and gives the message's headers with those that show it.
fn record_death(deaths: &mut Vec<Death>, message: &Message, queue: &str, reason: DeathReason, time: u64) -> Vec<u8> {
    let mut headers = Table::new();
    for which in if deaths.is_empty() { &["first", "last"][..] } else { &["last"] } {
        headers = headers
            .with(format!("x-{which}-death-exchange"), text(message.head.exchange()))
            .with(format!("x-{which}-death-queue"), queue)
            .with(format!("x-{which}-death-reason"), reason.as_str());
    }
    let mut death = match deaths.iter().position(|death| *death.queue == *queue && death.reason == reason) {
        Some(earlier) => deaths.remove(earlier),
        None => {
            let details =
                table::encode(&death_details(message, queue, reason, time), &mut Vec::new()).as_slice().into();
            Death { queue: queue.into(), reason, count: 0, details }
        }
    };
    death.count += 1;
    deaths.insert(0, death);
    let mut headers = table::rewrite(message.head.properties().headers(), &[RECORD_HEADER], &headers);
    table::encode_tables(deaths, headers.short(RECORD_HEADER), |death, out| {
        table::encode_value(&death.count.into(), out.raw(&death.details).short("count"))
    });
    headers
}

/// Whether the message has died in `queue` before, with no rejection from then on.
pub(super) fn is_cycle(message: &Message, queue: &str) -> bool {
    let deaths = message.traits.extras.iter().flat_map(|extras| &extras.deaths);
    deaths.take_while(|death| death.reason != DeathReason::Rejected).any(|death| *death.queue == *queue)
}
