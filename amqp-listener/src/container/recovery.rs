//! Getting a failed message to a safe place before its delivery is acked.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use amqp_core::time::Backoff;
use amqp_template::{Event, FailedMessage};
use amqp_transport::Settlement;
use futures::FutureExt;
use tracing::Instrument;

use super::{Container, Phase, Receipt};
use crate::{HandlerError, Recovered, delivery::Job};

struct Failed {
    message: FailedMessage,
    receipt: Arc<Receipt>,
    /// Set if it is to come back through the broker.
    retry_after: Option<Duration>,
}

impl Failed {
    fn new(job: Job, error: &HandlerError, retry_after: Option<Duration>) -> Self {
        let Job { message, original, info, receipt, .. } = job;
        let mut message = FailedMessage::new(original.map_or(message, |original| *original), info, error.to_string());
        message.detail = error.chain();
        Self { message, receipt, retry_after }
    }
}

impl Container {
    pub(super) async fn recover(self: &Arc<Self>, job: Job, error: &HandlerError) {
        self.secure(job, error, None).await;
    }

    pub(super) async fn retry_later(self: &Arc<Self>, job: Job, error: HandlerError, delay: Duration) {
        self.secure(job, &error, Some(delay)).await;
    }

    /// The first try holds the handler's slot, which keeps the order. Later ones hold only a prefetch slot.
    async fn secure(self: &Arc<Self>, job: Job, error: &HandlerError, retry_after: Option<Duration>) {
        // The original of a part is its whole batch, which stays unacked until the first copy is safe.
        if job.original.is_some() && !job.receipt.claim_copy() {
            return job.receipt.settle(Settlement::Ack);
        }
        let failed = Failed::new(job, error, retry_after);
        let tried = tokio::select! {
            biased;
            tried = self.try_secure(&failed) => tried,
            () = failed.receipt.died() => Ok(()),
        };
        if let Err(reason) = tried {
            tokio::spawn(self.clone().hold(failed, reason).in_current_span());
        }
    }

    async fn hold(self: Arc<Self>, failed: Failed, reason: String) {
        let _unhealthy = self.note_stuck(format!("cannot park a failed message: {reason}"));
        let keep_trying = async {
            let mut backoff = Backoff::default();
            loop {
                let halted = self.phase_when(|phase| phase != Phase::Running);
                let is_halted = tokio::time::timeout(backoff.next_pause(), halted).await.is_ok();
                if is_halted || self.try_secure(&failed).await.is_ok() {
                    return;
                }
            }
        };
        tokio::select! {
            () = keep_trying => {}
            () = failed.receipt.died() => {}
        }
    }

    async fn try_secure(&self, Failed { message: failed, receipt, retry_after }: &Failed) -> Result<(), String> {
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
        receipt.settle(match recovered.map_err(|error| error.to_string())? {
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
