//! The broker under test: the one at `AMQP_TEST_URL`, or a fresh bundled one.

use std::sync::LazyLock;
use std::time::Duration;

use amq_protocol::uri::AMQPUri;
use amqp_broker::Broker;
use tokio::runtime::Runtime;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a tokio runtime"));

pub(crate) struct Target {
    pub(crate) uri: AMQPUri,
    bundled: Option<Broker>,
}

impl Target {
    pub(crate) fn external() -> Option<Self> {
        let url = std::env::var("AMQP_TEST_URL").ok().filter(|url| !url.is_empty())?;
        Some(Self { uri: url.parse().expect("AMQP_TEST_URL is an AMQP URL"), bundled: None })
    }

    pub(crate) fn bundled() -> Self {
        let broker = RUNTIME.block_on(Broker::start()).expect("the bundled broker starts");
        Self { uri: broker.url().parse().expect("an AMQP URL"), bundled: Some(broker) }
    }

    pub(crate) fn is_bundled(&self) -> bool {
        self.bundled.is_some()
    }

    pub(crate) fn advance(&self, duration: Duration) {
        let broker = self.bundled.as_ref().expect("a scenario that advances the clock is marked `(bundled only)`");
        RUNTIME.block_on(broker.advance(duration));
    }
}
