//! A running listener.
//!
//! Each queue has a subscription, which keeps a session open on a channel of its own. Sessions put jobs in the one
//! backlog, workers take them from there, and each job's receipt leads back to its session's ledger. Workers outlive
//! sessions, so concurrency and key order hold across a reconnect.

mod backlog;
mod breaker;
mod intake;
mod ledger;
mod lifecycle;
mod open_tags;
mod pause;
mod probe;
mod recovery;
mod reply;
mod retries;
mod session;
mod subscription;
mod telemetry;
mod verdict;
mod worker;

use std::sync::{Arc, atomic::AtomicBool};

use amqp_core::Value;
use amqp_template::{Event, ListenerHealth, ListenerState, SharedParts};
use backlog::Backlog;
pub(crate) use ledger::Receipt;
use parking_lot::Mutex;
pub use probe::Probe;
use subscription::Status;
use telemetry::Meters;
use tokio::sync::{Notify, oneshot, watch};

use crate::{delivery::Job, listener::Plan};

/// What the listener has been asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Running,
    Paused,
    Stopped,
}

pub(crate) struct Container {
    pub(crate) plan: Plan,
    phase: watch::Sender<Phase>,
    /// One for each queue.
    statuses: watch::Sender<Vec<Status>>,
    /// For each stream, where the first message that may be unfinished is.
    stream_offsets: Mutex<Vec<Option<Value>>>,
    /// For each queue, those who wait for a probe of it.
    probes: Mutex<Vec<Vec<oneshot::Sender<Probe>>>>,
    backlog: Mutex<Backlog>,
    work_available: Notify,
    in_flight: watch::Sender<usize>,
    /// How many deliveries are held because a copy or a reply cannot be sent, and the latest reason.
    stuck: Mutex<(usize, String)>,
    warned_of_lost_reply: AtomicBool,
    meters: Meters,
    tasks: Mutex<lifecycle::Tasks>,
    /// Held while the listener starts or stops.
    transition: tokio::sync::Mutex<()>,
}

impl Container {
    pub(crate) fn new(plan: Plan) -> Arc<Self> {
        Arc::new(Self {
            phase: watch::Sender::new(Phase::Stopped),
            statuses: watch::Sender::new(vec![Status::Idle; plan.queues.len()]),
            stream_offsets: Mutex::new(vec![None; plan.queues.len()]),
            probes: Mutex::new(plan.queues.iter().map(|_| Vec::new()).collect()),
            backlog: Mutex::new(Backlog::new(&plan)),
            work_available: Notify::new(),
            in_flight: watch::Sender::new(0),
            stuck: Mutex::default(),
            warned_of_lost_reply: AtomicBool::new(false),
            meters: Meters::new(&plan.id),
            tasks: Mutex::default(),
            transition: tokio::sync::Mutex::default(),
            plan,
        })
    }

    pub(crate) fn concurrency(&self) -> u16 {
        self.backlog.lock().concurrency
    }

    pub(crate) fn is_idle(&self) -> bool {
        *self.in_flight.borrow() == 0
    }

    pub(crate) async fn idle(&self) {
        let mut in_flight = self.in_flight.subscribe();
        self.nudge_sessions();
        drop(in_flight.wait_for(|count| *count == 0).await);
    }

    /// Whether anyone waits in [`Self::idle`].
    fn is_awaited(&self) -> bool {
        self.in_flight.receiver_count() > 0
    }

    /// Sessions look up from their deliveries only when the phase is touched.
    fn nudge_sessions(&self) {
        self.phase.send_modify(|_| {});
    }

    pub(crate) fn health(&self) -> ListenerHealth {
        let unsubscribed =
            self.plan.queues.iter().zip(self.statuses.borrow().iter()).find_map(|(queue, status)| match status {
                Status::Consuming => None,
                Status::Idle | Status::Starting => Some(format!("subscribing to queue '{queue}'")),
                Status::Interrupted(reason) => Some(format!("lost its subscription to queue '{queue}': {reason}")),
                Status::Failed(error) => Some(format!("cannot subscribe to queue '{queue}': {error}")),
            });
        let throttled = self.backlog.lock().is_throttled();
        let has_lost_workers = self.tasks.lock().has_lost_workers();
        let (state, reason) = match *self.phase.borrow() {
            Phase::Stopped => (ListenerState::Stopped, None),
            Phase::Paused => (ListenerState::Paused, None),
            Phase::Running if has_lost_workers => {
                (ListenerState::Stopped, Some("its handlers' tasks have ended: has their runtime shut down?".into()))
            }
            Phase::Running if unsubscribed.is_some() => (ListenerState::Recovering, unsubscribed),
            Phase::Running if throttled => (ListenerState::Throttled, Some("its circuit breaker is open".into())),
            Phase::Running => {
                (ListenerState::Consuming, Some(self.stuck.lock().clone()).filter(|it| it.0 > 0).map(|it| it.1))
            }
        };
        ListenerHealth::new(self.plan.id.clone(), self.plan.queues.clone(), state, *self.in_flight.borrow(), reason)
    }

    async fn phase_when(&self, condition: impl Fn(Phase) -> bool) -> Phase {
        self.phase.subscribe().wait_for(|phase| condition(*phase)).await.map_or(Phase::Stopped, |phase| *phase)
    }

    fn emit(&self, event: Event) {
        self.plan.template.emit(event);
    }

    fn enqueue(&self, jobs: Vec<Job>) {
        let mut backlog = self.backlog.lock();
        jobs.into_iter().for_each(|job| backlog.push(job));
        let openings = backlog.openings();
        drop(backlog);
        (0..openings).for_each(|_| self.work_available.notify_one());
    }

    fn wake_all_workers(&self) {
        self.work_available.notify_waiters();
    }

    fn count_in_flight(&self, before: usize, now: usize) {
        self.in_flight.send_if_modified(|count| {
            *count = *count + now - before;
            self.meters.in_flight.set(*count as f64);
            // Only `idle` listens.
            *count == 0
        });
    }

    fn count_exhaustion(&self) {
        if self.backlog.lock().breaker.failed(self.plan.clock.now()) {
            let (listener, failures) = (self.plan.id.clone(), self.plan.breaker.failures);
            tracing::error!(
                listener,
                "{failures} messages failed in a row; trying one at a time, with pauses, until one succeeds"
            );
            self.emit(Event::BreakerOpened { listener });
        }
    }

    fn breaker_closed(&self) {
        tracing::info!(listener = self.plan.id, "a message succeeded; back to full speed");
        self.emit(Event::BreakerClosed { listener: self.plan.id.clone() });
        self.wake_all_workers();
    }

    /// The listener is unhealthy until the returned guard is dropped.
    fn note_stuck(&self, reason: String) -> impl Sized + Send + use<'_> {
        struct Guard<'a>(&'a Container);

        impl Drop for Guard<'_> {
            fn drop(&mut self) {
                self.0.stuck.lock().0 -= 1;
            }
        }

        let mut stuck = self.stuck.lock();
        if stuck.0 == 0 {
            tracing::error!(listener = self.plan.id, "{reason}; holding the delivery, and trying again with back-off");
        }
        *stuck = (stuck.0 + 1, reason);
        Guard(self)
    }
}
