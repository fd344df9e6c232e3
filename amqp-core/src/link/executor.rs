//! Runs lapin's own tasks.

use std::sync::Arc;

use async_rs::{Tokio, traits::Executor, util::Task};
use tracing::{Dispatch, instrument::WithSubscriber};

use super::bell::Bell;

#[derive(Clone, Debug)]
pub(super) struct LapinExecutor {
    pub(super) tokio: Tokio,
    pub(super) bell: Arc<Bell>,
    pub(super) silent: bool,
}

impl Executor for LapinExecutor {
    type Task<T: Send + 'static> = <Tokio as Executor>::Task<T>;

    fn block_on<T, F: Future<Output = T>>(&self, future: F) -> T {
        self.tokio.block_on(future)
    }

    fn spawn<T: Send + 'static, F: Future<Output = T> + Send + 'static>(&self, future: F) -> Task<Self::Task<T>> {
        let bell = self.bell.clone();
        let future = async move {
            let output = bell.attend(future).await;
            // Its last step may have closed the connection.
            bell.ring();
            output
        };
        if self.silent { self.tokio.spawn(future.with_subscriber(Dispatch::none())) } else { self.tokio.spawn(future) }
    }

    fn spawn_blocking<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(&self, call: F) -> Task<Self::Task<T>> {
        self.tokio.spawn_blocking(call)
    }
}
