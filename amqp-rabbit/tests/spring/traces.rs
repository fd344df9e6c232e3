//! W3C trace context.

use amqp_rabbit::prelude::*;
use opentelemetry::trace::{TraceContextExt, TracerProvider};
use opentelemetry_sdk::trace::SdkTracerProvider;
use serde_json::json;
use tracing::{Instrument, Span, subscriber::DefaultGuard};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::prelude::*;

use crate::{peer::with_spring, support::*};

/// For this thread alone, so that the other tests' messages carry no trace. Call it during the test's turn: a span that
/// another test's thread reaches first would be cached as disabled.
fn install_tracer() -> DefaultGuard {
    let tracer = SdkTracerProvider::builder().build().tracer("interop");
    tracing_subscriber::registry().with(tracing_opentelemetry::layer().with_tracer(tracer)).set_default()
}

fn trace_id(span: &Span) -> String {
    span.context().span().span_context().trace_id().to_string()
}

#[test]
fn spring_continues_our_trace_also_after_a_delay() {
    with_spring(async |rabbit, spring| {
        let _tracing = install_tracer();
        spring.listen(JAVA, "string", json!({"observe": true})).await?;
        for delay in [Duration::ZERO, Duration::from_millis(50)] {
            let root = tracing::info_span!("checkout");
            let send = async { rabbit.template().convert_and_send("", JAVA, "tea").delay(delay).await };
            send.instrument(root.clone()).await?;
            let seen = spring.next(JAVA).await?;
            assert_eq!(seen["trace"]["traceId"], trace_id(&root));
            let parent = seen["trace"]["parentId"].as_str().unwrap();
            assert_eq!(seen["headers"]["traceparent"], java_text(&format!("00-{}-{parent}-01", trace_id(&root))));
        }
        Ok(())
    });
}

#[test]
fn we_continue_springs_trace_through_a_retry_and_hand_it_back() {
    with_spring(async |rabbit, spring| {
        let _tracing = install_tracer();
        spring.listen(JAVA, "string", json!({"observe": true})).await?;
        let tell_trace = async |info: DeliveryInfo| match info.attempt {
            1 => Err(HandlerError::retry("not yet")),
            _ => Ok(trace_id(&Span::current())),
        };
        let retry = RetryPolicy::none().then_later(1, Duration::from_millis(50));
        serve(&rabbit, RUST, Listener::new(tell_trace).retry(retry).send_to(JAVA)).await?;

        let sent = spring.send(RUST, json!({"body": java_text("tea"), "observe": true})).await?;
        let started = sent["trace"]["traceId"].as_str().unwrap();
        let seen = spring.next(JAVA).await?;
        assert_eq!(seen["body"], java_text(started), "the trace of our handler");
        assert_eq!(seen["trace"]["traceId"], started, "the trace of Spring's handler");
        Ok(())
    });
}
