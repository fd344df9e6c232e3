//! A handler that outlasts the broker's consumer time-out can never ack, so its message would run without end. What
//! came of such a run is remembered, and stands for the next delivery of that message.

use std::{
    collections::VecDeque,
    hash::{DefaultHasher, Hash, Hasher},
};

use amqp_transport::Settlement;

use super::Container;
use crate::{HandlerError, delivery::Job};

/// What to tell the user when the broker has taken a delivery back for its age.
pub(super) const ADVICE: &str = "Raise the broker's consumer_timeout, or the queue's consumer-timeout policy, above \
                                 the longest run of the handler";
/// Another instance may get the message, so a record is not always asked for.
const MOST_REMEMBERED: usize = 1024;
/// A handler may have hung for a passing reason, so a run that fails gets one more.
const MOST_FAILURES: u8 = 2;

#[derive(Default)]
pub(super) struct Outlasted(VecDeque<Record>);

struct Record {
    fingerprint: u64,
    succeeded: bool,
    runs: u8,
}

impl Container {
    /// Call it when the work on a job has ended after its channel has.
    pub(super) fn note_late_end(&self, job: &Job, succeeded: bool) {
        let Some(was_oldest) = job.receipt.was_timed_out(self.plan.clock.now() - job.ready_since) else { return };
        // A younger one only shared the channel, and has its other attempts still to come.
        if !succeeded && !was_oldest {
            return;
        }
        let fingerprint = fingerprint(job);
        let Outlasted(records) = &mut *self.outlasted.lock();
        if let Some(record) = records.iter_mut().find(|it| it.fingerprint == fingerprint && !it.succeeded) {
            record.succeeded = succeeded;
            record.runs = record.runs.saturating_add(1);
            return;
        }
        if records.len() == MOST_REMEMBERED {
            records.pop_front();
        }
        records.push_back(Record { fingerprint, succeeded, runs: 1 });
    }

    /// Acks a job whose handler has succeeded, and whose reply is safe.
    pub(super) fn ack(&self, job: &Job) {
        if !job.receipt.is_live() {
            self.note_late_end(job, true);
        }
        job.receipt.settle(Settlement::Ack);
    }

    /// The result of an earlier run of this message, if it could not be acked.
    pub(super) fn earlier_result(&self, job: &Job) -> Option<Result<(), HandlerError>> {
        let Outlasted(records) = &mut *self.outlasted.lock();
        if records.is_empty() {
            return None;
        }
        let fingerprint = fingerprint(job);
        let is_final = |it: &Record| it.fingerprint == fingerprint && (it.succeeded || it.runs >= MOST_FAILURES);
        let position = records.iter().position(is_final)?;
        let succeeded = records[position].succeeded;
        // The ack that follows can be lost too, so a success is kept where an id rules out a twin.
        if !(succeeded && job.message.properties.message_id.is_some()) {
            records.remove(position);
        }
        if succeeded {
            return Some(Ok(()));
        }
        Some(Err(HandlerError::fatal(format!("it was not handled within the broker's consumer time-out. {ADVICE}"))))
    }
}

/// Twins with no id cannot be told apart. Each run stands for one of them, so together they still run often enough.
fn fingerprint(job: &Job) -> u64 {
    /// What the broker or a renewal may change between two deliveries.
    const PASSING: [&str; 7] =
        ["x-delivery-count", "x-acquired-count", "x-delay", "x-original-", "amqp-rabbit-", "CC", "BCC"];
    let mut hasher = DefaultHasher::new();
    let properties = &job.message.properties;
    (&job.info.queue, &job.info.exchange, &job.info.routing_key, &job.message.body).hash(&mut hasher);
    (&properties.message_id, &properties.correlation_id, &properties.reply_to).hash(&mut hasher);
    (&properties.kind, &properties.app_id, &properties.timestamp).hash(&mut hasher);
    for (name, value) in &properties.headers {
        if !PASSING.iter().any(|passing| name.starts_with(passing)) {
            (name, value.to_json().to_string()).hash(&mut hasher);
        }
    }
    hasher.finish()
}
