//! The apps that a test has started.

use std::{ops::Deref, sync::Arc};

use parking_lot::Mutex;

use super::Rabbit;
use crate::{AppHandle, RabbitApp, RunningApp, ShutdownError, StartError};

/// An app that runs until the test ends. It has all the methods of [`AppHandle`].
#[derive(Clone, Debug)]
pub struct TestApp {
    handle: AppHandle,
    running: Arc<Mutex<Option<RunningApp>>>,
}

impl Rabbit {
    /// An empty app on this test's broker.
    pub fn app(&self) -> RabbitApp {
        RabbitApp::new(self.config())
    }

    /// Starts `app` on this test's broker, whatever address and login it was configured with. Its handlers' results
    /// are kept for the [report](Self::report), and it is shut down when the test ends.
    pub async fn start(&self, app: RabbitApp) -> Result<TestApp, StartError> {
        let here = self.config().connection;
        let app = app.middleware(self.shared.calls.clone()).configure(|mut config| {
            let connection = &mut config.connection;
            (connection.addresses, connection.vhost, connection.tls) = (here.addresses, here.vhost, here.tls);
            (connection.credentials, connection.credentials_provider) = (here.credentials, None);
            connection.password_file = None;
            connection.external_auth = here.external_auth;
            config.clock(self.config().clock)
        });
        Ok(self.adopt(app.start().await?))
    }

    /// Takes over an app that other code has started with [`config`](Self::config). It counts as one from
    /// [`start`](Self::start), except that its handlers' results are not in the report.
    pub fn adopt(&self, app: RunningApp) -> TestApp {
        let app = TestApp { handle: app.handle(), running: Arc::new(Mutex::new(Some(app))) };
        self.shared.apps.lock().push(app.clone());
        app
    }

    pub(super) fn apps(&self) -> Vec<TestApp> {
        self.shared.apps.lock().clone()
    }
}

impl TestApp {
    /// A handle that can be given to other code.
    pub fn handle(&self) -> AppHandle {
        self.handle.clone()
    }

    /// [Shuts it down](RunningApp::shutdown) now. A second call does nothing.
    pub async fn shutdown(&self) -> Result<(), ShutdownError> {
        let Some(running) = self.running.lock().take() else { return Ok(()) };
        running.shutdown().await
    }
}

impl Deref for TestApp {
    type Target = AppHandle;

    fn deref(&self) -> &AppHandle {
        &self.handle
    }
}
