//! Dead-lettering: the `x-death` record, cycles, and the at-least-once strategy of quorum queues.

use std::rc::Rc;

use super::clock::{Micros, NEVER, Timer};
use super::message::{Head, Message, Traits};
use super::{Engine, QueueId, VhostId};
use crate::wire::properties::Field;
use crate::wire::{Writer, table};
use crate::{DeathReason, Step, Table, Value};

/// How long a quorum queue waits before it offers undelivered dead letters again.
const RETRY_INTERVAL: Micros = 180_000_000;
/// With this many dead letters undelivered, a quorum queue forwards no others.
const UNDELIVERED_WINDOW: usize = 32;
const RECORD_HEADER: &str = "x-death";

/// One entry of `x-death`. The broker keeps these itself, and ignores a header that a client republishes.
#[derive(Clone)]
pub(super) struct Death {
    queue: Rc<str>,
    reason: DeathReason,
    count: i64,
    /// The encoded entry but for its count, as it was at the first such death.
    details: Rc<[u8]>,
}

pub(super) struct DeadLetter {
    vhost: VhostId,
    source: QueueId,
    message: Rc<Message>,
}

fn text(bytes: &[u8]) -> Value {
    Value::Text(String::from_utf8_lossy(bytes).into_owned())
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
fn is_cycle(message: &Message, queue: &str) -> bool {
    let deaths = message.traits.extras.iter().flat_map(|extras| &extras.deaths);
    deaths.take_while(|death| death.reason != DeathReason::Rejected).any(|death| *death.queue == *queue)
}

impl Engine {
    /// Sends a message that has left `source` on its way to the dead-letter exchange, or drops it.
    pub(super) fn dead_letter(&mut self, source: QueueId, message: &Message, reason: DeathReason) {
        let queue = &mut self.queues[source];
        let Some(exchange) = &queue.rules.dead_letter_exchange else {
            queue.counters.dropped += 1;
            return self.record_in(source, message, || Step::Dropped(reason));
        };
        queue.counters.dead_lettered += 1;

        let mut extras = message.traits.extras.clone().unwrap_or_default();
        let headers = record_death(&mut extras.deaths, message, &queue.spec.name, reason, self.clock.unix_seconds());
        let routing_key = match &queue.rules.dead_letter_key {
            Some(key) => {
                (extras.cc, extras.bcc) = Default::default();
                key.as_bytes()
            }
            None => message.head.routing_key(),
        };
        let properties = message.head.properties();
        let properties = properties.with(Field::Headers, Some(&headers)).with(Field::Expiration, None);
        let head = Head::encode(exchange.as_bytes(), routing_key, &properties);
        let message = message.derive(head, Traits { ttl: NEVER, extras: Some(extras), ..message.traits });

        let vhost = queue.vhost;
        self.record_in(source, &message, || Step::DeadLettered(reason));
        self.dead_letters.push_back(DeadLetter { vhost, source, message });
    }

    pub(super) fn route_dead_letter(&mut self, DeadLetter { vhost, source, message }: DeadLetter) {
        let keeps = self.queues.get(source).filter(|queue| queue.rules.at_least_once);
        let Some(undelivered) = keeps.map(|queue| queue.undelivered.len()) else {
            self.forward_dead_letter(vhost, &message);
            return;
        };
        if undelivered >= UNDELIVERED_WINDOW || !self.forward_dead_letter(vhost, &message) {
            let queue = &mut self.queues[source];
            queue.undelivered.push(message);
            let at = self.clock.horizon() + RETRY_INTERVAL;
            self.clock.timers.hasten(&mut queue.retry_timer, at, || Timer::DeadLetterRetry(source));
        }
    }

    /// False if no queue was there to take the message, or one refused it.
    fn forward_dead_letter(&mut self, vhost: VhostId, message: &Rc<Message>) -> bool {
        let Some(mut route) = self.route_by_name(vhost, message.head.exchange(), message) else { return false };
        let routed = route.delayed || !route.queues.is_empty();
        route.queues.retain(|&queue| {
            let cycle = is_cycle(message, &self.queues[queue].spec.name);
            if cycle {
                self.record_in(queue, message, || Step::Cycled);
            }
            !cycle
        });
        self.enqueue_all(route, message) && routed
    }

    pub(super) fn retry_dead_letters(&mut self, source: QueueId) {
        let queue = &mut self.queues[source];
        queue.retry_timer = None;
        let vhost = queue.vhost;
        self.dead_letters.extend(queue.undelivered.drain(..).map(|message| DeadLetter { vhost, source, message }));
        self.wake_queue(source);
    }
}
