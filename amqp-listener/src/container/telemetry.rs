//! A listener's spans and metrics. Their labels are the listener's id and a few fixed words.

use amqp_template::continue_trace;
use metrics::{Counter, Gauge, Histogram, counter, gauge, histogram};
use tokio::time::Instant;
use tracing::{Span, field::Empty};

use crate::{Delivery, Disposition, HandlerResult};

pub(super) fn process_span(delivery: Delivery<'_>) -> Span {
    let (info, properties) = (delivery.info(), &delivery.message().properties);
    let span = tracing::info_span!(
        parent: None,
        "process",
        otel.name = format!("process {}", info.queue),
        otel.kind = "consumer",
        otel.status_code = Empty,
        error.type = Empty,
        messaging.system = "rabbitmq",
        messaging.operation.name = "process",
        messaging.operation.type = "process",
        messaging.destination.name = &*info.queue,
        messaging.rabbitmq.destination.routing_key = info.routing_key,
        messaging.message.id = properties.message_id.as_deref(),
        messaging.message.conversation_id = properties.correlation_id.as_deref(),
        messaging.batch.message_count = delivery.plan.batch.map(|_| delivery.jobs.len()),
        listener = delivery.listener(),
        attempt = info.attempt,
    );
    continue_trace(&span, delivery.message());
    span
}

const OUTCOMES: [&str; 6] = ["ok", "error", "undecodable", "requeue", "discard", "busy"];

/// Registered once, when the listener is added, so a recorder has to be installed before that.
pub(super) struct Meters {
    handler_seconds: [Histogram; OUTCOMES.len()],
    pub(super) in_flight: Gauge,
    pub(super) retried_in_process: Counter,
    pub(super) retried_later: Counter,
    pub(super) postponed_in_process: Counter,
    pub(super) postponed_in_broker: Counter,
    pub(super) parked: Counter,
}

impl Meters {
    pub(super) fn new(listener: &str) -> Self {
        let id = || listener.to_owned();
        Self {
            handler_seconds: OUTCOMES
                .map(|outcome| histogram!("rabbitmq_handler_seconds", "listener" => id(), "outcome" => outcome)),
            in_flight: gauge!("rabbitmq_in_flight", "listener" => id()),
            retried_in_process: counter!("rabbitmq_retries_total", "listener" => id(), "via" => "process"),
            retried_later: counter!("rabbitmq_retries_total", "listener" => id(), "via" => "broker"),
            postponed_in_process: counter!("rabbitmq_postponed_total", "listener" => id(), "via" => "process"),
            postponed_in_broker: counter!("rabbitmq_postponed_total", "listener" => id(), "via" => "broker"),
            parked: counter!("rabbitmq_parked_total", "listener" => id()),
        }
    }

    pub(super) fn attempt_ended(&self, span: &Span, result: &HandlerResult, started: Instant) {
        let outcome = match result.as_ref().map_err(|error| error.disposition()) {
            Ok(_) => 0,
            Err(Disposition::Undecodable) => 2,
            Err(Disposition::Requeue) => 3,
            Err(Disposition::Discard) => 4,
            Err(Disposition::Busy(_)) => 5,
            Err(_) => 1,
        };
        if result.as_ref().is_err_and(|error| !matches!(error.disposition(), Disposition::Busy(_))) {
            span.record("otel.status_code", "error").record("error.type", OUTCOMES[outcome]);
        }
        self.handler_seconds[outcome].record(Elapsed(started));
    }
}

/// Reads the clock only if a recorder asks for the value.
struct Elapsed(Instant);

impl metrics::IntoF64 for Elapsed {
    fn into_f64(self) -> f64 {
        self.0.elapsed().as_secs_f64()
    }
}
