//! One virtual host, as requests see it.

use std::ops::Deref;

use serde_json::Value;

use super::App;
use super::rates::Counted;
use crate::BrokerHandle;

/// A virtual host that existed when the request began, with the broker's controls for it.
#[derive(Clone)]
pub(super) struct Host<'a> {
    pub(super) name: String,
    app: &'a App,
    broker: BrokerHandle,
}

impl<'a> Host<'a> {
    pub(super) async fn all(app: &'a App) -> Vec<Self> {
        app.broker.vhosts().await.into_iter().map(|name| Self { broker: app.broker.vhost(&name), name, app }).collect()
    }

    pub(super) async fn find(app: &'a App, name: &str) -> Option<Self> {
        Self::all(app).await.into_iter().find(|host| host.name == name)
    }

    pub(super) fn stats(&self, subject: &impl Counted) -> Value {
        self.app.rates.stats(&self.name, subject)
    }
}

impl Deref for Host<'_> {
    type Target = BrokerHandle;

    fn deref(&self) -> &BrokerHandle {
        &self.broker
    }
}
