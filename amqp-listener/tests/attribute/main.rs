//! The attributes, in a crate that has `amqp-listener` and not `amqp-rabbit`.

// What they write must be clean under the lints that a user may have turned on.
#![warn(clippy::pedantic, missing_debug_implementations, unused_qualifications)]
#![allow(clippy::unused_async, clippy::needless_pass_by_value, reason = "about the handlers as they are written here")]

mod functions;
mod methods;
mod topology;

use std::time::Duration;

use amqp_broker::Broker;
use amqp_core::{BoxError, RabbitConfig, Topology};
use amqp_listener::{Listener, RabbitApp, RunningApp};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

type Outcome = Result<(), BoxError>;
type Seen = UnboundedSender<String>;

const PATIENCE: Duration = Duration::from_secs(30);

/// An app whose handlers report to the `Seen` in its state.
struct Fixture {
    app: RunningApp,
    seen: UnboundedReceiver<String>,
    _broker: Broker,
}

impl Fixture {
    async fn start(
        topology: impl Into<Topology>,
        listeners: impl IntoIterator<Item = Listener>,
    ) -> Result<Self, BoxError> {
        let broker = Broker::start().await?;
        let (report, seen): (Seen, _) = unbounded_channel();
        let app = RabbitApp::new(RabbitConfig::from_url(broker.url())?).topology(topology).state(report);
        Ok(Self { app: app.listeners(listeners).start().await?, seen, _broker: broker })
    }

    async fn next(&mut self) -> Result<String, BoxError> {
        Ok(tokio::time::timeout(PATIENCE, self.seen.recv()).await?.ok_or("the app is gone")?)
    }
}
