//! A running listener.
//!
//! Each queue has a subscription, which keeps a session open on a channel of its own. Sessions put jobs in the one
//! backlog, workers take them from there, and each job's receipt leads back to its session's ledger. Workers outlive
//! sessions, so concurrency and key order hold across a reconnect.

mod backlog;
mod breaker;
mod busy;
mod crash_guard;
mod intake;
mod ledger;
mod lifecycle;
mod limiter;
mod obstacles;
mod open_tags;
mod outlasted;
mod pause;
mod probe;
mod recovery;
mod reply;
mod retries;
mod returns;
mod session;
mod subscription;
mod telemetry;
mod verdict;
mod window;
mod worker;

use std::sync::{Arc, atomic::AtomicBool};

use amqp_core::Value;
use amqp_template::{Event, ListenerHealth, ListenerState, SharedParts};
use backlog::Backlog;
pub(crate) use busy::Busy;
pub(crate) use crash_guard::{CrashGuard, Suspect};
use ledger::Ledger;
pub(crate) use ledger::Receipt;
use obstacles::Obstacles;
use outlasted::Outlasted;
use parking_lot::Mutex;
pub use probe::Probe;
use subscription::Status;
use telemetry::Meters;
use tokio::sync::{Notify, oneshot, watch};
pub(crate) use window::Bounds;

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
    obstacles: Obstacles,
    crash_guard: Arc<CrashGuard>,
    /// For each queue, why it is read one message at a time, if it is.
    renewal_failures: Mutex<Vec<Option<String>>>,
    outlasted: Mutex<Outlasted>,
    /// Set while a stop waits no longer for handlers, copies or replies.
    is_past_deadline: AtomicBool,
    /// Set for good when it has left its app.
    is_removed: AtomicBool,
    warned_of_blocking: AtomicBool,
    warned_of_lost_reply: AtomicBool,
    warned_of_refused_wait: AtomicBool,
    meters: Meters,
    tasks: Mutex<lifecycle::Tasks>,
    /// Held while the listener starts or stops.
    transition: tokio::sync::Mutex<()>,
}

impl Container {
    pub(crate) fn new(plan: Plan, crash_guard: Arc<CrashGuard>) -> Arc<Self> {
        let container = Arc::new(Self {
            phase: watch::Sender::new(Phase::Stopped),
            statuses: watch::Sender::new(vec![Status::Idle; plan.queues.len()]),
            stream_offsets: Mutex::new(vec![None; plan.queues.len()]),
            probes: Mutex::new(plan.queues.iter().map(|_| Vec::new()).collect()),
            backlog: Mutex::new(Backlog::new(&plan)),
            work_available: Notify::new(),
            in_flight: watch::Sender::new(0),
            obstacles: Obstacles::default(),
            crash_guard,
            renewal_failures: Mutex::new(vec![None; plan.queues.len()]),
            outlasted: Mutex::default(),
            is_past_deadline: AtomicBool::new(false),
            is_removed: AtomicBool::new(false),
            warned_of_blocking: AtomicBool::new(false),
            warned_of_lost_reply: AtomicBool::new(false),
            warned_of_refused_wait: AtomicBool::new(false),
            meters: Meters::new(&plan.id),
            tasks: Mutex::default(),
            transition: tokio::sync::Mutex::default(),
            plan,
        });
        container.crash_guard.register(&container);
        container
    }

    pub(crate) fn concurrency(&self) -> u16 {
        self.backlog.lock().concurrency
    }

    fn bounds(&self) -> Bounds {
        self.plan.bounds(self.concurrency())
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
        let obstacle = self.obstacles.reason();
        let throttle = if self.backlog.lock().is_throttled() {
            Some("its circuit breaker is open".to_owned())
        } else {
            self.renewal_failures.lock().iter().flatten().next().cloned()
        };
        let has_lost_workers = self.tasks.lock().has_lost_workers();
        let (state, reason) = match *self.phase.borrow() {
            Phase::Stopped => (ListenerState::Stopped, None),
            Phase::Paused => (ListenerState::Paused, None),
            Phase::Running if has_lost_workers => {
                (ListenerState::Stopped, Some("its handlers' tasks have ended: has their runtime shut down?".into()))
            }
            Phase::Running if unsubscribed.is_some() => (ListenerState::Recovering, unsubscribed),
            Phase::Running if obstacle.is_none() && throttle.is_some() => (ListenerState::Throttled, throttle),
            Phase::Running => (ListenerState::Consuming, obstacle),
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

    /// Takes the jobs of one channel that no handler has started on out of the backlog.
    fn withdraw(&self, ledger: &Ledger) -> Vec<Job> {
        let jobs = self.backlog.lock().withdraw(ledger);
        self.wake_all_workers();
        jobs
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
}
