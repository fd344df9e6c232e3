//! One send inside the publisher.

use amqp_core::{BrokerError, Returned, internal::Publication};
use tokio::{sync::OwnedSemaphorePermit, time::Instant};

use crate::{error::Failure, report::Report};

pub(crate) struct Entry {
    pub(super) publication: Publication,
    pub(super) deadline: Instant,
    /// The correlation id of a request whose reply comes back on the channel that carries it.
    pub(super) request: Option<String>,
    /// The return that came before its confirm.
    pub(super) returned: Option<Box<Returned>>,
    /// How often it was sent again under the retry policy.
    pub(super) retries: usize,
    /// Whether an earlier try may have arrived.
    pub(super) in_doubt: bool,
    report: Report,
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
            deadline,
            request,
            returned: None,
            retries: 0,
            in_doubt: false,
            report,
            permit: None,
        })
    }

    pub(super) fn timed_out(&self) -> BrokerError {
        BrokerError::TimedOut(self.deadline - self.report.started)
    }

    pub(super) fn acked(self, now: Instant) {
        self.report.finish(self.returned.map_or(Ok(()), |returned| Err(Failure::Unroutable(returned))), now);
    }

    pub(super) fn fail(self, failure: Failure) {
        let failure = match (self.returned, failure) {
            (Some(returned), _) => Failure::Unroutable(returned),
            (None, Failure::Stopped(cause)) if self.in_doubt => Failure::Unknown(cause),
            (None, failure) => failure,
        };
        self.report.finish(Err(failure), Instant::now());
    }
}
