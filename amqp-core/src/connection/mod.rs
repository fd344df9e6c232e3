//! The two supervised connections of an app, and what they share.

mod handle;
mod supervisor;

use std::{
    collections::HashSet,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

pub use handle::Connection;
use parking_lot::{Mutex, RwLock};
use serde::Serialize;
use tokio::sync::broadcast;

use crate::{ConnectError, ConnectionHealth, Event, Events, Queue, RabbitConfig, Topology, link::Purpose};

const EVENT_BUFFER: usize = 1024;

/// Publishing and consuming use separate connections, so a broker that blocks publishers still gets acks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ConnectionRole {
    /// Sends and requests.
    Publishing,
    /// Listeners, receives and declarations. It owns the exclusive queues.
    Consuming,
}

impl ConnectionRole {
    fn purpose(self) -> Purpose {
        match self {
            Self::Publishing => Purpose::Publishing,
            Self::Consuming => Purpose::Consuming,
        }
    }

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Publishing => "publishing",
            Self::Consuming => "consuming",
        }
    }
}

impl fmt::Display for ConnectionRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Each connection opens at its first use. Both close when the last clone is dropped.
#[derive(Clone)]
#[doc(hidden)]
pub struct Connections(Arc<Pair>);

struct Pair {
    context: Arc<Context>,
    publishing: Connection,
    consuming: Connection,
}

/// What the supervisors share with the admin.
pub(crate) struct Context {
    pub(crate) config: RabbitConfig,
    /// What is declared again after each reconnect.
    pub(crate) declared: Mutex<Declared>,
    /// The delayed exchanges that the broker's plugin has taken.
    pub(crate) plugin_exchanges: RwLock<HashSet<String>>,
    /// Grows whenever something that was declared may have gone.
    pub(crate) epoch: AtomicU64,
    events: broadcast::Sender<Event>,
}

#[derive(Clone, Default)]
pub(crate) struct Declared {
    /// The user's topology, which follows the configured mode.
    pub(crate) app: Topology,
    /// The exits of the delay ladder, whose destinations may be gone for good.
    pub(crate) best_effort: Topology,
}

impl Context {
    fn emit(&self, event: Event) {
        // It fails only when nobody listens.
        let _ = self.events.send(event);
    }
}

impl Connections {
    pub fn new(config: RabbitConfig) -> Result<Self, ConnectError> {
        config.validate()?;
        let context = Arc::new(Context {
            config,
            declared: Mutex::default(),
            plugin_exchanges: RwLock::default(),
            epoch: AtomicU64::new(0),
            events: broadcast::Sender::new(EVENT_BUFFER),
        });
        let consuming = supervisor::spawn(context.clone(), ConnectionRole::Consuming, None);
        let publishing = supervisor::spawn(context.clone(), ConnectionRole::Publishing, Some(consuming.watch()));
        Ok(Self(Arc::new(Pair { context, publishing, consuming })))
    }

    pub fn publishing(&self) -> &Connection {
        &self.0.publishing
    }

    pub fn consuming(&self) -> &Connection {
        &self.0.consuming
    }

    pub fn config(&self) -> &RabbitConfig {
        &self.0.context.config
    }

    pub(crate) fn context(&self) -> &Arc<Context> {
        &self.0.context
    }

    pub fn events(&self) -> Events {
        Events::new(self.0.context.events.subscribe())
    }

    pub fn emit(&self, event: Event) {
        self.0.context.emit(event);
    }

    pub fn health(&self) -> Vec<ConnectionHealth> {
        [self.publishing(), self.consuming()].into_iter().filter_map(Connection::health).collect()
    }

    /// The queue as this app declared it.
    pub fn declared_queue(&self, name: &str) -> Option<Queue> {
        self.0.context.declared.lock().app.queue(name).cloned()
    }

    /// All that this app has declared.
    pub fn declared_topology(&self) -> Topology {
        self.0.context.declared.lock().app.clone()
    }

    pub fn is_plugin_exchange(&self, name: &str) -> bool {
        self.0.context.plugin_exchanges.read().contains(name)
    }

    /// What was seen on the broker at an earlier epoch has to be checked again.
    pub fn epoch(&self) -> u64 {
        self.0.context.epoch.load(Ordering::Relaxed)
    }

    /// Waits at most `patience` for the broker's goodbye.
    pub async fn close(&self, patience: Duration) {
        tokio::join!(self.publishing().close(patience), self.consuming().close(patience));
    }
}

impl fmt::Debug for Connections {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.health()).finish()
    }
}
