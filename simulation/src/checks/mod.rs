//! The rules that are checked after a run, on the ledger and on what the broker has recorded.

mod delays;
mod fate;
mod order;
mod repeats;
mod sends;

use std::collections::{BTreeMap, BTreeSet};

use amqp_broker::{Event, QueuedMessage, Step};

use crate::{
    Check, Failure,
    ledger::Ledger,
    scenario::{Id, MessagePlan, Scenario, Theme},
    world::{LADDER, REPLIES, World},
};

/// The most that one listener may hold.
const MOST_HELD_BYTES: usize = 300 << 20;

/// What the broker knows at the end of a run.
pub(crate) struct BrokerRecord {
    pub(crate) events: Vec<Event>,
    /// The carriers that wait in a parking queue.
    parked: BTreeSet<Id>,
    replies: Vec<QueuedMessage>,
}

impl BrokerRecord {
    pub(crate) async fn read(world: &World) -> Self {
        let broker = &world.broker;
        let mut parked = BTreeSet::new();
        let of_listeners = world.scenario.queues.iter().map(|queue| queue.parking_queue());
        for queue in of_listeners.chain([format!("{LADDER}dlq")]) {
            let letters = broker.peek(&queue, usize::MAX).await.unwrap_or_default();
            parked.extend(letters.iter().filter_map(|letter| carrier(&letter.message.properties.message_id)));
        }
        let replies = broker.peek(REPLIES, usize::MAX).await.unwrap_or_default();
        Self { events: broker.events().await, parked, replies }
    }
}

fn carrier(message_id: &Option<String>) -> Option<Id> {
    Id::read(message_id.as_ref()?.as_bytes())
}

/// The carriers that `queue` holds after these events, ready or unacked.
pub(crate) fn held_by<'a>(queue: &str, events: impl IntoIterator<Item = &'a Event>) -> BTreeSet<Id> {
    let mut by_serial = BTreeMap::new();
    for event in events.into_iter().filter(|event| event.queue.as_deref() == Some(queue)) {
        match event.step {
            Step::Routed | Step::Delivered { .. } | Step::Requeued | Step::AckLost => {
                by_serial.insert(event.serial, carrier(&event.message_id))
            }
            _ => by_serial.remove(&event.serial),
        };
    }
    by_serial.into_values().flatten().collect()
}

/// All that the checks look at.
struct Evidence<'a> {
    scenario: &'a Scenario,
    ledger: &'a Ledger,
    broker: &'a BrokerRecord,
    /// The broker's events, by carrier.
    journeys: Vec<Vec<&'a Event>>,
}

impl Evidence<'_> {
    fn journey(&self, message: &MessagePlan) -> &[&Event] {
        &self.journeys[message.carrier.0]
    }

    /// Each time that the message, or a copy of it, entered its work queue.
    fn arrivals(&self, message: &MessagePlan) -> impl Iterator<Item = &Event> {
        let queue = self.scenario.queues[message.queue].name;
        let journey = self.journey(message).iter().copied();
        journey.filter(move |event| event.step == Step::Routed && event.queue.as_deref() == Some(queue))
    }

    /// Only this theme has one listener, and messages that are large enough to matter.
    fn too_much_memory(&self) -> Option<Failure> {
        if self.scenario.setting.theme != Theme::HugeMessages {
            return None;
        }
        let mut held = BTreeSet::new();
        let mut most_bytes = 0;
        for event in &self.broker.events {
            let Some(id) = carrier(&event.message_id) else { continue };
            match event.step {
                Step::Delivered { .. } => held.insert(id),
                _ => held.remove(&id),
            };
            most_bytes = most_bytes.max(held.iter().map(|&id| self.scenario.message(id).size).sum());
        }
        let detail = || format!("the listener held {} MiB at once", most_bytes >> 20);
        (most_bytes > MOST_HELD_BYTES).then(|| Check::Memory.because(detail()))
    }
}

pub(crate) fn check(scenario: &Scenario, ledger: &Ledger, broker: &BrokerRecord) -> Vec<Failure> {
    let mut journeys = vec![Vec::new(); scenario.messages.len()];
    for event in &broker.events {
        if let Some(id) = carrier(&event.message_id) {
            journeys[id.0].push(event);
        }
    }
    let evidence = Evidence { scenario, ledger, broker, journeys };

    let mut failures = Vec::new();
    for message in &scenario.messages {
        failures.extend(evidence.lost(message));
        failures.extend(evidence.wrongly_parked(message));
        failures.extend(evidence.false_outcome(message));
        failures.extend(evidence.needless_send_error(message));
        failures.extend(evidence.late_outcome(message));
        failures.extend(evidence.mistimed(message));
        failures.extend(evidence.needless_fallback(message));
        failures.extend(evidence.changed_id(message));
        failures.extend(evidence.looped(message));
    }
    failures.extend(evidence.handled_out_of_order());
    failures.extend(evidence.sent_out_of_order());
    failures.extend(evidence.split_transaction());
    failures.extend(evidence.shared_id());
    failures.extend(evidence.changed_reply_id());
    failures.extend(evidence.too_much_memory());
    failures
}
