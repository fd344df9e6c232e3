//! The apps that a test has started.

use std::{ops::Deref, sync::Arc};

use parking_lot::Mutex;

use super::Rabbit;
use crate::{
    AppHandle, ConnectionSettings, Credentials, RabbitApp, RabbitConfig, RunningApp, ShutdownError, StartError,
};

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

    /// Starts `app` on this test's broker, whatever address, virtual host and TLS settings it has. Its handlers'
    /// results are kept for the [report](Self::report), and it is shut down when the test ends.
    ///
    /// It keeps a login that was chosen: any credentials but the default `guest`/`guest`, a password file or a
    /// credentials provider. The name of a [user of this test](Self::user) stands for that user on either broker. An
    /// app with the default login, or with one by certificate, gets the login of [`config`](Self::config).
    pub async fn start(&self, app: RabbitApp) -> Result<TestApp, StartError> {
        let app = app.middleware(self.shared.calls.clone()).configure(|config| self.point_here(config));
        Ok(self.adopt(app.start().await?))
    }

    fn point_here(&self, mut config: RabbitConfig) -> RabbitConfig {
        let RabbitConfig { connection: here, clock, .. } = self.config();
        let connection = &mut config.connection;
        if has_chosen_login(connection, &here) {
            self.shared.accounts.rename_login(connection);
        } else {
            set_login(connection, here.credentials);
            connection.external_auth = here.external_auth;
        }
        connection.addresses = here.addresses;
        connection.vhost = here.vhost;
        connection.tls = here.tls;
        connection.refusal_log = here.refusal_log;
        config.clock(clock)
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

fn has_chosen_login(connection: &ConnectionSettings, here: &ConnectionSettings) -> bool {
    // The certificate goes with the TLS settings.
    if connection.external_auth {
        return false;
    }
    let is_given = connection.credentials == Credentials::default() || connection.credentials == here.credentials;
    !is_given || connection.password_file.is_some() || connection.credentials_provider.is_some()
}

/// Also clears every setting that would stand before `credentials`.
pub(super) fn set_login(connection: &mut ConnectionSettings, credentials: Credentials) {
    connection.credentials = credentials;
    connection.credentials_provider = None;
    connection.password_file = None;
    connection.external_auth = false;
}
