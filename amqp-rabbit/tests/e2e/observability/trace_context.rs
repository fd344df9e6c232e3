use amqp_rabbit::{prelude::*, test::*};
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use tracing::Instrument;
use tracing_subscriber::{filter::LevelFilter, prelude::*};

use super::passed_alone;
use crate::listening::support::*;

fn install() -> (InMemorySpanExporter, SdkTracerProvider) {
    let exporter = InMemorySpanExporter::default();
    let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
    tracing_subscriber::registry().with(LevelFilter::INFO).with(layer).init();
    (exporter, provider)
}

async fn exported(exporter: &InMemorySpanExporter, count: usize) -> Vec<SpanData> {
    until(async || exporter.get_finished_spans().unwrap().len() >= count).await;
    exporter.get_finished_spans().unwrap()
}

/// The names from the root of its trace down to `span`.
fn lineage(span: &SpanData, all: &[SpanData]) -> String {
    match all.iter().find(|parent| parent.span_context.span_id() == span.parent_span_id) {
        Some(parent) => format!("{} > {}", lineage(parent, all), span.name),
        None => span.name.to_string(),
    }
}

#[rabbit_test]
async fn one_trace_crosses_a_delay_both_kinds_of_retry_and_parking(rabbit: Rabbit) -> anyhow::Result<()> {
    if passed_alone(module_path!(), "one_trace_crosses_a_delay_both_kinds_of_retry_and_parking") {
        return Ok(());
    }
    let (exporter, _provider) = install();
    let (listener, mut puppet) = puppet();
    let listener = listener.declare(QueueBuilder::durable(PARKED)).retry(quick(2).then_later(1, 10 * MS));
    let app = start(&rabbit, listener).await?;
    let send = app.template().convert_and_send("", WORK, &1).delay(10 * MS);
    send.into_future().instrument(tracing::info_span!("POST /orders")).await?;
    puppet.fail(3).await;

    let spans = exported(&exporter, 7).await;
    let (root, send, process) = ("POST /orders", "send amq.default", "process work");
    let path = [root, send, process, send, process, send];
    let expected = [1, 2, 3, 3, 4, 5, 6].map(|depth| path[..depth].join(" > "));
    assert_eq!(sorted(spans.iter().map(|span| lineage(span, &spans)).collect()), expected);
    let trace = spans[0].span_context.trace_id();
    assert!(spans.iter().all(|span| span.span_context.trace_id() == trace));
    assert_holds(text(&take(&rabbit, PARKED).await, "traceparent"), &trace.to_string());
    Ok(())
}

#[rabbit_test]
async fn a_foreign_traceparent_is_continued_and_a_malformed_one_ignored(
    rabbit: Rabbit,
    broker: Broker,
) -> anyhow::Result<()> {
    if passed_alone(module_path!(), "a_foreign_traceparent_is_continued_and_a_malformed_one_ignored") {
        return Ok(());
    }
    let (exporter, _provider) = install();
    let (listener, mut puppet) = puppet();
    let _app = start(&rabbit, listener).await?;
    let (trace, parent) = ("0123456789abcdef0123456789abcdef", "0123456789abcdef");
    for traceparent in [format!("00-{trace}-{parent}-01"), "nonsense".into()] {
        let mut message = amqp_broker::Message::new("", WORK, "1");
        message.properties.headers = amqp_broker::Table::new().with("traceparent", &*traceparent);
        broker.publish(message).await?;
    }
    puppet.pass(2).await;

    let spans = exported(&exporter, 2).await;
    assert_eq!([spans[0].span_context.trace_id().to_string(), spans[0].parent_span_id.to_string()], [trace, parent]);
    assert_ne!(spans[1].span_context.trace_id().to_string(), trace);
    Ok(())
}
