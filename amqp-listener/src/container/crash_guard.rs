//! A crash returns the deliveries of every listener of the app, so they guard against its cost together.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use amqp_template::{RabbitTemplate, SharedParts, is_renewal_refused};
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::{
    sync::{MutexGuard, OnceCell},
    time::{Instant, timeout},
};

use super::Container;

/// Handlers wait no longer than this for the broker.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(2);
pub(super) const RECHECK: Duration = Duration::from_millis(10);
/// The suspect that is to go first may itself wait for a handler that is stuck.
const LONGEST_PRECEDENCE: Duration = Duration::from_secs(60);
const BETWEEN_CATCH_UPS: Duration = Duration::from_secs(1);

/// One for each app.
#[derive(Default)]
pub(crate) struct CrashGuard {
    listeners: Mutex<Vec<Weak<Container>>>,
    /// Held while a suspect runs.
    turn: tokio::sync::Mutex<()>,
    /// Each [`Suspect`] holds a clone.
    suspects: Arc<()>,
    /// So does each whose next return would be a strike.
    at_stake: Arc<()>,
    /// When the latest turn began, or a suspect with a strike at stake arrived.
    last_risk: Mutex<Option<Instant>>,
    last_catch_up: Mutex<Option<Instant>>,
    is_renewal_refused: OnceCell<bool>,
}

/// Marks the delivery of a message that has been held in crashes, for as long as a listener has it.
#[derive(Clone)]
pub(crate) struct Suspect {
    _counted: Arc<()>,
    at_stake: Option<Arc<()>>,
}

/// No handler of these listeners starts until it is dropped.
pub(super) struct Hold(Vec<Arc<Container>>);

impl Hold {
    pub(super) fn on(listeners: Vec<Arc<Container>>) -> Self {
        listeners.iter().for_each(|listener| listener.backlog.lock().holds += 1);
        Self(listeners)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        for listener in &self.0 {
            listener.backlog.lock().holds -= 1;
            listener.wake_all_workers();
        }
    }
}

impl CrashGuard {
    pub(super) fn register(&self, listener: &Arc<Container>) {
        let mut listeners = self.listeners.lock();
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(Arc::downgrade(listener));
    }

    fn listeners(&self) -> Vec<Arc<Container>> {
        self.listeners.lock().iter().filter_map(Weak::upgrade).collect()
    }

    pub(super) fn new_suspect(&self, is_at_stake: bool) -> Suspect {
        if is_at_stake {
            *self.last_risk.lock() = Some(Instant::now());
        }
        Suspect { _counted: self.suspects.clone(), at_stake: is_at_stake.then(|| self.at_stake.clone()) }
    }

    /// Waits until a suspect may run. One with a strike at stake goes first, so that no other can earn it that strike.
    pub(super) async fn take_turn(&self, suspect: &Suspect) -> MutexGuard<'_, ()> {
        let others_go_first = async {
            while suspect.at_stake.is_none() && Arc::strong_count(&self.at_stake) > 1 {
                tokio::time::sleep(RECHECK).await;
            }
        };
        let _ = timeout(LONGEST_PRECEDENCE, others_go_first).await;
        let turn = self.turn.lock().await;
        *self.last_risk.lock() = Some(Instant::now());
        // Those that are still on their way would be blamed for its crash too.
        self.catch_up().await;
        turn
    }

    /// One that has been running for a while does not count. It is likely a long job, and for as long as that ran,
    /// the real culprit would be sent on to crash the other instances.
    pub(super) fn holds_a_suspect(&self) -> bool {
        let is_running = self.turn.try_lock().is_err();
        let is_long_job = is_running && self.last_risk.lock().is_some_and(|time| time.elapsed() > LONGEST_WAIT);
        Arc::strong_count(&self.suspects) > 1 && !is_long_job
    }

    pub(super) fn hold_all(&self) -> Hold {
        Hold::on(self.listeners())
    }

    /// Has every listener take in what is on its way, renew what needs it, and get its acks to the broker.
    pub(super) async fn catch_up(&self) {
        let listeners = self.listeners();
        let _ = timeout(LONGEST_WAIT, join_all(listeners.iter().map(|listener| listener.probe()))).await;
    }

    /// Redeliveries have begun to arrive. One may have crashed another process, and others may near their limit.
    pub(super) fn catch_up_before_they_run(self: &Arc<Self>, listener: &Arc<Container>) {
        let mut last = self.last_catch_up.lock();
        if last.is_some_and(|last| last.elapsed() < BETWEEN_CATCH_UPS) {
            return;
        }
        *last = Some(Instant::now());
        let (guard, hold) = (self.clone(), Hold::on(vec![listener.clone()]));
        tokio::spawn(async move {
            guard.catch_up().await;
            drop(hold);
        });
    }

    /// It asks once. `false` if the broker does not tell in good time, as during an alarm.
    pub(super) async fn is_renewal_refused(&self, template: &RabbitTemplate) -> bool {
        let ask = async || {
            template.connections().publishing().obstacle().is_none()
                && timeout(LONGEST_WAIT, is_renewal_refused(template)).await.unwrap_or(false)
        };
        *self.is_renewal_refused.get_or_init(ask).await
    }
}
