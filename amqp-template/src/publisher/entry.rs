//! One send inside the publisher.

use std::time::Duration;

use amqp_core::BrokerError;
use amqp_transport::Publication;
use tokio::{sync::OwnedSemaphorePermit, time::Instant};

use crate::{Returned, SendError, draft::Route, error::Failure, report::Report};

/// The most time that is kept back for a confirm.
const LONGEST_RESERVE: Duration = Duration::from_secs(3);

/// When a send should have reached the broker, so that a tenth of its time is left for the confirm.
pub(super) fn due_before(deadline: Instant, started: Instant) -> Instant {
    deadline - LONGEST_RESERVE.min(deadline.saturating_duration_since(started) / 10)
}

pub(crate) struct Entry {
    /// Its place among the publisher's sends.
    pub(super) number: u64,
    pub(super) publication: Publication,
    /// Its `user_id` property, which the broker checks.
    pub(crate) user_id: Option<Box<str>>,
    /// The level of the delay ladder that it is published to, if it is delayed.
    pub(crate) ladder_level: Option<u32>,
    /// Where the user sent it, if it is published to the ladder instead.
    pub(crate) destination: Option<Box<Route>>,
    pub(super) started: Instant,
    /// See [`due_before`].
    pub(super) due: Instant,
    pub(super) deadline: Instant,
    /// While it is unproven, it is to have a channel to itself, and no dry run.
    pub(super) goes_alone: bool,
    /// Where it ends on the [link](super::link), once it is written.
    pub(super) position: u64,
    /// The correlation id of a request whose reply comes back on the channel that carries it.
    pub(crate) request: Option<String>,
    /// The return that came before its confirm.
    pub(super) returned: Option<Box<Returned>>,
    /// How often it was sent again under the retry policy.
    pub(super) retries: usize,
    /// Whether an earlier try may be in a queue. A nacked one may, since other queues can have taken it.
    pub(super) may_have_arrived: bool,
    /// `None` once it has its outcome.
    report: Option<Report>,
    /// Its room in the window.
    pub(super) permit: Option<OwnedSemaphorePermit>,
}

impl Entry {
    pub(crate) fn new(publication: Publication, report: Report, deadline: Instant) -> Box<Self> {
        Box::new(Self {
            number: 0,
            ladder_level: None,
            publication,
            user_id: None,
            destination: None,
            started: report.started,
            due: due_before(deadline, report.started),
            deadline,
            goes_alone: false,
            position: 0,
            request: None,
            returned: None,
            retries: 0,
            may_have_arrived: false,
            report: Some(report),
            permit: None,
        })
    }

    pub(super) fn body_size(&self) -> usize {
        self.publication.body().len()
    }

    pub(super) fn timed_out(&self) -> BrokerError {
        BrokerError::TimedOut(self.deadline - self.started)
    }

    /// Tells its caller. `Ok` is the broker's ack, which a returned message gets too.
    pub(super) fn finish(mut self: Box<Self>, outcome: Result<(), Failure>, now: Instant) {
        let outcome = match (self.returned.take(), outcome) {
            (Some(returned), _) => Err(Failure::Unroutable(returned)),
            (None, Err(Failure::Stopped(cause))) if self.may_have_arrived => Err(Failure::Unknown(cause)),
            (None, outcome) => outcome,
        };
        if let Some(report) = self.report.take() {
            report.finish(outcome.map_err(|failure| self.error(failure)), now);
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
