//! Joins the [`Machine`] to its socket.
//!
//! Both sit behind one lock, and whoever holds it may move bytes:
//!
//! - The socket's task, on the application's runtime, reads what arrives and finishes the writes that had to wait.
//! - A caller writes its own frames at once, as far as the socket takes them. So does lapin's thread.
//! - The [`keeper`] does the task's work while the application's runtime is stalled.

pub(crate) mod keeper;
mod socket;
mod state;
#[cfg(feature = "tls")]
mod tls;
mod waiters;

use std::{
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use parking_lot::Mutex;
pub use socket::connect_socket;
pub(crate) use socket::{Socket, dial};
pub(crate) use state::State;
#[cfg(feature = "tls")]
pub(crate) use tls::OwnConfig;
use tokio::sync::watch;

use crate::{BrokerError, OpenOptions};

/// However slow the link is, a call ends after this many times its time-out.
const MOST_TIMEOUTS: u32 = 10;

/// What a connection's owner waits for.
#[derive(Clone, Default)]
pub(crate) struct Status {
    pub(crate) blocked: Option<String>,
    pub(crate) end: Option<BrokerError>,
}

pub(crate) struct Driver {
    state: Mutex<State>,
    pub(crate) status: watch::Sender<Status>,
    call_timeout: Duration,
    /// With no heartbeat asked for, a call is the first chance to notice a dead peer.
    has_heartbeat: bool,
}

/// Cuts the connection when it is dropped.
pub(crate) struct CutOnDrop(pub(crate) Arc<Driver>);

impl Drop for CutOnDrop {
    fn drop(&mut self) {
        self.0.cut(BrokerError::Closed);
    }
}

impl Driver {
    /// Starts the socket's task on the current runtime.
    pub(crate) fn start(socket: Box<dyn Socket>, options: &OpenOptions) -> Arc<Self> {
        let mut state = State::new(socket);
        state.machine.refusal_log = options.refusal_log.as_ref().map(|log| log.for_user(&options.username));
        let driver = Arc::new(Self {
            state: Mutex::new(state),
            status: watch::Sender::default(),
            call_timeout: options.call_timeout,
            has_heartbeat: !options.heartbeat.is_zero(),
        });
        // A runtime that shuts down drops the task. The broker must then get its deliveries back.
        let task = CutOnDrop(driver.clone());
        tokio::spawn(poll_fn(move |cx| task.0.poll_socket(cx)));
        driver
    }

    /// Runs `step` under the lock, and then wakes whoever waits for something that it changed.
    pub(crate) fn with<T>(&self, step: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = step(&mut state);
        let woken = state.finish_step(&self.status);
        drop(state);
        woken.into_iter().for_each(Waker::wake);
        result
    }

    /// Ready once the connection has ended.
    fn poll_socket(&self, cx: &mut Context<'_>) -> Poll<()> {
        // The lock is let go after each read, so that consumers can start on what has come.
        while self.with(|state| state.step_on_runtime(cx)) {}
        if self.status.borrow().end.is_some() { Poll::Ready(()) } else { Poll::Pending }
    }

    pub(crate) fn cut(&self, reason: BrokerError) {
        self.with(|state| state.machine.cut(reason));
    }

    pub(crate) async fn ended(&self) -> BrokerError {
        let mut status = self.status.subscribe();
        let ended = status.wait_for(|status| status.end.is_some()).await;
        ended.ok().and_then(|status| status.end.clone()).unwrap_or(BrokerError::Closed)
    }

    /// Waits for a call's answer, the connection's end or the deadline. A late call leaves the connection alone.
    pub(crate) async fn answer<T>(&self, call: impl Future<Output = Result<T, BrokerError>>) -> Result<T, BrokerError> {
        tokio::select! {
            biased;
            result = call => result.map_err(|error| self.true_reason(error)),
            reason = self.ended() => Err(reason),
            () = self.call_deadline() => Err(self.time_out()),
        }
    }

    /// On a slow link an answer waits behind the deliveries before it. That time does not count, or each new try would
    /// ask for more deliveries to wait behind.
    async fn call_deadline(&self) {
        let transfer_time = || self.state.lock().machine.transfer_time();
        let at_start = transfer_time();
        let mut waited = Duration::ZERO;
        loop {
            let limit = self.call_timeout.saturating_add(transfer_time() - at_start);
            let left = limit.min(self.call_timeout.saturating_mul(MOST_TIMEOUTS)).saturating_sub(waited);
            if left.is_zero() {
                return;
            }
            tokio::time::sleep(left).await;
            waited += left;
        }
    }

    /// lapin knows only that its stream has ended, and not why.
    fn true_reason(&self, error: BrokerError) -> BrokerError {
        match (&error, &self.status.borrow().end) {
            (BrokerError::Disconnected(_), Some(reason)) => reason.clone(),
            _ => error,
        }
    }

    fn time_out(&self) -> BrokerError {
        let error = BrokerError::TimedOut(self.call_timeout);
        self.with(|state| {
            if !self.has_heartbeat && state.machine.is_mute(state.now(), self.call_timeout) {
                state.machine.cut(error.clone());
            }
        });
        error
    }
}
