//! The caller's end of a send.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use amqp_core::BrokerError;
use futures::FutureExt;
use tokio::sync::oneshot::{self, error::TryRecvError};

use crate::{SendError, error::Failure, report::Outcome};

/// A send that is on its way. Await it for the outcome; the send goes on if it is dropped.
#[derive(Debug)]
#[must_use = "await it to learn whether the broker has the message"]
pub struct PendingSend(pub(crate) oneshot::Receiver<Outcome>);

impl PendingSend {
    pub(crate) fn try_outcome(&mut self) -> Option<Result<(), SendError>> {
        match self.0.try_recv() {
            Err(TryRecvError::Empty) => None,
            received => Some(unbox(received.ok())),
        }
    }
}

/// There is no outcome only if a metrics recorder or a tracing subscriber panicked while it was reported.
fn unbox(outcome: Option<Outcome>) -> Result<(), SendError> {
    outcome.map_or_else(|| Err(Failure::Unknown(BrokerError::Closed).at("?", "?")), |it| it.map_err(|error| *error))
}

impl Future for PendingSend {
    type Output = Result<(), SendError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll_unpin(cx).map(|received| unbox(received.ok()))
    }
}
