//! One of a listener's concurrent handlers: it takes jobs from the backlog, and runs their attempts.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use amqp_transport::Settlement;
use tokio::time::Instant;
use tracing::Instrument;

use super::{Container, Phase, backlog::Wait, retries::Slot, telemetry, verdict::Conclusion};
use crate::{Delivery, HandlerError, HandlerResult, Next, delivery::Job, handler::OutcomeKind};

/// A worker whose handler never waits lets other tasks run this often, so that its acks go out.
const TIME_SLICE: Duration = Duration::from_micros(250);

/// The jobs of one handler call. It gives back their slot and keys even if the worker is aborted.
struct Worker {
    container: Arc<Container>,
    jobs: Vec<Job>,
    /// `Some` while it has a slot.
    keys: Option<Vec<u64>>,
}

pub(super) async fn work(container: Arc<Container>) {
    let mut worker = Worker { container, jobs: Vec::new(), keys: None };
    let mut slice = Duration::ZERO;
    while worker.next_jobs().await {
        let (started, messages) = (Instant::now(), worker.jobs.len());
        let succeeded = worker.run_attempts(started).await;
        let time = started.elapsed();
        worker.finish(messages, time, succeeded);
        slice += time;
        if slice >= TIME_SLICE {
            slice = Duration::ZERO;
            tokio::task::yield_now().await;
        }
    }
}

impl Worker {
    fn take(&mut self) -> Result<(), Wait> {
        self.container.backlog.lock().take(&mut self.jobs)?;
        self.keys = Some(self.jobs.iter().filter_map(|job| job.key).collect());
        Ok(())
    }

    /// `false` once the listener has stopped.
    async fn next_jobs(&mut self) -> bool {
        if self.take().is_ok() {
            return true;
        }
        let container = self.container.clone();
        loop {
            let mut changed = pin!(container.work_available.notified());
            changed.as_mut().enable();
            match self.take() {
                Ok(()) => return true,
                Err(_) if *container.phase.borrow() == Phase::Stopped => return false,
                Err(Wait::ForChange) => changed.await,
                Err(Wait::For(pause)) => drop(container.plan.clock.timeout_at(pause.end, changed).await),
            }
        }
    }

    fn finish(&mut self, messages: usize, time: Duration, succeeded: bool) {
        let Some(keys) = self.keys.take() else { return };
        let mut backlog = self.container.backlog.lock();
        let released = keys.len();
        backlog.finish(keys.into_iter());
        backlog.work.messages += messages as u64;
        backlog.work.time += time;
        let closed = succeeded && backlog.breaker.succeeded();
        drop(backlog);
        if closed {
            self.container.breaker_closed();
        } else if released > 1 {
            self.container.wake_all_workers();
        }
    }

    /// Returns whether any message succeeded.
    async fn run_attempts(&mut self, mut started: Instant) -> bool {
        let Self { container, jobs, .. } = self;
        let mut succeeded = false;
        loop {
            jobs.retain(|job| job.receipt.is_live());
            let Some(job) = jobs.first() else { return succeeded };
            if container.plan.acks_first {
                jobs.iter().for_each(|job| job.receipt.settle(Settlement::Ack));
            }
            let delivery = Delivery { job, jobs, plan: &container.plan };
            let span = telemetry::process_span(delivery);
            let result = attempt(delivery).instrument(span.clone()).await;
            container.meters.attempt_ended(&span, &result, started);

            let (mut again, mut longest_pause, mut exhausted) = (Vec::new(), Duration::ZERO, false);
            let mut results = span.in_scope(|| Results::new(result, delivery));
            for job in jobs.drain(..) {
                let Some(result) = results.next() else {
                    again.push(job);
                    continue;
                };
                let conclusion = match (result, job.token.lock().is_some()) {
                    (Ok(None), false) => Ok(()),
                    (result, _) => Err(result),
                };
                let Err(result) = conclusion else {
                    job.receipt.settle(Settlement::Ack);
                    succeeded = true;
                    continue;
                };
                match Box::pin(container.conclude(job, result).instrument(span.clone())).await {
                    Conclusion::Succeeded => succeeded = true,
                    Conclusion::Exhausted => exhausted = true,
                    Conclusion::Neutral => {}
                    Conclusion::Again(job, pause) => {
                        again.push(*job);
                        longest_pause = longest_pause.max(pause);
                    }
                }
            }
            if exhausted && !succeeded {
                container.count_exhaustion();
            }
            if again.is_empty() || !Box::pin(container.wait_to_retry(&again, longest_pause, Slot::Held)).await {
                return succeeded;
            }
            (*jobs, started) = (again, Instant::now());
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.finish(0, Duration::ZERO, false);
        self.container.wake_all_workers();
    }
}

/// One call through the middleware, the handler and the error handler.
async fn attempt(delivery: Delivery<'_>) -> HandlerResult {
    match Next::first(delivery).run().await {
        Err(error) if !has_defective_members(delivery) => handle_error(delivery, error),
        result => result,
    }
}

fn handle_error(delivery: Delivery<'_>, error: HandlerError) -> HandlerResult {
    let Some(on_error) = &delivery.plan.on_error else { return Err(error) };
    catch_unwind(AssertUnwindSafe(|| on_error(delivery, error.clone()))).unwrap_or(Err(error))
}

fn has_defective_members(delivery: Delivery<'_>) -> bool {
    delivery.plan.batch.is_some() && delivery.jobs.iter().any(|job| job.defect.get().is_some())
}

/// Deals the result of one call out to its messages.
enum Results {
    /// The batch had members that do not decode, so the handler has not run.
    Defects(std::vec::IntoIter<Option<Result<(), HandlerError>>>),
    All(Result<Option<Box<amqp_core::Message>>, HandlerError>),
    Each(std::vec::IntoIter<Result<(), HandlerError>>),
}

impl Results {
    fn new(result: HandlerResult, delivery: Delivery<'_>) -> Self {
        if has_defective_members(delivery) {
            let judge = |member: Delivery<'_>| Some(handle_error(member, member.job.defect.get()?.clone()).map(drop));
            return Self::Defects(Vec::from_iter(delivery.each().map(judge)).into_iter());
        }
        let jobs = delivery.jobs;
        match result.map(|outcome| outcome.0) {
            Ok(OutcomeKind::Done) => Self::All(Ok(None)),
            Ok(OutcomeKind::Reply(reply)) => Self::All(Ok(Some(reply))),
            Ok(OutcomeKind::Each(results)) if results.len() == jobs.len() => Self::Each(results.into_iter()),
            Ok(OutcomeKind::Each(results)) => {
                let reason = format!("the handler returned {} results for {} messages", results.len(), jobs.len());
                Self::All(Err(HandlerError::retry(reason)))
            }
            Err(error) => Self::All(Err(error)),
        }
    }

    /// `None` if the job has not had its turn.
    fn next(&mut self) -> Option<Result<Option<Box<amqp_core::Message>>, HandlerError>> {
        match self {
            Self::Defects(results) => results.next()?.map(|result| result.map(|()| None)),
            Self::All(Ok(reply)) => Some(Ok(reply.take())),
            Self::All(Err(error)) => Some(Err(error.clone())),
            Self::Each(results) => results.next().map(|result| result.map(|()| None)),
        }
    }
}
