//! Getting a failed message to a safe place before its delivery is acked.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use amqp_core::{BoxError, time::Backoff};
use amqp_template::{Event, FailedMessage, SendError};
use amqp_transport::Settlement;
use futures::FutureExt;
use tokio::time::timeout;
use tracing::Instrument;

use super::{Container, Phase, Receipt};
use crate::{HandlerError, Recovered, delivery::Job};

/// A copy keeps its handler's slot for this long, so that copies are made in order. Then it is set aside.
const TIME_IN_SLOT: Duration = Duration::from_millis(250);
/// A try that has not ended by then counts against health.
const SLOW_TRY: Duration = Duration::from_secs(10);

struct Failed {
    message: FailedMessage,
    receipt: Arc<Receipt>,
    weight: usize,
    purpose: Purpose,
}

/// What the copy is for.
#[derive(Clone, Copy)]
enum Purpose {
    Recover,
    /// It comes back through the broker after this long, for its next attempt.
    Retry(Duration),
    /// It comes back through the broker after this long, for the same attempt.
    Postpone(Duration),
}

impl Failed {
    fn new(job: Job, error: &HandlerError, purpose: Purpose) -> Self {
        let weight = job.weight();
        let Job { message, original, info, receipt, .. } = job;
        let mut message = FailedMessage::new(original.map_or(message, |original| *original), info, error.to_string());
        message.detail = error.chain();
        Self { message, receipt, weight, purpose }
    }
}

impl Container {
    pub(super) async fn recover(self: &Arc<Self>, job: Job, error: &HandlerError) {
        self.secure(job, error, Purpose::Recover).await;
    }

    pub(super) async fn retry_later(self: &Arc<Self>, job: Job, error: HandlerError, delay: Duration) {
        self.secure(job, &error, Purpose::Retry(delay)).await;
    }

    pub(super) async fn postpone_in_broker(self: &Arc<Self>, mut job: Job, error: HandlerError, delay: Duration) {
        // The copy records the attempts so far, and this run was none.
        job.info.attempt -= 1;
        self.secure(job, &error, Purpose::Postpone(delay)).await;
    }

    async fn secure(self: &Arc<Self>, job: Job, error: &HandlerError, purpose: Purpose) {
        // The original of a part is its whole batch, which stays unacked until the first copy is safe.
        if job.original.is_some() && !job.receipt.claim_copy() {
            return job.receipt.settle(Settlement::Ack);
        }
        let failed = Arc::new(Failed::new(job, error, purpose));
        let (container, shared) = (self.clone(), failed.clone());
        let mut first_try = async move { container.try_secure(&shared).await }.boxed();
        // If others are held up, so will this one be.
        let time_in_slot = if self.backlog.lock().set_aside > 0 { Duration::ZERO } else { TIME_IN_SLOT };
        match timeout(time_in_slot, &mut first_try).await {
            Ok(Ok(())) => return,
            Ok(failure) => first_try = std::future::ready(failure).boxed(),
            Err(_) => {}
        }
        let container = self.clone();
        let held = async move {
            tokio::select! {
                biased;
                () = failed.receipt.died() => {}
                () = container.keep_trying(&failed, first_try) => {}
            }
        };
        tokio::spawn(held.in_current_span());
    }

    async fn keep_trying(
        self: &Arc<Self>,
        failed: &Failed,
        mut first_try: impl Future<Output = Result<(), String>> + Unpin,
    ) {
        let _set_aside = self.set_aside(&failed.receipt, failed.weight);
        let (doing, to_do) = match failed.purpose {
            Purpose::Postpone(_) => ("postponing a busy handler's message", "postpone a busy handler's message"),
            _ => ("parking a failed message", "park a failed message"),
        };
        let tried = match timeout(SLOW_TRY, &mut first_try).await {
            Ok(tried) => tried,
            Err(_) => {
                let _slow = self.note_obstacle(format!("{doing} has taken over {SLOW_TRY:?}"));
                first_try.await
            }
        };
        let Err(reason) = tried else { return };
        let _obstacle = self.note_obstacle(format!("cannot {to_do}: {reason}"));
        let mut backoff = Backoff::default();
        loop {
            tokio::select! {
                biased;
                _ = self.phase_when(|phase| phase != Phase::Running) => return,
                () = self.obstacles.pause(&mut backoff) => {}
            }
            if self.try_secure(failed).await.is_ok() {
                return self.obstacles.note_cleared();
            }
        }
    }

    async fn try_secure(self: &Arc<Self>, failed: &Failed) -> Result<(), String> {
        let Failed { message: failed, receipt, weight, purpose } = failed;
        let (listener, template, reason) = (&self.plan.id, &self.plan.template, &failed.reason);
        let reason = &reason[..reason.floor_char_boundary(1024)];
        if let Purpose::Postpone(delay) = *purpose {
            match failed.retry_after(template, delay).await {
                Ok(()) => {
                    self.note_postponed_in_broker(reason, delay);
                    receipt.settle(Settlement::Ack);
                }
                Err(error) if error.is_transient() => return Err(error.to_string()),
                Err(error) => self.postpone_aside(receipt.clone(), *weight, delay, &error),
            }
            return Ok(());
        }
        if let Purpose::Retry(delay) = *purpose {
            match failed.retry_after(template, delay).await {
                Ok(()) => {
                    tracing::info!(listener, reason, ?delay, "the handler failed; trying again through the broker");
                    self.meters.retried_later.increment(1);
                    receipt.settle(Settlement::Ack);
                    return Ok(());
                }
                Err(error) if error.is_transient() => return Err(error.to_string()),
                Err(error) => {
                    tracing::warn!(listener, %error, "cannot retry through the broker; giving up on the message")
                }
            }
        }
        let recovered = AssertUnwindSafe(self.plan.recoverer.recover(failed, template)).catch_unwind().await;
        let recovered = recovered.map_err(|panic| format!("the recoverer {}", HandlerError::panicked(&*panic)))?;
        receipt.settle(match recovered.map_err(|error| with_advice(&error))? {
            Recovered::Ack => Settlement::Ack,
            Recovered::Reject => Settlement::Reject,
        });

        let (queue, message_id) = (failed.info.queue.to_string(), failed.message.properties.message_id.clone());
        tracing::warn!(
            listener,
            queue,
            message_id,
            attempts = failed.info.attempt,
            reason,
            "gave up on a message; it is dead-lettered"
        );
        self.meters.parked.increment(1);
        self.emit(Event::Parked { listener: listener.clone(), queue, message_id, reason: reason.to_owned() });
        Ok(())
    }
}

fn with_advice(error: &BoxError) -> String {
    match error.downcast_ref() {
        Some(SendError::Refused { code: 403, .. }) => format!(
            "{error}. Parking needs the right to write to amq.default, and to configure the parking queue unless it \
             exists. Grant those, or give the queue a dead-letter exchange and the listener the recoverer Reject"
        ),
        _ => error.to_string(),
    }
}
