//! What can be done with an app while it runs.

use std::{collections::HashSet, fmt, sync::Arc};

use amqp_core::RabbitAdmin;
use amqp_template::{Events, Health, RabbitTemplate, SharedParts};
use parking_lot::Mutex;

use crate::{
    Listener, ListenerHandle, StartError,
    container::{Container, CrashGuard, Probe},
    listener::{Hooks, Plan},
};

/// A running app's template, health and listeners. Cheap to clone, so it can be the state of a web server.
#[derive(Clone)]
pub struct AppHandle(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub(super) template: RabbitTemplate,
    hooks: Hooks,
    crash_guard: Arc<CrashGuard>,
    registry: Mutex<Registry>,
}

struct Registry {
    containers: Vec<Arc<Container>>,
    shut_down: bool,
}

impl AppHandle {
    pub(super) fn new(
        template: RabbitTemplate,
        hooks: Hooks,
        crash_guard: Arc<CrashGuard>,
        containers: Vec<Arc<Container>>,
    ) -> Self {
        Self(Arc::new(Shared {
            template,
            hooks,
            crash_guard,
            registry: Mutex::new(Registry { containers, shut_down: false }),
        }))
    }

    /// The app's template.
    pub fn template(&self) -> RabbitTemplate {
        self.0.template.clone()
    }

    /// An admin on the app's connections.
    pub fn admin(&self) -> RabbitAdmin {
        self.0.template.admin()
    }

    /// The health of each connection and listener, now.
    pub fn health(&self) -> Health {
        let listeners = self.containers().iter().map(|container| container.health()).collect();
        let mut health = Health::new(self.0.template.connections().health(), listeners);
        if self.is_shut_down() {
            (health.ready, health.reason) = (false, Some("the app is shut down".into()));
        }
        health
    }

    /// The lifecycle events from now on.
    pub fn events(&self) -> Events {
        self.0.template.events()
    }

    /// The listener with this id.
    pub fn listener(&self, id: &str) -> Option<ListenerHandle> {
        self.listeners().into_iter().find(|listener| listener.id() == id)
    }

    /// All listeners, in the order they were added.
    pub fn listeners(&self) -> Vec<ListenerHandle> {
        self.containers().into_iter().map(|container| ListenerHandle { app: self.clone(), container }).collect()
    }

    /// Declares a listener's topology and starts it, with the app's state and hooks. After an error, or if this is
    /// cancelled, it is not added.
    pub async fn add_listener(&self, listener: Listener) -> Result<ListenerHandle, StartError> {
        let container = {
            let containers = &mut self.0.registry.lock().containers;
            let ids: HashSet<_> = containers.iter().map(|container| container.plan.id.as_str()).collect();
            let is_taken = |id: &str| ids.contains(id);
            let container = Container::new(
                Plan::new(listener, &self.0.hooks, &self.0.template, is_taken)?,
                self.0.crash_guard.clone(),
            );
            containers.push(container.clone());
            container
        };
        let mut unless_added = RemoveOnDrop { app: self, container: Some(container.clone()) };
        let listener = ListenerHandle { app: self.clone(), container };
        let plan = &listener.container.plan;
        self.admin().declare(&plan.topology).await?;
        if plan.auto_startup {
            listener.start().await?;
        }
        unless_added.container = None;
        super::prepare_recoverers(vec![listener.container.clone()]);
        Ok(listener)
    }

    /// Waits until no listener holds a message, and every send has its outcome. More may wait at the broker.
    pub async fn idle(&self) {
        loop {
            let containers = self.containers();
            for container in &containers {
                container.idle().await;
            }
            self.0.template.flush().await;
            if containers.iter().all(|container| container.is_idle()) {
                return;
            }
        }
    }

    /// Asks the broker, for each queue of each running listener, whether work is left. `None` is a subscription that
    /// ended meanwhile, or a paused or stopped listener that still holds a message. The test kit builds its wait for
    /// idleness on this. Cancelling it has no effect on the listeners.
    pub async fn probe(&self) -> Vec<Option<Probe>> {
        futures::future::join_all(self.containers().iter().map(|container| container.probe())).await.concat()
    }

    pub(super) fn containers(&self) -> Vec<Arc<Container>> {
        self.0.registry.lock().containers.clone()
    }

    pub(super) fn forget(&self, container: &Arc<Container>) {
        container.mark_removed();
        self.0.registry.lock().containers.retain(|other| !Arc::ptr_eq(other, container));
    }

    pub(super) fn is_shut_down(&self) -> bool {
        self.0.registry.lock().shut_down
    }

    /// After this no listener starts.
    pub(super) fn begin_shutdown(&self) -> Vec<Arc<Container>> {
        self.0.registry.lock().shut_down = true;
        self.containers()
    }
}

struct RemoveOnDrop<'a> {
    app: &'a AppHandle,
    container: Option<Arc<Container>>,
}

impl Drop for RemoveOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(container) = &self.container {
            self.app.forget(container);
            container.abandon();
        }
    }
}

impl fmt::Debug for AppHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AppHandle").field(&self.health()).finish()
    }
}
