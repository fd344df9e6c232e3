//! The caller's end of a send.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use amqp_core::BrokerError;
use futures::FutureExt;
use tokio::sync::oneshot::{self, error::TryRecvError};

use crate::{SendError, error::Failure};

/// A send that is on its way. Await it for the outcome; the send goes on if it is dropped.
#[derive(Debug)]
#[must_use = "await it to learn whether the broker has the message"]
pub struct PendingSend {
    pub(crate) outcome: oneshot::Receiver<Result<(), SendError>>,
    pub(crate) exchange: Arc<str>,
    pub(crate) routing_key: Arc<str>,
}

impl PendingSend {
    pub(crate) fn try_outcome(&mut self) -> Option<Result<(), SendError>> {
        match self.outcome.try_recv() {
            Ok(outcome) => Some(outcome),
            Err(TryRecvError::Empty) => None,
            Err(TryRecvError::Closed) => Some(self.abandoned()),
        }
    }

    /// The runtime that ran the publisher has shut down.
    fn abandoned(&self) -> Result<(), SendError> {
        Err(Failure::Unknown(BrokerError::Closed).at(&self.exchange, &self.routing_key))
    }
}

impl Future for PendingSend {
    type Output = Result<(), SendError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.outcome.poll_unpin(cx).map(|outcome| outcome.unwrap_or_else(|_| self.abandoned()))
    }
}
