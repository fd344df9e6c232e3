//! The two supervised connections of an app, and what they share.

mod declared;
mod login;
mod pool;
mod queue_type;
mod refresh;
mod status;
mod supervised;
mod supervisor;

use std::{
    collections::{HashMap, HashSet},
    fmt,
    sync::{
        Arc, LazyLock, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use amqp_transport::TopologyChannel;
pub(crate) use login::{open_connection, open_raw_channel};
use parking_lot::{Mutex, RwLock};
pub use pool::{ChannelPool, Slot};
pub use queue_type::{QueueType, refusal_ends_connection};
pub use status::{ConnectionEvent, ConnectionHealth, ConnectionRole};
pub use supervised::SupervisedConnection;

use crate::{ConnectError, RabbitAdmin, RabbitConfig, Topology};

/// A publishing and a consuming connection, each with a task that reopens it and declares the topology again.
///
/// Each opens at its first use. Both close when the last clone is dropped.
#[derive(Clone)]
pub struct Connections(Arc<Pair>);

struct Pair {
    context: Arc<Context>,
    publishing: SupervisedConnection,
    consuming: SupervisedConnection,
}

/// What the supervisors share with the admin.
pub(crate) struct Context {
    pub(crate) config: RabbitConfig,
    /// The app's topology, which is declared again after each reconnect.
    pub(crate) declared: Mutex<Topology>,
    /// The delayed exchanges that the broker's plugin has taken.
    pub(crate) plugin_exchanges: RwLock<HashSet<String>>,
    /// Grows whenever something that was declared may have gone.
    pub(crate) epoch: AtomicU64,
    /// What the broker has said of queues' types, and in which epoch.
    queue_types: Mutex<HashMap<String, (u64, QueueType)>>,
    pub(crate) admin_channels: ChannelPool<TopologyChannel>,
    /// The user of the first login.
    first_username: OnceLock<String>,
    on_event: Box<dyn Fn(ConnectionRole, ConnectionEvent) + Send + Sync>,
}

impl Connections {
    /// Checks the configuration, and starts the supervisors on the current runtime. They call `on_event`, which must
    /// not block.
    pub fn new(
        config: RabbitConfig,
        on_event: impl Fn(ConnectionRole, ConnectionEvent) + Send + Sync + 'static,
    ) -> Result<Self, ConnectError> {
        config.validate()?;
        let context = Arc::new(Context {
            config,
            declared: Mutex::default(),
            plugin_exchanges: RwLock::default(),
            epoch: AtomicU64::new(0),
            queue_types: Mutex::default(),
            admin_channels: ChannelPool::default(),
            first_username: OnceLock::new(),
            on_event: Box::new(on_event),
        });
        let consuming = supervisor::spawn(context.clone(), ConnectionRole::Consuming, None);
        let publishing = supervisor::spawn(context.clone(), ConnectionRole::Publishing, Some(consuming.watch()));
        Ok(Self(Arc::new(Pair { context, publishing, consuming })))
    }

    /// The connection for whatever publishes.
    pub fn publishing(&self) -> &SupervisedConnection {
        &self.0.publishing
    }

    /// The connection for everything else.
    pub fn consuming(&self) -> &SupervisedConnection {
        &self.0.consuming
    }

    /// The configuration that they were made with.
    pub fn config(&self) -> &RabbitConfig {
        &self.0.context.config
    }

    /// An admin that works on the consuming connection.
    pub fn admin(&self) -> RabbitAdmin {
        RabbitAdmin::on(self.clone())
    }

    /// The health of each connection that has been asked for.
    pub fn health(&self) -> Vec<ConnectionHealth> {
        [self.publishing(), self.consuming()].into_iter().filter_map(SupervisedConnection::health).collect()
    }

    /// Whether the exchange was declared as a delayed one, and the broker's plugin has taken it.
    pub fn is_plugin_exchange(&self, name: &str) -> bool {
        self.0.context.plugin_exchanges.read().contains(name)
    }

    /// Whether the login has a user name. A token or a certificate may come with none.
    pub fn has_username(&self) -> bool {
        !self.config().connection.external_auth && !self.username().is_empty()
    }

    fn username(&self) -> &str {
        self.0.context.first_username.get().unwrap_or(&self.config().connection.credentials.username)
    }

    /// A name that the instances of a service share: the user of the first login, or else the connection's name, or
    /// else the program's.
    pub fn login_name(&self) -> &str {
        static PROGRAM: LazyLock<String> = LazyLock::new(|| {
            let path = std::env::current_exe().unwrap_or_default();
            path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
        });
        if self.has_username() {
            return self.username();
        }
        self.config().connection.name.as_deref().unwrap_or(&PROGRAM)
    }

    /// A number that grows at each reconnect and each deletion. What was seen on the broker before may be gone then.
    pub fn epoch(&self) -> u64 {
        self.0.context.epoch.load(Ordering::Relaxed)
    }

    /// Closes both for good, and waits at most `timeout` for the broker's goodbye. They close even if this is cancelled.
    pub async fn close(&self, timeout: Duration) {
        tokio::join!(self.publishing().close(timeout), self.consuming().close(timeout));
    }

    pub(crate) fn context(&self) -> &Arc<Context> {
        &self.0.context
    }
}

impl fmt::Debug for Connections {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.health()).finish()
    }
}
