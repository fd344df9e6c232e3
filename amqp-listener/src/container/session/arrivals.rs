//! Taking deliveries in: each is recorded at once, and unpacked when the backlog has room.

use std::sync::Arc;

use amqp_core::{Value, wire::Incoming};
use amqp_template::{History, read_delivery};
use amqp_transport::{Consumer, Delivery};

use super::Session;
use crate::{
    container::{Receipt, Suspect, intake, returns::Arrival, subscription::Subscription, window::BYTE_BUDGET},
    delivery::Job,
    listener::STREAM_OFFSET,
};

/// Handlers get what has been unpacked at least this often.
const JOBS_AT_ONCE: usize = 128;

/// A delivery that is not yet turned into jobs. Dropping it hands it back.
pub(in crate::container) struct Packed {
    pub(in crate::container) incoming: Incoming,
    pub(in crate::container) history: History,
    pub(in crate::container) arrival: Arrival,
    pub(in crate::container) suspect: Option<Arc<Suspect>>,
    pub(in crate::container) receipt: Arc<Receipt>,
}

impl Session {
    /// Takes in deliveries, whose tags must come in order, and renews those that are not to run as they are.
    pub(super) async fn admit(&mut self, deliveries: Vec<Delivery>, subscription: &mut Subscription) {
        for delivery in deliveries {
            self.receive(delivery, subscription);
        }
        self.count_in_flight();
        let to_renew = self.take_those_to_renew();
        if !to_renew.is_empty() {
            Box::pin(self.renew_arrivals(to_renew, subscription)).await;
        }
        self.unpack(subscription);
    }

    /// Takes in all that has arrived for the consumer.
    pub(super) async fn admit_arrived(&mut self, subscription: &mut Subscription) {
        let deliveries = arrived(&mut self.consumer);
        self.admit(deliveries, subscription).await;
    }

    fn take_those_to_renew(&mut self) -> Vec<(Packed, History)> {
        let mut to_renew = Vec::new();
        if self.packed.iter().any(|packed| matches!(packed.arrival, Arrival::Renew(_))) {
            for packed in std::mem::take(&mut self.packed) {
                match packed.arrival {
                    Arrival::Renew(copy) => to_renew.push((packed, copy)),
                    _ => self.packed.push_back(packed),
                }
            }
        }
        to_renew
    }

    /// Records all that has arrived, and leaves it packed.
    pub(super) fn receive_arrived(&mut self, subscription: &mut Subscription) {
        while let Some(delivery) = self.consumer.try_next() {
            self.receive(delivery, subscription);
        }
        self.count_in_flight();
    }

    /// Takes in `first`, and some of what has arrived behind it.
    pub(super) async fn admit_from(&mut self, first: Delivery, subscription: &mut Subscription) {
        let behind = std::iter::from_fn(|| self.consumer.try_next()).take(JOBS_AT_ONCE - 1);
        let deliveries = std::iter::once(first).chain(behind).collect();
        self.admit(deliveries, subscription).await;
    }

    pub(super) fn receive(&mut self, delivery: Delivery, subscription: &mut Subscription) {
        let tag = delivery.tag;
        let bytes = delivery.properties.len() + delivery.body.len();
        let incoming = read_delivery(delivery, self.queue.clone());
        self.probe.last_tag = tag;
        if let Some(stream) = &mut self.stream {
            stream.received(tag, incoming.message.properties.headers.get(STREAM_OFFSET).and_then(Value::as_i64));
        }

        let history = if self.facts.needs_renewals() { History::of(&incoming) } else { History::default() };
        if history.returns > 0 || history.is_renewed {
            self.returns.note_counted(incoming.clone());
        }
        if history.returns == 0 {
            subscription.note_new_message();
        }
        subscription.window.note_delivery(bytes, history.returns > 0);
        let guard = &self.container.crash_guard;
        let got_redeliveries = std::mem::replace(&mut self.gets_redeliveries, incoming.info.redelivered);
        if self.gets_redeliveries && !got_redeliveries {
            guard.catch_up_before_they_run(&self.container);
        }
        let arrival = Arrival::judge(history, subscription.has_lost_channel, || guard.holds_a_suspect());
        let suspect = (arrival == Arrival::RunAlone).then(|| guard.new_suspect(history, false));
        self.packed.push_back(Packed { incoming, history, arrival, suspect, receipt: self.ledger.receive(tag) });
    }

    /// Moves packed deliveries to the backlog, as far as it has room. The prefetch bounds only their packed size.
    pub(super) fn unpack(&mut self, subscription: &mut Subscription) {
        if self.packed.is_empty() {
            return;
        }
        let plan = &self.container.plan;
        let now = plan.clock.now();
        let mut room = BYTE_BUDGET.saturating_sub(self.container.backlog.lock().bytes);
        let mut jobs = Vec::new();
        while room > 0
            && let Some(packed) = self.packed.pop_front()
        {
            let before = jobs.len();
            intake::admit(plan, packed, self.facts.highest_priority(), now, &mut jobs);
            subscription.window.note_jobs(jobs.len() - before);
            room = room.saturating_sub(jobs[before..].iter().map(Job::weight).sum());
        }
        jobs.retain(|job| !job.info.redelivered || self.container.is_still_to_run(job));
        if plan.batch.is_some()
            && let Some(last) = jobs.last_mut()
        {
            let window = &subscription.window;
            last.ends_batch = self.is_full(window.size) && window.is_held_narrow(self.container.bounds());
        }
        self.container.enqueue(jobs);
    }
}

/// All that has arrived for a consumer.
pub(super) fn arrived(consumer: &mut Consumer) -> Vec<Delivery> {
    std::iter::from_fn(|| consumer.try_next()).collect()
}
