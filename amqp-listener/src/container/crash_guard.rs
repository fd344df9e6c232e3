//! A crash returns the deliveries of every listener of the app, so they guard against its cost together.

use std::{
    collections::BTreeSet,
    sync::{Arc, Weak},
    time::Duration,
};

use amqp_core::BrokerError;
use amqp_template::{History, LOWEST_LIMIT, RabbitTemplate, SharedParts, is_renewal_refused};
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
    /// The numbers of those that are held. The lowest runs next.
    held: BTreeSet<u64>,
    next_number: u64,
}

/// Marks the delivery of a message that has been held in crashes, for as long as a listener has it.
pub(crate) struct Suspect {
    guard: Arc<CrashGuard>,
    pub(super) number: u64,
    /// It could not be renewed, so a return may be its last.
    pub(super) cannot_go_back: bool,
    /// It cannot go back, and has no return to spare either.
    pub(super) is_at_limit: bool,
}

impl Suspect {
    /// The suspects of an app run one at a time.
    pub(super) fn is_next(&self) -> bool {
        self.guard.suspects.lock().held.first() == Some(&self.number)
    }

    /// Call it before the handler. Suspects that are still on their way would get a strike for this one's crash.
    pub(super) async fn prepare_to_run(&self) {
        self.guard.catch_up().await;
    }
}

impl Drop for Suspect {
    fn drop(&mut self) {
        self.guard.suspects.lock().held.remove(&self.number);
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

    pub(super) fn new_suspect(self: &Arc<Self>, history: History, cannot_go_back: bool) -> Arc<Suspect> {
        let mut suspects = self.suspects.lock();
        // Messages that make way together keep their order, so those behind the culprit would never get their turn.
        // One that has been returned has more to lose, and is never put last.
        let runs_in_reverse = history.made_way % 2 == 1 && history.returns == 0;
        let number = if runs_in_reverse { u64::MAX - suspects.next_number } else { suspects.next_number };
        suspects.next_number += 1;
        suspects.held.insert(number);
        let is_at_limit = cannot_go_back && history.returns >= LOWEST_LIMIT;
        Arc::new(Suspect { guard: self.clone(), number, cannot_go_back, is_at_limit })
    }

    pub(super) fn holds_a_suspect(&self) -> bool {
        !self.suspects.lock().held.is_empty()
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

    /// Whether the user lacks the right, or the broker takes no message now.
    pub(super) async fn cannot_renew(&self, template: &RabbitTemplate) -> bool {
        let ask = async || {
            tokio::select! {
                biased;
                _ = timeout(LONGEST_WAIT, blocked(template)) => Err(()),
                is_refused = is_renewal_refused(template) => Ok(is_refused),
            }
        };
        self.is_renewal_refused.get_or_try_init(ask).await != Ok(&false)
    }
}

/// Waits for an alarm. The broker tells of one only once something is sent.
pub(super) async fn blocked(template: &RabbitTemplate) -> BrokerError {
    loop {
        if let Some(blocked @ BrokerError::Blocked(_)) = template.connections().publishing().obstacle() {
            return blocked;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
