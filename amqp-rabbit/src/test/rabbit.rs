//! The fixture that works on any broker.

use std::{fmt, sync::Arc, time::Duration};

use amqp_template::SharedParts;
use parking_lot::Mutex;

use super::{
    Broker, TestApp, accounts::Accounts, calls::Calls, environment::Environment, operator::Operator,
    waiting::DEFAULT_TIMEOUT,
};
use crate::{Clock, RabbitAdmin, RabbitConfig, RabbitTemplate, RefusalLog, Topology};

/// A test's own, empty broker or virtual host, and the helpers that work on it. Cheap to clone.
#[derive(Clone)]
pub struct Rabbit {
    pub(super) shared: Arc<Shared>,
    pub(super) timeout: Duration,
}

pub(super) struct Shared {
    url: String,
    template: RabbitTemplate,
    pub(super) broker: Option<Broker>,
    pub(super) apps: Mutex<Vec<TestApp>>,
    pub(super) calls: Calls,
    pub(super) accounts: Arc<Accounts>,
    pub(super) operator: Option<Operator>,
    pub(super) refusals: RefusalLog,
}

impl Rabbit {
    /// A test that cannot advance the clock keeps the real one, and so behaves the same on any broker.
    pub(super) fn new(environment: &Environment, can_advance: bool) -> Self {
        let clock = match environment.broker() {
            Some(broker) if can_advance => Clock::ahead_by(broker.watch_advanced()),
            _ => Clock::default(),
        };
        let refusals = RefusalLog::default();
        let mut config = environment.config.clone().clock(clock);
        config.connection.refusal_log = Some(refusals.clone());
        let accounts = Accounts::new(&config.connection.credentials.username, environment.broker().is_some());
        let template = RabbitTemplate::new(config).expect("the environment's URL has been checked");
        let shared = Shared {
            url: environment.url.clone(),
            template,
            broker: environment.broker(),
            apps: Mutex::default(),
            calls: Calls::default(),
            accounts: Arc::new(accounts),
            operator: environment.operator(),
            refusals,
        };
        Self { shared: Arc::new(shared), timeout: DEFAULT_TIMEOUT }
    }

    /// Default settings that lead to this test's broker. In a test that takes [`Broker`], their [`Clock`] follows
    /// [`advance`](super::BrokerHandle::advance).
    pub fn config(&self) -> RabbitConfig {
        self.shared.template.connections().config().clone()
    }

    /// The URL of this test's broker, with its login and virtual host.
    pub fn url(&self) -> String {
        self.shared.url.clone()
    }

    /// The test's own template, apart from any app's. It connects at its first use.
    pub fn template(&self) -> RabbitTemplate {
        self.shared.template.clone()
    }

    /// An admin on the connections of [`template`](Self::template).
    pub fn admin(&self) -> RabbitAdmin {
        self.shared.template.admin()
    }

    /// Whether the test runs on the bundled broker, and not on `AMQP_TEST_URL`.
    pub fn is_bundled(&self) -> bool {
        self.shared.broker.is_some()
    }

    /// All that the test's admin and its apps have declared.
    pub(super) fn declared(&self) -> Topology {
        let templates = self.apps().into_iter().map(|app| app.template()).chain([self.template()]);
        templates.fold(Topology::new(), |all, template| all.with(template.connections().declared_topology()))
    }

    pub(super) async fn close(&self) {
        let apps = std::mem::take(&mut *self.shared.apps.lock());
        let apps = futures::future::join_all(apps.iter().map(TestApp::shutdown));
        tokio::join!(apps, self.shared.template.close());
    }
}

impl fmt::Debug for Rabbit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let connection = self.config().connection;
        f.debug_struct("Rabbit").field("addresses", &connection.addresses).field("vhost", &connection.vhost).finish()
    }
}
