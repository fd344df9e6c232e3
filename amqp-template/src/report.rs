//! Tells everyone who cares how one send ended: its caller, the callbacks, the span and the metrics.

use std::sync::Arc;

use tokio::{sync::oneshot, time::Instant};
use tracing::Span;

use crate::{SendError, callbacks::Callbacks, error::Failure, trace::record_error};

pub(crate) struct Report {
    /// As the user named it, which for a delayed send is not where it is published.
    pub(crate) exchange: Arc<str>,
    pub(crate) routing_key: Arc<str>,
    pub(crate) callbacks: Option<Arc<Callbacks>>,
    pub(crate) correlation: Option<String>,
    pub(crate) caller: oneshot::Sender<Result<(), SendError>>,
    pub(crate) started: Instant,
    pub(crate) span: Span,
}

impl Report {
    pub(crate) fn finish(self, outcome: Result<(), Failure>, now: Instant) {
        let outcome = outcome.map_err(|failure| failure.at(&self.exchange, &self.routing_key));
        match &outcome {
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
        if let Err(Err(error)) = self.caller.send(outcome)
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
