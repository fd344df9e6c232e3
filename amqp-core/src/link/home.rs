//! The runtime that watches a socket and runs its reader.

use std::{io, sync::Arc, thread};

use tokio::{
    runtime::{Builder, Handle, Runtime},
    sync::oneshot,
};

use super::{
    Purpose, open_transport,
    socket::{ReadHalf, SocketState, WriteHalf},
};
use crate::{Address, ConnectionSettings};

/// Waking a thread costs more than handling a small message, so what arrives is read on the thread that needs it first.
/// Deliveries go to lapin, whose thread drives a runtime of its own. Confirms go to a task of the app's runtime.
pub(super) struct Home {
    handle: Handle,
    own: Option<Runtime>,
}

impl Home {
    pub(super) async fn connect(
        settings: &ConnectionSettings,
        address: &Address,
        purpose: Purpose,
        state: Arc<SocketState>,
    ) -> io::Result<(Self, (ReadHalf, WriteHalf))> {
        if purpose != Purpose::Consuming {
            return Ok((Self { handle: Handle::current(), own: None }, open_transport(settings, address).await?));
        }
        let runtime = Builder::new_current_thread().enable_io().build()?;
        let home = Self { handle: runtime.handle().clone(), own: Some(runtime) };
        let (settings, address) = (settings.clone(), address.clone());
        let connect = async move {
            tokio::select! {
                transport = open_transport(&settings, &address) => transport,
                _ = state.ended() => Err(io::ErrorKind::ConnectionAborted.into()),
            }
        };
        // Not on the app's blocking pool, which blocking handlers may have filled.
        let (report, connected) = oneshot::channel();
        thread::Builder::new()
            .spawn(move || drop(report.send(home.block_on(connect).map(|transport| (home, transport)))))?;
        connected.await.map_err(io::Error::other)?
    }

    pub(super) fn handle(&self) -> &Handle {
        &self.handle
    }

    pub(super) fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        match &self.own {
            Some(runtime) => runtime.block_on(future),
            None => self.handle.block_on(future),
        }
    }
}

impl Drop for Home {
    /// A plain drop waits, which panics inside another runtime.
    fn drop(&mut self) {
        if let Some(runtime) = self.own.take() {
            runtime.shutdown_background();
        }
    }
}
