//! Tells everyone who cares how one send ended: its caller, the callbacks, the span and the metrics.

use std::sync::Arc;

use tokio::{sync::oneshot, time::Instant};
use tracing::Span;

use crate::{PendingSend, SendError, callbacks::Callbacks, trace::record_error};

/// The error is boxed, since every send has room for one.
pub(crate) type Outcome = Result<(), Box<SendError>>;

pub(crate) struct Report {
    pub(crate) callbacks: Option<Arc<Callbacks>>,
    pub(crate) correlation: Option<String>,
    pub(crate) caller: oneshot::Sender<Outcome>,
    pub(crate) started: Instant,
    pub(crate) span: Span,
    /// False for the second send of a delayed message, so that the metrics count it once.
    pub(crate) is_counted: bool,
}

impl Report {
    /// For a send that only its caller hears of.
    pub(crate) fn for_caller() -> (Self, PendingSend) {
        let (caller, pending) = oneshot::channel();
        let report = Self {
            callbacks: None,
            correlation: None,
            caller,
            started: Instant::now(),
            span: Span::none(),
            is_counted: false,
        };
        (report, PendingSend(pending))
    }

    pub(crate) fn finish(self, outcome: Result<(), SendError>, now: Instant) {
        match &outcome {
            _ if !self.is_counted => {}
            Ok(()) => {
                metrics::counter!("rabbitmq_sends_total", "outcome" => "confirmed").increment(1);
                metrics::histogram!("rabbitmq_confirm_seconds").record(now - self.started);
            }
            Err(error) => {
                metrics::counter!("rabbitmq_sends_total", "outcome" => error.label()).increment(1);
                record_error(&self.span, error.label());
            }
        }
        if let Some(callbacks) = &self.callbacks {
            callbacks.notify(self.correlation, &outcome);
        }
        if let Err(Err(error)) = self.caller.send(outcome.map_err(Box::new))
            && self.callbacks.is_none()
        {
            log_unobserved(&error);
        }
    }
}

/// A failure that nobody awaits must not be silent, and an outage must not flood the log.
fn log_unobserved(error: &SendError) {
    static COUNT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
    let so_far = COUNT.fetch_add(1, std::sync::atomic::Ordering::Relaxed) + 1;
    if so_far.is_power_of_two() {
        tracing::warn!(%error, so_far, "a send failed after its caller had stopped waiting");
    }
}
