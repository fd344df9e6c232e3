//! Where a message waits when its handler is busy. It uses no attempt, and is never given to the recoverer.
//!
//! A short wait keeps the handler's slot. That keeps the order, and spares the busy dependency the next messages. A long
//! one is a delayed copy, so that no delivery meets the consumer time-out.

use std::{
    slice,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use amqp_core::connection::QueueType;
use amqp_template::{FailedMessage, MAX_DELAY, SendError, SharedParts};
use amqp_transport::Settlement;
use tokio::time::Instant;
use tracing::Instrument;

use super::{Container, Receipt, retries::Slot, verdict::Conclusion};
use crate::{HandlerError, delivery::Job, listener::STREAM_OFFSET};

/// `Retry-After: 0` must not make a hot loop.
const SHORTEST_WAIT: Duration = Duration::from_millis(100);
/// No wait in the process is longer. It is well under the broker's consumer time-out, since others may wait behind it.
const LONGEST_HOLD: Duration = Duration::from_mins(5);
/// Nor does a delivery wait here past this age. The waits of one key's messages would add up to the consumer time-out.
const OLDEST_HELD: Duration = Duration::from_mins(10);

/// The waits of one delivery.
pub(crate) struct Busy {
    since: Instant,
    /// It has been held for long enough, so after this wait it goes back, to come again as a new delivery.
    goes_back: bool,
}

impl Container {
    pub(super) async fn postpone(self: &Arc<Self>, mut job: Job, error: HandlerError, wait: Duration) -> Conclusion {
        let (plan, now) = (&self.plan, self.plan.clock.now());
        let mut wait = wait.clamp(SHORTEST_WAIT, MAX_DELAY);
        let since = job.busy.as_ref().map_or(now, |busy| busy.since);
        let in_all = now - since + wait;
        let can_hold = in_all <= LONGEST_HOLD && now - job.arrived + wait <= OLDEST_HELD;
        let is_short = can_hold && in_all <= plan.max_busy_wait;

        if !is_short && !plan.acks_first && !self.is_from_stream(&job).await {
            if plan.key_of.is_some() {
                tracing::warn!(listener = plan.id, ?wait, "a message is busy for too long to keep its key's order");
            }
            self.postpone_in_broker(job, error, wait).await;
            return Conclusion::Neutral;
        }
        if !is_short && plan.acks_first && self.postpone_acked(&job, &error.to_string(), wait).await {
            return Conclusion::Neutral;
        }
        let goes_back = !can_hold && !plan.acks_first;
        if goes_back {
            wait = wait.min(LONGEST_HOLD);
        }
        tracing::info!(listener = plan.id, reason = %error, ?wait, "the handler is busy; the message waits in its slot");
        self.meters.postponed_in_process.increment(1);
        job.busy = Some(Box::new(Busy { since, goes_back }));
        job.forget_passing_defect();
        Conclusion::Again(Box::new(job), wait)
    }

    /// In ack mode none the broker has forgotten the message, so the job has to be kept until a copy is confirmed.
    /// Returns whether one is.
    async fn postpone_acked(&self, job: &Job, reason: &str, wait: Duration) -> bool {
        let is_copied_with_others = job.original.is_some() && job.receipt.is_part();
        if is_copied_with_others || self.is_from_stream(job).await {
            return false;
        }
        let message = job.original.as_deref().unwrap_or(&job.message);
        let mut postponed = FailedMessage::new(message.clone(), job.info.clone(), reason);
        postponed.info.attempt -= 1;
        let sent = postponed.retry_after(&self.plan.template, wait).await;
        match &sent {
            Ok(()) => self.note_postponed_in_broker(reason, wait),
            Err(error) => tracing::warn!(listener = self.plan.id, %error, "a busy message cannot wait in the broker"),
        }
        sent.is_ok()
    }

    /// A pause or a stop has cut the wait of these jobs short. Dropping them hands them back, unless they are acked.
    pub(super) async fn let_go(&self, jobs: Vec<Job>, wait: Duration) {
        for job in jobs.iter().filter(|_| self.plan.acks_first) {
            if !self.postpone_acked(job, "its handler was busy when the listener stopped", wait).await {
                tracing::warn!(listener = self.plan.id, "stopping; with ack mode none, a busy message is lost");
            }
        }
    }

    pub(super) fn note_postponed_in_broker(&self, reason: &str, wait: Duration) {
        tracing::info!(listener = self.plan.id, reason, ?wait, "the handler is busy; the message waits in the broker");
        self.meters.postponed_in_broker.increment(1);
    }

    /// Every reader of a stream would see a copy.
    async fn is_from_stream(&self, job: &Job) -> bool {
        // The header alone is no proof, since a sender may have passed it on.
        job.message.properties.headers.contains_key(STREAM_OFFSET)
            && !matches!(
                self.plan.template.connections().queue_type(&job.info.queue).await,
                Ok(QueueType::Classic | QueueType::Quorum)
            )
    }

    /// The broker has refused the delayed copy. The delivery waits here instead, with no slot, and then goes back.
    pub(super) fn postpone_aside(
        self: &Arc<Self>,
        receipt: Arc<Receipt>,
        bytes: usize,
        wait: Duration,
        why: &SendError,
    ) {
        if !self.warned_of_refused_wait.swap(true, Ordering::Relaxed) {
            tracing::warn!(
                listener = self.plan.id,
                error = %why,
                "a busy handler's message cannot wait in the broker, so it waits unacked, for {LONGEST_HOLD:?} at a time. \
                 Grant the rights for a retry through the broker"
            );
        }
        self.meters.postponed_in_process.increment(1);
        let container = self.clone();
        let held = async move {
            let _set_aside = container.set_aside(&receipt, bytes);
            tokio::select! {
                () = receipt.died() => {}
                _ = container.hold(slice::from_ref(&receipt), wait.min(LONGEST_HOLD), Slot::Released) => {}
            }
            receipt.settle(Settlement::HandBack);
        };
        tokio::spawn(held.in_current_span());
    }
}

/// Takes out the jobs that are not to run again here, now that their wait is over.
pub(super) fn hand_back_long_held(jobs: &mut Vec<Job>) {
    for job in jobs.extract_if(.., |job| job.busy.as_ref().is_some_and(|busy| busy.goes_back)) {
        job.receipt.settle(Settlement::HandBack);
    }
}
