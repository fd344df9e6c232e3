//! lapin logs several errors for each failed attempt, each lost connection and each closed channel. We report those
//! once, with what happens next, so its lines are kept only for someone who has turned on `lapin=debug`.

use std::cell::RefCell;

use async_rs::{Tokio, traits::Executor, util::Task};
use tracing::{Dispatch, Level, dispatcher::DefaultGuard, enabled, instrument::WithSubscriber};

/// Ask on a thread that is not silenced.
pub(super) fn would_be_noise() -> bool {
    enabled!(target: "lapin", Level::ERROR) && !enabled!(target: "lapin", Level::DEBUG)
}

/// For lapin's I/O thread, which ends with its connection.
pub(super) fn silence_this_thread() {
    thread_local!(static SILENCE: RefCell<Option<DefaultGuard>> = const { RefCell::new(None) });
    SILENCE.set(Some(tracing::dispatcher::set_default(&Dispatch::none())));
}

/// Runs lapin's tasks.
#[derive(Clone, Debug)]
pub(super) struct QuietExecutor {
    pub(super) tokio: Tokio,
    pub(super) silent: bool,
}

impl Executor for QuietExecutor {
    type Task<T: Send + 'static> = <Tokio as Executor>::Task<T>;

    fn block_on<T, F: Future<Output = T>>(&self, future: F) -> T {
        self.tokio.block_on(future)
    }

    fn spawn<T: Send + 'static, F: Future<Output = T> + Send + 'static>(&self, future: F) -> Task<Self::Task<T>> {
        if self.silent { self.tokio.spawn(future.with_subscriber(Dispatch::none())) } else { self.tokio.spawn(future) }
    }

    fn spawn_blocking<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(&self, call: F) -> Task<Self::Task<T>> {
        self.tokio.spawn_blocking(call)
    }
}
