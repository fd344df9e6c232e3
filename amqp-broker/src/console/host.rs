//! One virtual host, as requests see it.

use serde_json::Value;

use super::App;
use super::error::Result;
use super::rates::Counted;
use super::visitor::{Visitor, not_authorised};
use crate::engine::{Engine, Scope, VhostId};
use crate::handle::Effect;
use crate::{Binding, BrokerHandle, ControlError, ExchangeInfo, Overview, QueueInfo, wire};

/// A virtual host that existed when the request began.
#[derive(Clone)]
pub(super) struct Host<'a> {
    pub(super) name: String,
    pub(super) app: &'a App,
    pub(super) visitor: &'a Visitor,
    broker: BrokerHandle,
}

impl<'a> Host<'a> {
    pub(super) async fn all(app: &'a App, visitor: &'a Visitor) -> Vec<Self> {
        let names = app.broker.vhosts().await;
        names.into_iter().map(|name| Self { broker: app.broker.vhost(&name), name, app, visitor }).collect()
    }

    /// Looks at the engine. A virtual host that has just been deleted looks empty.
    pub(super) async fn read<T>(&self, job: impl FnOnce(&mut Engine, VhostId) -> T + Send + 'static) -> T
    where
        T: Default + Send + 'static,
    {
        self.broker.try_in_vhost(Effect::Read, |engine, vhost| Ok(job(engine, vhost))).await.unwrap_or_default()
    }

    /// Changes what only the route's tag guards.
    pub(super) async fn change<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Engine, VhostId) -> wire::Result<T> + Send + 'static,
    ) -> Result<T> {
        Ok(self.broker.try_in_vhost(Effect::Change, job).await?)
    }

    /// Does what a client could do, with the visitor's permissions.
    pub(super) async fn act<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Scope<'_>) -> wire::Result<T> + Send + 'static,
    ) -> Result<T, ControlError> {
        self.broker.act(Some(self.visitor.login), job).await
    }

    /// RabbitMQ opens a connection for some requests. So for those even an administrator needs permissions, and the
    /// limits on connections hold.
    pub(super) async fn check_may_connect(&self) -> Result<()> {
        let login = self.visitor.login;
        let user = self.visitor.user.name.clone();
        match self.read(move |engine, vhost| engine.why_not_open(Some(login), &user, vhost)).await {
            Some(reason) => Err(not_authorised(&reason)),
            None => Ok(()),
        }
    }

    pub(super) async fn overview(&self) -> Overview {
        self.read(Engine::overview).await
    }

    pub(super) async fn queues(&self) -> Vec<QueueInfo> {
        self.read(|engine, vhost| engine.list_queues(vhost)).await
    }

    pub(super) async fn exchanges(&self) -> Vec<ExchangeInfo> {
        self.read(|engine, vhost| engine.list_exchanges(vhost)).await
    }

    pub(super) async fn bindings(&self) -> Vec<Binding> {
        self.read(|engine, vhost| engine.list_bindings(vhost)).await
    }

    pub(super) fn stats(&self, subject: &impl Counted) -> Value {
        self.app.rates.stats(&self.name, subject)
    }
}
