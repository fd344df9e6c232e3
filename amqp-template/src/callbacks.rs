//! Runs confirm and returns callbacks in order, where they cannot hold up a send.

use std::{
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use futures::{FutureExt, future::BoxFuture};
use tokio::{
    runtime::Handle,
    sync::{mpsc, oneshot},
};

use crate::{Returned, SendError};

/// Callbacks that may wait for their turn. Past it they are skipped, since sends must not wait for them.
const MAX_WAITING: usize = 1 << 18;

/// What a confirm callback is told about one send.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Confirm {
    /// What the send was given with [`correlation`](crate::SendBuilder::correlation).
    pub correlation: Option<String>,
    /// Whether the broker acked it. As in Spring, a returned message is acked too.
    pub ack: bool,
    /// Whether it was returned as unroutable.
    pub returned: bool,
    /// Why there is no ack.
    pub cause: Option<String>,
}

type Callback<T> = Arc<dyn Fn(T) -> BoxFuture<'static, ()> + Send + Sync>;

pub(crate) fn callback<T, F>(call: impl Fn(T) -> F + Send + Sync + 'static) -> Option<Callback<T>>
where
    F: Future<Output = ()> + Send + 'static,
{
    Some(Arc::new(move |event| call(event).boxed()))
}

#[derive(Clone)]
pub(crate) struct Callbacks {
    pub(crate) on_confirm: Option<Callback<Confirm>>,
    pub(crate) on_return: Option<Callback<Returned>>,
    pub(crate) runner: Runner,
}

impl Callbacks {
    pub(crate) fn notify_return(&self, outcome: &Result<(), SendError>) {
        if let (Some(on_return), Err(SendError::Unroutable(returned))) = (&self.on_return, outcome) {
            let (on_return, returned) = (on_return.clone(), Returned::clone(returned));
            self.runner.submit(async move { on_return(returned).await });
        }
    }

    pub(crate) fn notify(&self, correlation: Option<String>, outcome: &Result<(), SendError>) {
        self.notify_return(outcome);
        if let Some(on_confirm) = self.on_confirm.clone() {
            let returned = matches!(outcome, Err(SendError::Unroutable(_)));
            let cause = outcome.as_ref().err().filter(|_| !returned).map(SendError::to_string);
            let confirm = Confirm { correlation, ack: cause.is_none(), returned, cause };
            self.runner.submit(async move { on_confirm(confirm).await });
        }
    }
}

#[derive(Clone)]
pub(crate) struct Runner {
    calls: mpsc::Sender<BoxFuture<'static, ()>>,
    skipped: Arc<AtomicUsize>,
}

impl Runner {
    pub(crate) fn spawn() -> Self {
        let (calls, mut waiting) = mpsc::channel::<BoxFuture<'static, ()>>(MAX_WAITING);
        tokio::spawn(async move {
            let mut burst = Vec::new();
            while waiting.recv_many(&mut burst, 1024).await > 0 {
                // A callback may block its thread as well as await, so it gets one that no send needs.
                let (burst, (alive, runtime_gone)) = (std::mem::take(&mut burst), oneshot::channel::<()>());
                let run = futures::future::select(run_in_order(burst).boxed(), runtime_gone);
                let _ = tokio::task::spawn_blocking(move || drop(Handle::current().block_on(run))).await;
                drop(alive);
            }
        });
        Self { calls, skipped: Arc::default() }
    }

    fn submit(&self, call: impl Future<Output = ()> + Send + 'static) {
        if self.calls.try_send(call.boxed()).is_err() {
            let skipped = self.skipped.fetch_add(1, Ordering::Relaxed) + 1;
            if skipped.is_power_of_two() {
                tracing::error!(skipped, "callbacks are {MAX_WAITING} behind; skipping new ones until they catch up");
            }
        }
    }

    /// Waits for the callbacks that are due now.
    pub(crate) async fn flush(&self) {
        let (reached, wait) = oneshot::channel::<()>();
        if self.calls.send(async move { drop(reached) }.boxed()).await.is_ok() {
            let _ = wait.await;
        }
    }
}

async fn run_in_order(calls: Vec<BoxFuture<'static, ()>>) {
    for call in calls {
        if AssertUnwindSafe(call).catch_unwind().await.is_err() {
            tracing::error!("a confirm or returns callback panicked; the others go on");
        }
    }
}
