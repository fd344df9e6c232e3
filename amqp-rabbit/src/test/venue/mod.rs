//! Where a test runs, apart from all others. Dropping the venue removes what the test left.

mod vhost;

use amqp_broker::BrokerBuilder;
use url::Url;
use vhost::{Management, Vhost};

use super::Broker;
use crate::{BoxError, RabbitConfig};

/// How many of the broker's events are kept for a report.
const JOURNEY_EVENTS: usize = 10_000;

pub(super) struct Venue {
    pub(super) url: String,
    pub(super) config: RabbitConfig,
    isolation: Isolation,
}

enum Isolation {
    Bundled(Broker),
    Vhost { _removed_on_drop: Vhost },
}

impl Venue {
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
        let management = Management::find(&config.connection, management_url)?.ok_or("no management API")?;
        let vhost = management.create_vhost(&config.connection.credentials.username)?;
        url.set_path(&vhost.name);
        Self::new(url.into(), Isolation::Vhost { _removed_on_drop: vhost })
    }

    pub(super) fn broker(&self) -> Option<Broker> {
        match &self.isolation {
            Isolation::Bundled(broker) => Some(broker.clone()),
            _ => None,
        }
    }
}
