//! A crash returns the deliveries of every listener of the app, so they guard against its cost together.

use std::{
    collections::BTreeSet,
    sync::{Arc, Weak},
    time::Duration,
};

use amqp_template::{RabbitTemplate, SharedParts, is_renewal_refused};
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::{
    sync::OnceCell,
    time::{Instant, timeout},
};

use super::{Container, subscription::Status};

/// Handlers wait no longer than this for the broker.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(2);
const BETWEEN_CATCH_UPS: Duration = Duration::from_secs(1);

/// One for each app.
#[derive(Default)]
pub(crate) struct CrashGuard {
    listeners: Mutex<Vec<Weak<Container>>>,
    suspects: Mutex<Suspects>,
    last_catch_up: Mutex<Option<Instant>>,
    is_renewal_refused: OnceCell<bool>,
}

#[derive(Default)]
struct Suspects {
    /// The numbers of those that are held, in the order that they came.
    held: BTreeSet<u64>,
    next_number: u64,
    /// Since when the first has been running with no other arriving.
    running_since: Option<Instant>,
}

/// Marks the delivery of a message that has been held in crashes, for as long as a listener has it.
pub(crate) struct Suspect {
    guard: Arc<CrashGuard>,
    pub(super) number: u64,
}

impl Suspect {
    /// The suspects of an app run one at a time, in the order that they came.
    pub(super) fn is_next(&self) -> bool {
        self.guard.suspects.lock().held.first() == Some(&self.number)
    }

    /// Call it before the handler. Suspects that are still on their way would get a strike for this one's crash.
    pub(super) async fn prepare_to_run(&self) {
        self.guard.catch_up().await;
        self.guard.suspects.lock().running_since = Some(Instant::now());
    }
}

impl Drop for Suspect {
    fn drop(&mut self) {
        let mut suspects = self.guard.suspects.lock();
        if suspects.held.first() == Some(&self.number) {
            suspects.running_since = None;
        }
        suspects.held.remove(&self.number);
        drop(suspects);
        self.guard.listeners().iter().for_each(|listener| listener.wake_all_workers());
    }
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

    pub(super) fn new_suspect(self: &Arc<Self>) -> Arc<Suspect> {
        let mut suspects = self.suspects.lock();
        let number = suspects.next_number;
        suspects.next_number += 1;
        suspects.held.insert(number);
        suspects.running_since = suspects.running_since.map(|_| Instant::now());
        Arc::new(Suspect { guard: self.clone(), number })
    }

    /// One that has been running for a while does not count. It is likely a long job, and for as long as that ran,
    /// the real culprit would be sent on to crash the other instances.
    pub(super) fn holds_a_suspect(&self) -> bool {
        let suspects = self.suspects.lock();
        let is_long_job = suspects.running_since.is_some_and(|time| time.elapsed() > LONGEST_WAIT);
        !suspects.held.is_empty() && !is_long_job
    }

    pub(super) fn hold_all(&self) -> Hold {
        Hold::on(self.listeners())
    }

    /// Has every listener take in what is on its way, renew what needs it, and get its acks to the broker.
    async fn catch_up(&self) {
        let mut listeners = self.listeners();
        listeners.retain(|listener| listener.statuses.borrow().iter().all(|status| *status == Status::Consuming));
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
            *guard.last_catch_up.lock() = Some(Instant::now());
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
