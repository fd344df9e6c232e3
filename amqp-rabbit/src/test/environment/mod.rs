//! Where a test runs, apart from all others. Dropping the environment removes what the test left.

mod management;
mod relay;
mod shared_vhost;
mod vhost;

use std::sync::Arc;

use amqp_broker::BrokerBuilder;
use management::Management;
pub(super) use management::escape;
use shared_vhost::SharedVhost;
use url::{Position, Url};
pub(super) use vhost::Vhost;

use super::{Broker, operator::Operator};
use crate::{BoxError, RabbitConfig};

/// How many of the broker's events are kept for a report.
const JOURNEY_EVENTS: usize = 10_000;

pub(super) struct Environment {
    pub(super) url: String,
    pub(super) config: RabbitConfig,
    isolation: Isolation,
}

enum Isolation {
    Bundled(Broker),
    Vhost(Arc<Vhost>),
    SharedVhost { _released_on_drop: SharedVhost },
}

impl Environment {
    fn new(url: String, isolation: Isolation) -> Result<Self, BoxError> {
        Ok(Self { config: RabbitConfig::from_url(&url)?, url, isolation })
    }

    pub(super) fn bundled(builder: BrokerBuilder) -> Result<Self, BoxError> {
        // The broker has a thread and a runtime of its own.
        let broker = futures::executor::block_on(builder.journeys(JOURNEY_EVENTS).start())?;
        Self::new(broker.url(), Isolation::Bundled(broker.into()))
    }

    pub(super) fn external(url: &str, management_url: Option<&str>) -> Result<Self, BoxError> {
        let config = RabbitConfig::from_url(url).map_err(|error| format!("AMQP_TEST_URL: {error}"))?;
        let mut url = Url::parse(url)?;
        let management = Management::find(&config.connection, management_url)?;
        match management.map(|api| Vhost::create(api, &config.connection.credentials.username)) {
            Some(Ok(vhost)) => {
                url.set_path(&vhost.name);
                return Self::new(url.into(), Isolation::Vhost(Arc::new(vhost)));
            }
            Some(Err(error)) if management_url.is_some() => {
                return Err(format!("AMQP_TEST_MANAGEMENT_URL: {error}").into());
            }
            Some(Err(error)) => eprintln!("tests take turns, since they cannot have a virtual host each: {error}"),
            None => {}
        }
        let shared = SharedVhost::wait_for(config)?;
        // The relay speaks TLS to the broker where that is asked for, so the URL's parameters stay with it.
        let login = &url[Position::BeforeUsername..Position::BeforeHost];
        Self::new(
            format!("amqp://{login}{}{}", shared.relay, url.path()),
            Isolation::SharedVhost { _released_on_drop: shared },
        )
    }

    pub(super) fn broker(&self) -> Option<Broker> {
        match &self.isolation {
            Isolation::Bundled(broker) => Some(broker.clone()),
            _ => None,
        }
    }

    /// `None` if there is no management API.
    pub(super) fn operator(&self) -> Option<Operator> {
        match &self.isolation {
            Isolation::Bundled(broker) => Some(Operator::Bundled(broker.handle())),
            Isolation::Vhost(vhost) => Some(Operator::Management(vhost.clone())),
            Isolation::SharedVhost { .. } => None,
        }
    }
}

impl Drop for Environment {
    fn drop(&mut self) {
        // A clone of the test's `Rabbit` may outlive the test, and it holds a share in the virtual host.
        if let Isolation::Vhost(vhost) = &self.isolation {
            vhost.remove();
        }
    }
}
