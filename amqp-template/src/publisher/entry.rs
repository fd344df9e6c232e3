//! One send inside the publisher.

use amqp_core::{BrokerError, Returned, internal::Publication};
use tokio::{sync::OwnedSemaphorePermit, time::Instant};

use crate::{SendError, draft::Route, error::Failure, report::Report};

pub(crate) struct Entry {
    pub(super) publication: Publication,
    /// Where the user sent it, if it is published elsewhere to be delayed.
    pub(crate) destination: Option<Box<Route>>,
    pub(super) deadline: Instant,
    /// The correlation id of a request whose reply comes back on the channel that carries it.
    pub(super) request: Option<String>,
    /// The return that came before its confirm.
    pub(super) returned: Option<Box<Returned>>,
    /// How often it was sent again under the retry policy.
    pub(super) retries: usize,
    /// Whether an earlier try may have arrived.
    pub(super) in_doubt: bool,
    /// `None` once it has its outcome.
    report: Option<Report>,
    /// Its room in the window.
    pub(super) permit: Option<OwnedSemaphorePermit>,
}

impl Entry {
    pub(crate) fn new(
        publication: Publication,
        report: Report,
        deadline: Instant,
        request: Option<String>,
    ) -> Box<Self> {
        Box::new(Self {
            publication,
            destination: None,
            deadline,
            request,
            returned: None,
            retries: 0,
            in_doubt: false,
            report: Some(report),
            permit: None,
        })
    }

    pub(super) fn timed_out(&self) -> BrokerError {
        BrokerError::TimedOut(self.deadline - self.report.as_ref().map_or(self.deadline, |report| report.started))
    }

    pub(super) fn acked(mut self: Box<Self>, now: Instant) {
        let outcome = self.returned.take().map_or(Ok(()), |returned| Err(SendError::Unroutable(returned)));
        self.finish(outcome, now);
    }

    pub(super) fn fail(mut self: Box<Self>, failure: Failure) {
        let failure = match (self.returned.take(), failure) {
            (Some(returned), _) => Failure::Unroutable(returned),
            (None, Failure::Stopped(cause)) if self.in_doubt => Failure::Unknown(cause),
            (None, failure) => failure,
        };
        self.finish(Err(self.error(failure)), Instant::now());
    }

    fn finish(&mut self, outcome: Result<(), SendError>, now: Instant) {
        if let Some(report) = self.report.take() {
            report.finish(outcome, now);
        }
    }

    fn error(&self, failure: Failure) -> SendError {
        match &self.destination {
            Some(route) => failure.at(&route.exchange, &route.routing_key),
            None => failure.at(self.publication.exchange(), self.publication.routing_key()),
        }
    }
}

impl Drop for Entry {
    /// The runtime that ran the publisher has shut down, or the caller gave up before the window had room.
    fn drop(&mut self) {
        if let Some(report) = self.report.take() {
            let _ = report.caller.send(Err(self.error(Failure::Unknown(BrokerError::Closed)).into()));
        }
    }
}
