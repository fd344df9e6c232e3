//! The owner of a running app, and its shutdown.

use std::{io, ops::Deref, time::Duration};

use amqp_core::time::deadline;
use amqp_template::SharedParts;
use tokio::time::Instant;

use crate::{AppHandle, ShutdownError, listener::Plan};

/// How long the broker gets to answer the close: what is left until the deadline, within these bounds.
const LEAST_GOODBYE: Duration = Duration::from_millis(100);
const LONGEST_GOODBYE: Duration = Duration::from_secs(2);
/// Sends that are under way get this long for their confirms, even if handlers have used up the time.
const LEAST_FLUSH: Duration = Duration::from_millis(500);

/// A started app. It has all the methods of [`AppHandle`]. Dropping it stops the listeners without waiting for them.
#[derive(Debug)]
#[must_use = "dropping a running app stops its listeners"]
pub struct RunningApp(AppHandle);

impl RunningApp {
    pub(super) fn new(handle: AppHandle) -> Self {
        Self(handle)
    }

    /// A handle that can be cloned and shared.
    pub fn handle(&self) -> AppHandle {
        self.0.clone()
    }

    /// Runs until SIGTERM or Ctrl-C, then [shuts down](Self::shutdown).
    pub async fn run_until_signal(self) -> Result<(), ShutdownError> {
        let signalled = stop_signal().await;
        self.shutdown().await.and(signalled.map_err(ShutdownError::Signal))
    }

    /// Runs until `stop` resolves, then [shuts down](Self::shutdown).
    pub async fn run_until(self, stop: impl Future) -> Result<(), ShutdownError> {
        stop.await;
        self.shutdown().await
    }

    /// Stops new deliveries, lets running handlers finish, flushes confirms and acks, and closes the connections.
    ///
    /// At the configured `shutdown_timeout`, 25 s by default, handlers are cancelled. Whatever was not handled goes
    /// back to its queue. A send that another task makes meanwhile is either confirmed or not sent. If this is cancelled,
    /// the listeners still stop.
    pub async fn shutdown(self) -> Result<(), ShutdownError> {
        let (template, started) = (self.template(), Instant::now());
        let connections = template.connections();
        let containers = self.begin_shutdown();
        let timeouts = containers.iter().map(|container| container.plan.shutdown_timeout);
        let timeout = timeouts.fold(Plan::shutdown_timeout(&connections.config().listener), Duration::max);

        let stops = containers.iter().map(|container| async {
            let finished = container.stop(deadline(container.plan.shutdown_timeout)).await;
            (!finished).then(|| container.plan.id.clone())
        });
        let unfinished: Vec<_> = futures::future::join_all(stops).await.into_iter().flatten().collect();
        let _ = tokio::time::timeout(timeout.saturating_sub(started.elapsed()), template.finish_receiving()).await;
        let time_left = timeout.saturating_sub(started.elapsed());
        let is_flushed = template.finish_sends(deadline(time_left.max(LEAST_FLUSH))).await;
        connections.close(timeout.saturating_sub(started.elapsed()).clamp(LEAST_GOODBYE, LONGEST_GOODBYE)).await;

        if !unfinished.is_empty() {
            return Err(ShutdownError::Unfinished(unfinished));
        }
        if is_flushed { Ok(()) } else { Err(ShutdownError::Unconfirmed) }
    }
}

impl Deref for RunningApp {
    type Target = AppHandle;

    fn deref(&self) -> &AppHandle {
        &self.0
    }
}

impl Drop for RunningApp {
    fn drop(&mut self) {
        self.begin_shutdown().iter().for_each(|container| container.abandon());
    }
}

/// Waits for SIGTERM or Ctrl-C. From its first poll on, neither ends the process.
#[cfg(unix)]
pub async fn stop_signal() -> io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        _ = terminate.recv() => Ok(()),
        interrupted = tokio::signal::ctrl_c() => interrupted,
    }
}

/// Waits for Ctrl-C. From its first poll on, that does not end the process.
#[cfg(not(unix))]
pub async fn stop_signal() -> io::Result<()> {
    tokio::signal::ctrl_c().await
}
