//! Starting, pausing and stopping a listener.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use amqp_core::{BrokerError, Refusal, time::deadline};
use amqp_template::{Event, SharedParts};
use futures::FutureExt;
use tokio::{task::JoinSet, time::Instant};

use super::{
    Container, Phase,
    subscription::{Status, Subscription},
    worker,
};
use crate::StartError;

/// After the deadline, how long subscriptions get to hand back what the aborted handlers held.
const HAND_BACK_TIME: Duration = Duration::from_millis(250);
/// Then, how long they get to write their acks and leave without waiting for anything else.
const LEAVING_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Tasks {
    subscriptions: JoinSet<()>,
    workers: JoinSet<()>,
    /// Each worker holds a clone for as long as it lives.
    pulse: Arc<()>,
}

impl Tasks {
    pub(super) fn has_lost_workers(&self) -> bool {
        Arc::strong_count(&self.pulse) <= self.workers.len()
    }
}

impl Container {
    /// Subscribes to every queue. No handler runs before [`Self::dispatch`].
    pub(crate) async fn subscribe(self: &Arc<Self>) -> Result<(), StartError> {
        {
            let _transition = self.transition.lock().await;
            let subscriptions = &mut self.tasks.lock().subscriptions;
            if self.is_removed.load(Ordering::Relaxed) {
                let reason = "it has been removed from the app".into();
                return Err(StartError::InvalidListener { listener: self.plan.id.clone(), reason });
            }
            let was = *self.phase.borrow();
            if was != Phase::Running {
                self.mark_unsubscribed(&Status::Starting);
                self.phase.send_replace(Phase::Running);
            }
            if was == Phase::Stopped {
                for index in 0..self.plan.queues.len() {
                    subscriptions.spawn(Subscription::new(self.clone(), index).run());
                }
            }
        }
        // During an outage it gives up waiting, and the subscriptions keep trying.
        self.statuses_when(Phase::Running, |status| *status != Status::Starting).await;
        let statuses = self.statuses.borrow();
        self.plan.queues.iter().zip(statuses.iter()).try_for_each(|(queue, status)| match status {
            Status::Failed(cause) if self.is_fatal(cause) => Err(StartError::Subscribe {
                listener: self.plan.id.clone(),
                queue: queue.clone(),
                cause: cause.clone(),
            }),
            _ => Ok(()),
        })
    }

    fn is_fatal(&self, error: &BrokerError) -> bool {
        match error.refusal() {
            Some(Refusal::NoQueue) => self.plan.missing_queues_fatal,
            // The queue's node may come back, and the exclusive consumer may leave.
            Some(Refusal::Unavailable | Refusal::NoExchange | Refusal::ExclusiveUse) => false,
            _ => *error == BrokerError::NoFreeChannel || !error.is_transient(),
        }
    }

    fn mark_unsubscribed(&self, status: &Status) {
        let mark = |it: &mut Status| it.clone_from(status);
        self.statuses.send_modify(|all| all.iter_mut().filter(|it| **it != Status::Consuming).for_each(mark));
    }

    /// It stops waiting if another call asks for another phase.
    async fn statuses_when(&self, asked: Phase, condition: impl Fn(&Status) -> bool) {
        let timeout = self.plan.template.connections().config().connection.rpc_timeout;
        let mut statuses = self.statuses.subscribe();
        let reached = statuses.wait_for(|statuses| statuses.iter().all(&condition)).map(drop);
        tokio::select! {
            _ = tokio::time::timeout(timeout, reached) => {}
            _ = self.phase_when(|phase| phase != asked) => {}
        }
    }

    pub(crate) fn dispatch(self: &Arc<Self>) {
        let mut tasks = self.tasks.lock();
        if *self.phase.borrow() != Phase::Running {
            return;
        }
        self.spawn_workers(&mut tasks);
        let mut backlog = self.backlog.lock();
        backlog.dispatching = true;
        backlog.has_dispatched = true;
        drop(backlog);
        self.wake_all_workers();
    }

    pub(super) fn spawn_workers(self: &Arc<Self>, tasks: &mut Tasks) {
        if *self.phase.borrow() == Phase::Stopped {
            return;
        }
        for _ in tasks.workers.len()..self.concurrency().into() {
            let (work, pulse) = (worker::work(self.clone()), tasks.pulse.clone());
            tasks.workers.spawn_on(work.map(|()| drop(pulse)), &self.plan.runtime);
        }
    }

    pub(crate) fn set_concurrency(self: &Arc<Self>, concurrency: u16) {
        self.backlog.lock().concurrency = concurrency.max(1);
        self.dispatch();
        // Sessions look at their prefetch again.
        self.nudge_sessions();
    }

    fn halt(&self, to: Phase) {
        let _tasks = self.tasks.lock();
        self.backlog.lock().dispatching = false;
        self.mark_unsubscribed(&Status::Idle);
        self.phase.send_modify(|phase| *phase = if *phase == Phase::Stopped { Phase::Stopped } else { to });
        self.wake_all_workers();
    }

    pub(crate) async fn pause(&self) {
        self.halt(Phase::Paused);
        self.statuses_when(Phase::Paused, |status| *status == Status::Idle).await;
    }

    /// No start takes effect after this, not even one that is under way. Nobody could stop it again.
    pub(crate) fn mark_removed(&self) {
        self.is_removed.store(true, Ordering::Relaxed);
    }

    /// Asks it to stop, without waiting.
    pub(crate) fn abandon(&self) {
        self.halt(Phase::Stopped);
        let Tasks { subscriptions, workers, .. } = &mut *self.tasks.lock();
        subscriptions.detach_all();
        workers.detach_all();
    }

    /// Returns whether all its work was finished by the deadline. What was not goes back to the queue.
    pub(crate) async fn stop(self: &Arc<Self>, by: Instant) -> bool {
        let container = self.clone();
        // In a task of its own, so that a caller who gives up, or is one of the handlers, does not leave it half done.
        tokio::spawn(async move { container.run_down(by).await }).await.unwrap_or(false)
    }

    async fn run_down(&self, by: Instant) -> bool {
        let _transition = self.transition.lock().await;
        self.halt(Phase::Stopped);
        let Tasks { mut subscriptions, mut workers, .. } = std::mem::take(&mut *self.tasks.lock());
        if subscriptions.is_empty() {
            return true;
        }
        let handled = tokio::time::timeout_at(by, join(&mut workers)).await.is_ok();
        workers.abort_all();
        let by = by.max(deadline(HAND_BACK_TIME));
        let settled = tokio::time::timeout_at(by, join(&mut subscriptions)).await.is_ok() || self.is_idle();
        self.is_past_deadline.store(true, Ordering::Relaxed);
        self.nudge_sessions();
        let _ = tokio::time::timeout(LEAVING_TIME, join(&mut subscriptions)).await;
        subscriptions.shutdown().await;
        self.is_past_deadline.store(false, Ordering::Relaxed);
        self.statuses.send_modify(|statuses| statuses.fill(Status::Idle));
        tracing::info!(listener = self.plan.id, "stopped");
        self.emit(Event::Stopped { listener: self.plan.id.clone() });
        handled && settled
    }
}

async fn join(tasks: &mut JoinSet<()>) {
    while tasks.join_next().await.is_some() {}
}
