//! An axum service that publishes from a request, serves its readiness and metrics, and shuts down with its listeners.

use amqp_rabbit::{Health, prelude::*};
use anyhow::{Result, ensure};
use axum::{
    Json, Router, extract,
    http::StatusCode,
    routing::{get, post},
};
use examples::{Browser, Journal};
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::{net::TcpListener, sync::oneshot};

const SIGNUPS: &str = "example.signups";

fn main() -> Result<()> {
    examples::launch(run, &[SIGNUPS])
}

/// Answers only once the broker has the message, so that 202 is a promise.
async fn sign_up(app: extract::State<AppHandle>, name: String) -> StatusCode {
    match app.template().convert_and_send("", SIGNUPS, &name).await {
        Ok(()) => StatusCode::ACCEPTED,
        Err(_) => StatusCode::SERVICE_UNAVAILABLE,
    }
}

async fn readiness(app: extract::State<AppHandle>) -> (StatusCode, Json<Health>) {
    let health = app.health();
    (if health.ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, Json(health))
}

#[rabbit_listener(bind(queue = SIGNUPS))]
async fn welcome(name: String, journal: State<Journal>) {
    journal.note(format!("writing to {name}"));
    tokio::time::sleep(Duration::from_millis(300)).await;
    journal.note(format!("{name} is welcomed"));
}

pub(crate) async fn run(config: RabbitConfig) -> Result<()> {
    // A listener registers its metrics as it starts, so the recorder comes first.
    let metrics = PrometheusBuilder::new().install_recorder()?;
    let journal = Journal::default();
    let app = RabbitApp::new(config).state(journal.clone()).listener(welcome::listener()).start().await?;

    let routes = Router::new()
        .route("/signups", post(sign_up))
        .route("/ready", get(readiness))
        .route("/metrics", get(async move || metrics.render()))
        .with_state(app.handle());
    let socket = TcpListener::bind("127.0.0.1:0").await?;
    let browser = Browser::new(socket.local_addr()?);

    // A real service stops at SIGTERM or Ctrl-C. This one stops when its visitor leaves.
    let (leave, left) = oneshot::channel::<()>();
    let server = axum::serve(socket, routes).with_graceful_shutdown(async { left.await.unwrap_or_default() });
    let service = async {
        // The web server stops first, so that its last requests can still publish.
        server.await?;
        Ok(app.shutdown().await?)
    };
    tokio::try_join!(service, visit(browser, &journal, leave))?;

    journal.expect(&["Siân is welcomed"]).await?;
    println!("The shutdown waited for the handler that was running.");
    Ok(())
}

async fn visit(browser: Browser, journal: &Journal, _leave_on_return: oneshot::Sender<()>) -> Result<()> {
    let health = browser.get("/ready").await?;
    println!("GET /ready gives {health}");
    ensure!(health.contains(r#""ready":true"#));

    println!("POST /signups publishes a message.");
    browser.post("/signups", "Siân").await?;
    journal.expect(&["writing to Siân"]).await?;

    let metrics = browser.get("/metrics").await?;
    let confirmed = metrics.lines().find(|line| line.starts_with(r#"rabbitmq_sends_total{outcome="confirmed"}"#));
    println!("GET /metrics has {}", confirmed.unwrap_or_default());
    ensure!(confirmed.is_some() && metrics.contains(r#"rabbitmq_in_flight{listener="welcome"}"#), "got {metrics}");
    Ok(())
}
