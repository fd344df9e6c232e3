//! One OpenTelemetry trace, from an HTTP request through a delay and a retry to the listener that succeeds.
//!
//! It needs the feature `opentelemetry` and a subscriber, and nothing in the handlers.

use amqp_rabbit::prelude::*;
use anyhow::{Context, Result, ensure};
use axum::{Router, extract, http::StatusCode, routing::post};
use examples::{Browser, Journal};
use opentelemetry::trace::{Status, TracerProvider};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use tokio::net::TcpListener;
use tracing::Instrument;
use tracing_subscriber::{filter::LevelFilter, prelude::*};

const REMINDERS: &str = "example.reminders";
const MOMENT: Duration = Duration::from_millis(100);

fn main() -> Result<()> {
    examples::launch(run, &[REMINDERS])
}

async fn schedule(template: extract::State<RabbitTemplate>, text: String) -> StatusCode {
    let send = async { template.convert_and_send("", REMINDERS, &text).delay(MOMENT).await };
    let sent = send.instrument(tracing::info_span!("POST /reminders", otel.kind = "server")).await;
    sent.map_or(StatusCode::SERVICE_UNAVAILABLE, |()| StatusCode::ACCEPTED)
}

#[rabbit_listener(bind(queue = REMINDERS), retry = RetryPolicy::none().then_later(1, MOMENT))]
async fn remind(text: String, info: DeliveryInfo, journal: State<Journal>) -> Result<()> {
    journal.note(format!("attempt {}: {text}", info.attempt));
    ensure!(info.attempt > 1, "the line is busy");
    Ok(())
}

pub(crate) async fn run(config: RabbitConfig) -> Result<()> {
    // A service would export over OTLP instead.
    let exporter = InMemorySpanExporter::default();
    let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("reminders"));
    tracing_subscriber::registry().with(layer).with(LevelFilter::INFO).try_init()?;

    let journal = Journal::default();
    let app = RabbitApp::new(config).state(journal.clone()).listener(remind::listener()).start().await?;
    let socket = TcpListener::bind("127.0.0.1:0").await?;
    let browser = Browser::new(socket.local_addr()?);
    let routes = Router::new().route("/reminders", post(schedule)).with_state(app.template());
    let server = tokio::spawn(axum::serve(socket, routes).into_future());

    println!("A request schedules a reminder, and the first attempt at it fails.");
    browser.post("/reminders", "call Renée").await?;
    journal.expect(&["attempt 1: call Renée", "attempt 2: call Renée"]).await?;
    server.abort();
    app.shutdown().await?;

    println!("All of that is one trace:");
    let spans = exporter.get_finished_spans()?;
    let request = spans.iter().find(|span| span.name == "POST /reminders").context("the request has no span")?;
    draw(request, &spans, 0, &journal);
    journal
        .expect(&[
            "POST /reminders",
            "  send amq.default",
            "    process example.reminders (failed)",
            "      send amq.default",
            "        process example.reminders",
        ])
        .await
}

fn draw(span: &SpanData, spans: &[SpanData], depth: usize, journal: &Journal) {
    let failed = if matches!(span.status, Status::Error { .. }) { " (failed)" } else { "" };
    journal.note(format!("{}{}{failed}", "  ".repeat(depth), span.name));
    let (trace, id) = (span.span_context.trace_id(), span.span_context.span_id());
    for child in spans.iter().filter(|it| it.span_context.trace_id() == trace && it.parent_span_id == id) {
        draw(child, spans, depth + 1, journal);
    }
}
