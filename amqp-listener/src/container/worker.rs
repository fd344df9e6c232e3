//! One of a listener's concurrent handlers: it takes jobs from the backlog, and runs their attempts.

use std::{
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    sync::{Arc, Weak, atomic::Ordering},
    time::Duration,
};

use amqp_transport::Settlement;
use tokio::time::Instant;
use tracing::Instrument;

use super::{
    Container, Phase, Receipt, Suspect, backlog::Wait, crash_guard, ledger::Inbox, telemetry, verdict::Conclusion,
};
use crate::{Delivery, HandlerError, HandlerResult, Next, delivery::Job, handler::OutcomeKind};

/// A worker whose handler never waits lets other tasks run this often, so that its acks go out.
const TIME_SLICE: Duration = Duration::from_micros(250);
/// A handler that keeps its thread for this long at a stretch is reported.
const BLOCKING: Duration = Duration::from_secs(1);

/// The jobs of one handler call. It gives back their slot and keys even if the worker is aborted.
struct Worker {
    container: Arc<Container>,
    jobs: Vec<Job>,
    /// `Some` while it has a slot.
    keys: Option<Vec<u64>>,
    /// The sessions of those jobs that were not simply acked.
    sessions_to_tell: Vec<Arc<Inbox>>,
}

pub(super) async fn work(container: Arc<Container>) {
    let mut worker = Worker { container, jobs: Vec::new(), keys: None, sessions_to_tell: Vec::new() };
    let mut slice = Duration::ZERO;
    while worker.next_jobs().await {
        let (started, messages) = (Instant::now(), worker.jobs.len());
        let succeeded = match worker.jobs[0].suspect.clone() {
            None => worker.run_attempts(started).await,
            Some(suspect) => Box::pin(worker.run_suspect(suspect)).await,
        };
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
        let mut backlog = self.container.backlog.lock();
        backlog.take(&mut self.jobs)?;
        self.keys = Some(self.jobs.iter().filter_map(|job| job.key).collect());
        if backlog.has_free_handler() {
            self.jobs[0].receipt.inbox().note_free_handler();
        }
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
        let frees_several = backlog.finish(&keys);
        if messages > 0 {
            // The prefetch follows the pace, and handlers that share a rate limit are no quicker than it lets them be.
            let shared = messages * usize::from(backlog.concurrency);
            let time = backlog.limiter.as_ref().map_or(time, |limiter| time.max(limiter.time_for(shared)));
            backlog.pace.record(messages, time);
        }
        let closed = succeeded && backlog.breaker.succeeded();
        drop(backlog);
        self.sessions_to_tell.drain(..).for_each(|inbox| inbox.note_free_handler());
        if closed {
            self.container.breaker_closed();
        } else if frees_several {
            self.container.wake_all_workers();
        }
    }

    async fn run_suspect(&mut self, suspect: Arc<Suspect>) -> bool {
        suspect.prepare_to_run().await;
        let job = &self.jobs[0];
        // If it crashes the process, this line may be all that is left of it.
        if suspect.is_at_limit && job.defect.get().is_none() {
            tracing::warn!(
                listener = self.container.plan.id,
                queue = &*job.info.queue,
                message_id = job.message.properties.message_id,
                "running a message for what may be its last time: it could not be renewed, and its queue's delivery \
                 limit may drop it if it goes back once more"
            );
        }
        let receipt = Arc::downgrade(&job.receipt);
        let succeeded = self.run_attempts(Instant::now()).await;
        self.container.await_ack(receipt).await;
        succeeded
    }

    /// Returns whether any message succeeded.
    async fn run_attempts(&mut self, mut started: Instant) -> bool {
        let Self { container, jobs, sessions_to_tell, .. } = self;
        let mut succeeded = false;
        if jobs.iter().any(|job| job.info.redelivered) {
            jobs.retain(|job| container.is_still_to_run(job));
        }
        loop {
            for job in jobs.extract_if(.., |job| !job.receipt.is_live()) {
                container.note_late_end(&job, false);
            }
            let Some(job) = jobs.first() else { return succeeded };
            if container.plan.acks_first {
                jobs.iter().for_each(|job| job.receipt.settle(Settlement::Ack));
            }
            let delivery = Delivery { job, jobs, plan: &container.plan };
            let span = telemetry::process_span(delivery);
            let result = container.watch_for_blocking(attempt(delivery).instrument(span.clone()), started).await;
            container.meters.attempt_ended(&span, &result, started);

            let (mut again, mut longest_pause, mut exhausted) = (Vec::new(), Duration::ZERO, false);
            let mut results = span.in_scope(|| Results::new(result, delivery));
            for job in jobs.drain(..) {
                let Some(result) = results.next() else {
                    again.push(job);
                    continue;
                };
                let is_plain_success = matches!(result, Ok(None)) && job.token.lock().is_none();
                if is_plain_success && job.receipt.is_live() {
                    job.receipt.settle(Settlement::Ack);
                    succeeded = true;
                    continue;
                }
                sessions_to_tell.push(job.receipt.inbox().clone());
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
            if again.is_empty() {
                return succeeded;
            }
            if !Box::pin(container.wait_to_run_again(&mut again, longest_pause)).await {
                Box::pin(container.let_go(again, longest_pause)).await;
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

impl Container {
    /// Applies what came of an earlier run that could not be acked, if there was one.
    pub(super) fn is_still_to_run(&self, job: &Job) -> bool {
        match self.earlier_result(job) {
            None => {}
            Some(Err(defect)) => drop(job.defect.set(defect)),
            Some(Ok(())) => {
                job.receipt.settle(Settlement::Ack);
                return false;
            }
        }
        true
    }

    /// Waits until the broker has the ack of a job that ran alone. If the next job crashed the process before that,
    /// this one would get the strike.
    async fn await_ack(&self, receipt: Weak<Receipt>) {
        let settled_at_the_broker = async {
            // A reply or a token may still be out.
            while receipt.upgrade().is_some_and(|receipt| !receipt.is_settled()) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            // A probe writes the acks, and makes a round trip behind them.
            self.probe().await;
        };
        let _ = tokio::time::timeout(crash_guard::LONGEST_WAIT, settled_at_the_broker).await;
    }

    /// Runs a call, and warns once if any step of it keeps the thread from other tasks.
    async fn watch_for_blocking<T>(&self, call: impl Future<Output = T>, started: Instant) -> T {
        let mut call = pin!(call);
        let mut first_step = Some(started);
        poll_fn(|cx| {
            let step_began = first_step.take().unwrap_or_else(Instant::now);
            let polled = call.as_mut().poll(cx);
            let time = step_began.elapsed();
            if time >= BLOCKING && !self.warned_of_blocking.swap(true, Ordering::Relaxed) {
                tracing::warn!(
                    listener = self.plan.id,
                    "an async handler blocked its thread for {time:.1?}, which holds up other listeners and sends. \
                     Make it a plain fn, or move that work to spawn_blocking"
                );
            }
            polled
        })
        .await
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
