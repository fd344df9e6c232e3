//! Spans named by OpenTelemetry's messaging conventions, and W3C trace context in headers.

use amqp_core::Message;
use tracing::{Span, field::Empty};

/// `kind` is `producer` for a send, and `client` for a request.
pub(crate) fn send_span(kind: &'static str, exchange: &str, routing_key: &str, message: &Message) -> Span {
    let destination = if exchange.is_empty() { "amq.default" } else { exchange };
    tracing::info_span!(
        "send",
        otel.name = format!("send {destination}"),
        otel.kind = kind,
        otel.status_code = Empty,
        error.type = Empty,
        messaging.system = "rabbitmq",
        messaging.operation.name = "send",
        messaging.operation.type = "send",
        messaging.destination.name = destination,
        messaging.rabbitmq.destination.routing_key = routing_key,
        messaging.message.id = message.properties.message_id.as_deref(),
    )
}

pub(crate) fn receive_span(queue: &str) -> Span {
    tracing::info_span!(
        "receive",
        otel.name = format!("receive {queue}"),
        otel.kind = "client",
        messaging.system = "rabbitmq",
        messaging.operation.name = "receive",
        messaging.operation.type = "receive",
        messaging.destination.name = queue,
    )
}

pub(crate) fn record_error(span: &Span, kind: &'static str) {
    span.record("otel.status_code", "error").record("error.type", kind);
}

/// Writes the span's trace context into the message.
pub(crate) fn propagate_trace(span: &Span, message: &mut Message) {
    #[cfg(feature = "opentelemetry")]
    w3c::inject(span, &mut message.properties.headers);
    #[cfg(not(feature = "opentelemetry"))]
    let _ = (span, message);
}

/// Makes the span a child of the one that sent the message. Without the `opentelemetry` feature it does nothing.
pub fn continue_trace(span: &Span, message: &Message) {
    #[cfg(feature = "opentelemetry")]
    w3c::extract(span, &message.properties.headers);
    #[cfg(not(feature = "opentelemetry"))]
    let _ = (span, message);
}

#[cfg(feature = "opentelemetry")]
mod w3c {
    use amqp_core::Table;
    use opentelemetry::propagation::{Extractor, Injector, TextMapPropagator};
    use opentelemetry_sdk::propagation::TraceContextPropagator;
    use tracing::Span;
    use tracing_opentelemetry::OpenTelemetrySpanExt;

    struct Headers<T>(T);

    impl Injector for Headers<&mut Table> {
        fn set(&mut self, name: &str, value: String) {
            if !value.is_empty() {
                self.0.insert(name, value);
            }
        }
    }

    impl Extractor for Headers<&Table> {
        fn get(&self, name: &str) -> Option<&str> {
            str::from_utf8(self.0.get(name)?.as_bytes()?).ok()
        }

        fn keys(&self) -> Vec<&str> {
            self.0.keys().collect()
        }
    }

    pub(super) fn inject(span: &Span, headers: &mut Table) {
        if !span.is_disabled() {
            TraceContextPropagator::new().inject_context(&span.context(), &mut Headers(headers));
        }
    }

    pub(super) fn extract(span: &Span, headers: &Table) {
        if !span.is_disabled() && headers.contains_key("traceparent") {
            // It fails only where no OpenTelemetry layer is installed.
            let _ = span.set_parent(TraceContextPropagator::new().extract(&Headers(headers)));
        }
    }
}
