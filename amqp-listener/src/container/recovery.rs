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
    /// Set if it is to come back through the broker.
    retry_after: Option<Duration>,
}

impl Failed {
    fn new(job: Job, error: &HandlerError, retry_after: Option<Duration>) -> Self {
        let weight = job.weight();
        let Job { message, original, info, receipt, .. } = job;
        let mut message = FailedMessage::new(original.map_or(message, |original| *original), info, error.to_string());
        message.detail = error.chain();
        Self { message, receipt, weight, retry_after }
    }
}

impl Container {
    pub(super) async fn recover(self: &Arc<Self>, job: Job, error: &HandlerError) {
        self.secure(job, error, None).await;
    }

    pub(super) async fn retry_later(self: &Arc<Self>, job: Job, error: HandlerError, delay: Duration) {
        self.secure(job, &error, Some(delay)).await;
    }

    async fn secure(self: &Arc<Self>, job: Job, error: &HandlerError, retry_after: Option<Duration>) {
        // The original of a part is its whole batch, which stays unacked until the first copy is safe.
        if job.original.is_some() && !job.receipt.claim_copy() {
            return job.receipt.settle(Settlement::Ack);
        }
        let failed = Arc::new(Failed::new(job, error, retry_after));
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

    async fn keep_trying(&self, failed: &Failed, mut first_try: impl Future<Output = Result<(), String>> + Unpin) {
        let _set_aside = self.set_aside(&failed.receipt, failed.weight);
        let tried = match timeout(SLOW_TRY, &mut first_try).await {
            Ok(tried) => tried,
            Err(_) => {
                let _slow = self.note_obstacle(format!("parking a failed message has taken over {SLOW_TRY:?}"));
                first_try.await
            }
        };
        let Err(reason) = tried else { return };
        let _obstacle = self.note_obstacle(format!("cannot park a failed message: {reason}"));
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

    async fn try_secure(&self, Failed { message: failed, receipt, retry_after, .. }: &Failed) -> Result<(), String> {
        let (listener, template, reason) = (&self.plan.id, &self.plan.template, &failed.reason);
        let reason = &reason[..reason.floor_char_boundary(1024)];
        if let Some(delay) = *retry_after {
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
