//! Controls that only the console needs.

use std::sync::Arc;

use super::Access::{Change, Read};
use super::BrokerHandle;
use crate::engine::AfterGet;
use crate::{ControlError, QueuedMessage};

impl BrokerHandle {
    pub(crate) async fn is_stopped(&self) -> bool {
        self.try_call(Read, |_| ()).await.is_err()
    }

    pub(crate) async fn ensure_journeys(&self, events: usize) {
        self.call(Change, move |engine| engine.ensure_journeys(events)).await;
    }

    pub(crate) async fn add_checked_user(&self, name: &str, check: impl Fn(&[u8]) -> bool + Send + Sync + 'static) {
        let name = name.to_owned();
        self.call(Change, |engine| engine.add_user(name, Arc::new(check))).await;
    }

    pub(crate) async fn delete_vhost(&self) -> Result<(), ControlError> {
        self.try_in_vhost(Change, |engine, vhost| {
            engine.delete_vhost(vhost);
            Ok(())
        })
        .await
    }

    pub(crate) async fn has_exchange(&self, name: &str) -> bool {
        let name = name.to_owned();
        self.in_vhost(Read, move |engine, vhost| engine.has_exchange(vhost, &name)).await
    }

    pub(crate) async fn delete_exchange_if(&self, name: &str, unused: bool) -> Result<(), ControlError> {
        let name = name.to_owned();
        self.try_in_vhost(Change, move |engine, vhost| engine.delete_exchange(vhost, &name, unused)).await
    }

    pub(crate) async fn delete_queue_if(&self, name: &str, unused: bool, empty: bool) -> Result<usize, ControlError> {
        let name = name.to_owned();
        self.try_in_vhost(Change, move |engine, vhost| engine.delete_queue(vhost, None, &name, [unused, empty])).await
    }

    pub(crate) async fn get_and(
        &self,
        queue: &str,
        count: usize,
        after: AfterGet,
    ) -> Result<Vec<(QueuedMessage, usize)>, ControlError> {
        let queue = queue.to_owned();
        self.try_in_vhost(Change, move |engine, vhost| engine.get_and(vhost, &queue, count, after)).await
    }
}
