//! Manual settlement.

use std::{
    fmt,
    future::{Ready, ready},
    sync::Arc,
};

use amqp_transport::Settlement;
use tokio::sync::oneshot;

use super::{FromDelivery, Needs};
use crate::{Delivery, HandlerError, container::Receipt};

/// The right to settle one delivery. A handler that takes it is in manual mode.
///
/// It may outlive the handler, in another task. Settling is final, and takes effect at the call: the returned future
/// only reports whether it could. Dropping the token unused counts as a failed attempt.
#[must_use = "dropping it unused counts as a failed attempt"]
pub struct Acknowledgment(Kind);

enum Kind {
    Live { receipt: Arc<Receipt>, used: oneshot::Sender<()> },
    Probe(oneshot::Sender<Settled>),
}

/// How an [`Acknowledgment`] was used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settled {
    /// By `ack()`.
    Acked,
    /// By `nack(true)`.
    Requeued,
    /// By `reject()` or `nack(false)`.
    Rejected,
}

/// Why an [`Acknowledgment`] had no effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AckError {
    /// The delivery's channel is gone, so the broker has requeued the message.
    #[error("the channel of this delivery is closed; the broker will deliver the message again")]
    Stale,
    /// The attempt has failed or the listener has stopped, and the listener has taken the message back.
    #[error("the attempt that this acknowledgment belongs to is over; the listener has taken the message back")]
    Revoked,
}

impl Acknowledgment {
    /// A token for calling a handler in a unit test, and a receiver of how it was used.
    ///
    /// ```
    /// # use {amqp_core::*, amqp_listener::*, amqp_template::*};
    /// async fn on_audit(line: String, ack: Acknowledgment) -> Result<(), AckError> {
    ///     if line.is_empty() { ack.reject().await } else { ack.ack().await }
    /// }
    /// # #[tokio::main] async fn main() {
    /// let (ack, settled) = Acknowledgment::probe();
    /// on_audit(String::new(), ack).await.unwrap();
    /// assert_eq!(settled.await, Ok(Settled::Rejected));
    /// # }
    /// ```
    pub fn probe() -> (Self, oneshot::Receiver<Settled>) {
        let (report, settled) = oneshot::channel();
        (Self(Kind::Probe(report)), settled)
    }

    /// The message is done with.
    pub fn ack(self) -> Ready<Result<(), AckError>> {
        ready(self.settle(Settled::Acked))
    }

    /// Puts the message back in its queue, or without `requeue` [rejects](Self::reject) it.
    pub fn nack(self, requeue: bool) -> Ready<Result<(), AckError>> {
        ready(self.settle(if requeue { Settled::Requeued } else { Settled::Rejected }))
    }

    /// Has the broker dead-letter the message, or drop it if its queue has no dead-letter exchange.
    pub fn reject(self) -> Ready<Result<(), AckError>> {
        self.nack(false)
    }

    fn settle(self, how: Settled) -> Result<(), AckError> {
        match self.0 {
            Kind::Probe(report) => drop(report.send(how)),
            Kind::Live { receipt, .. } if !receipt.is_live() => {
                if how == Settled::Acked {
                    receipt.note_late_ack();
                }
                return Err(AckError::Stale);
            }
            Kind::Live { receipt, used } => {
                used.send(()).map_err(|()| AckError::Revoked)?;
                receipt.settle(match how {
                    Settled::Acked => Settlement::Ack,
                    Settled::Requeued => Settlement::Requeue,
                    Settled::Rejected => Settlement::Reject,
                });
            }
        }
        Ok(())
    }
}

impl FromDelivery for Acknowledgment {
    fn from_delivery(delivery: Delivery<'_>) -> Result<Self, HandlerError> {
        let (used, fate) = oneshot::channel();
        *delivery.job.token.lock() = Some(fate);
        Ok(Self(Kind::Live { receipt: delivery.job.receipt.clone(), used }))
    }

    fn needs(needs: &mut Needs) {
        needs.acknowledgments += 1;
        needs.one_message::<Self>();
    }
}

impl fmt::Debug for Acknowledgment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Acknowledgment").finish_non_exhaustive()
    }
}
