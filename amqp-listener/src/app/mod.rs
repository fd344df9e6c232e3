//! Putting an app together, and starting it.

mod error;
mod handle;
mod listener_handle;
mod running;

use std::{collections::HashSet, fmt, sync::Arc};

use amqp_core::{AdminError, RabbitConfig, RetryPolicy, Topology};
use amqp_template::{RabbitTemplate, SharedParts};
pub use error::{ShutdownError, StartError};
pub use handle::AppHandle;
pub use listener_handle::ListenerHandle;
pub use running::{RunningApp, stop_signal};

use crate::{
    Listener,
    container::Container,
    listener::{Hooks, Plan, hook_setters},
};

type Configure = Box<dyn FnOnce(RabbitTemplate) -> RabbitTemplate + Send + Sync>;

/// A topology, listeners and their state, ready to be started.
///
/// ```
/// # use {amqp_core::*, amqp_listener::*, amqp_template::*}; use tokio::sync::mpsc;
/// async fn on_greeting(text: String, State(seen): State<mpsc::Sender<String>>) -> Result<(), BoxError> {
///     Ok(seen.send(text).await?)
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), BoxError> {
/// # let broker = amqp_broker::Broker::start().await?;
/// let (seen, mut greetings) = mpsc::channel::<String>(1);
/// let app = RabbitApp::new(RabbitConfig::from_url(broker.url())?)
///     .topology(QueueBuilder::durable("greetings"))
///     .state(seen)
///     .listener(Listener::new(on_greeting).queues("greetings"))
///     .start()
///     .await?;
///
/// app.template().convert_and_send("", "greetings", "hello").await?;
/// assert_eq!(greetings.recv().await.as_deref(), Some("hello"));
/// app.shutdown().await?;
/// # Ok(()) }
/// ```
#[must_use = "an app does nothing until it is started"]
pub struct RabbitApp {
    config: RabbitConfig,
    topology: Topology,
    listeners: Vec<Listener>,
    configure_template: Vec<Configure>,
    hooks: Hooks,
}

impl RabbitApp {
    /// An app with no topology and no listeners.
    pub fn new(config: RabbitConfig) -> Self {
        Self {
            config,
            topology: Topology::new(),
            listeners: Vec::new(),
            configure_template: Vec::new(),
            hooks: Hooks::default(),
        }
    }

    /// Changes the configuration.
    pub fn configure(self, change: impl FnOnce(RabbitConfig) -> RabbitConfig) -> Self {
        Self { config: change(self.config), ..self }
    }

    /// Adds to what is declared at the start, and after each reconnect.
    pub fn topology(mut self, topology: impl Into<Topology>) -> Self {
        self.topology.merge(topology.into());
        self
    }

    /// Adds a listener.
    pub fn listener(self, listener: Listener) -> Self {
        self.listeners([listener])
    }

    /// Adds several listeners, such as those of an annotated `impl` block.
    pub fn listeners(mut self, listeners: impl IntoIterator<Item = Listener>) -> Self {
        self.listeners.extend(listeners);
        self
    }

    /// Sets the retry policy of the listeners that have none of their own.
    pub fn retry(mut self, policy: RetryPolicy) -> Self {
        self.config.listener.retry = Some(policy);
        self
    }

    /// Gives the app's template its callbacks, post-processors and converters. Listeners use that template too.
    pub fn configure_template(
        mut self,
        change: impl FnOnce(RabbitTemplate) -> RabbitTemplate + Send + Sync + 'static,
    ) -> Self {
        self.configure_template.push(Box::new(change));
        self
    }

    hook_setters!();

    /// Checks the listeners and the topology, connects, declares and subscribes. Handlers run only if all that works.
    ///
    /// It waits up to the configured `startup_timeout` for a broker, and fails at once on anything that waiting cannot
    /// cure. If it is cancelled, nothing keeps running.
    pub async fn start(self) -> Result<RunningApp, StartError> {
        let Self { config, mut topology, listeners, configure_template, hooks } = self;
        let template = RabbitTemplate::new(config)?;
        let connections = template.connections().clone();
        let template = configure_template.into_iter().fold(template, |template, change| change(template));

        let crash_guard = Arc::default();
        let (mut ids, mut containers) = (HashSet::new(), Vec::new());
        for listener in listeners {
            let plan = Plan::new(listener, &hooks, &template, |id| ids.contains(id))?;
            ids.insert(plan.id.clone());
            topology.merge(plan.topology.clone());
            containers.push(Container::new(plan, Arc::clone(&crash_guard)));
        }
        topology.validate().map_err(AdminError::from)?;

        let app = RunningApp::new(AppHandle::new(template, hooks, crash_guard, containers.clone()));
        let timeout = connections.config().connection.startup_timeout;
        containers.retain(|container| container.plan.auto_startup);
        let started = async {
            tokio::try_join!(connections.consuming().open(timeout), connections.publishing().open(timeout))?;
            connections.admin().declare(topology).await?;
            futures::future::try_join_all(containers.iter().map(Container::subscribe)).await
        };
        if let Err(error) = started.await {
            let _ = app.shutdown().await;
            return Err(error);
        }
        containers.iter().for_each(Container::dispatch);
        prepare_recoverers(app.containers());
        Ok(app)
    }
}

/// In the background and one queue at a time, so that it holds up no start and needs few channels.
fn prepare_recoverers(containers: Vec<Arc<Container>>) {
    tokio::spawn(async move {
        for container in containers {
            let plan = &container.plan;
            for queue in &plan.queues {
                plan.recoverer.prepare(queue, &plan.template).await;
            }
        }
    });
}

impl fmt::Debug for RabbitApp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RabbitApp")
            .field("config", &self.config)
            .field("listeners", &self.listeners)
            .finish_non_exhaustive()
    }
}
