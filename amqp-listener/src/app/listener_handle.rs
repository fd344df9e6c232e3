//! Controlling one listener.

use std::{fmt, sync::Arc};

use amqp_core::time::deadline;
use amqp_template::ListenerHealth;

use crate::{AppHandle, ShutdownError, StartError, container::Container};

/// One listener of a running app, from [`AppHandle::listener`].
#[derive(Clone)]
pub struct ListenerHandle {
    pub(super) app: AppHandle,
    pub(super) container: Arc<Container>,
}

impl ListenerHandle {
    /// Its id.
    pub fn id(&self) -> &str {
        &self.container.plan.id
    }

    /// Its health, now.
    pub fn health(&self) -> ListenerHealth {
        self.container.health()
    }

    /// Starts or resumes it, and returns once it is subscribed. After an error it is stopped.
    ///
    /// During an outage this returns after the configured `rpc_timeout`, and the listener subscribes when it can. It
    /// starts even if this is cancelled.
    pub async fn start(&self) -> Result<(), StartError> {
        let this = self.clone();
        let shut_down =
            || StartError::InvalidListener { listener: self.id().into(), reason: "the app is shut down".into() };
        let starting = tokio::spawn(async move {
            let subscribed = if this.app.is_shut_down() { Ok(()) } else { this.container.subscribe().await };
            if subscribed.is_err() || this.app.is_shut_down() {
                let _ = this.stop().await;
                return subscribed.map(|()| false);
            }
            this.container.dispatch();
            Ok(true)
        });
        starting.await.unwrap_or(Ok(false))?.then_some(()).ok_or_else(shut_down)
    }

    /// The same as [`start`](Self::start).
    pub async fn resume(&self) -> Result<(), StartError> {
        self.start().await
    }

    /// Stops new deliveries, and hands back those that wait. Running handlers go on, so one of them may call this.
    ///
    /// An auto-delete queue that the app declared keeps its consumer, and so its messages.
    pub async fn pause(&self) {
        self.container.pause().await;
    }

    /// Stops new deliveries, and waits for running handlers, for up to the configured `shutdown_timeout`.
    pub async fn stop(&self) -> Result<(), ShutdownError> {
        let finished = self.container.stop(deadline(self.container.plan.shutdown_timeout)).await;
        finished.then_some(()).ok_or_else(|| ShutdownError::Unfinished(vec![self.id().to_owned()]))
    }

    /// Stops it, and takes it out of the app, which frees its id.
    pub async fn remove(self) -> Result<(), ShutdownError> {
        self.app.forget(&self.container);
        self.stop().await
    }

    /// How many messages it handles at once.
    pub fn concurrency(&self) -> u16 {
        self.container.concurrency()
    }

    /// Changes how many messages it handles at once, to at least 1. The prefetch follows.
    pub fn set_concurrency(&self, concurrency: u16) {
        self.container.set_concurrency(concurrency);
    }
}

impl fmt::Debug for ListenerHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ListenerHandle").field(&self.health()).finish()
    }
}
