//! The service's listeners. Their handlers do what the scenario says of each message, and note it in the ledger.

use std::{future::pending, sync::Arc};

use amqp_rabbit::{FromDelivery, prelude::*};
use parking_lot::Mutex;

use super::{
    World,
    setup::{self, PRICES, REPLIES, SPARE},
};
use crate::{
    ledger::{Ending, Entry, Ledger},
    network::Process,
    scenario::{Behaviour, Id, QueuePlan, Rights, Scenario, Style},
    story::tell,
};

/// How long a retry waits in the broker.
const LATER: Duration = Duration::from_secs(2);
/// After this many runs any message succeeds, so that a loop ends and is reported as one.
const MOST_RUNS: usize = 150;

/// The state of one process's handlers.
#[derive(Clone)]
pub(super) struct Service {
    scenario: Arc<Scenario>,
    ledger: Arc<Mutex<Ledger>>,
    process: Arc<Process>,
}

/// A delivery whose body starts with an [`Id`].
struct Job {
    id: Id,
    message_id: Option<String>,
    redelivered: bool,
    attempt: u32,
    headers: amqp_rabbit::Table,
}

impl FromDelivery for Job {
    fn from_delivery(delivery: Delivery<'_>) -> Result<Self, HandlerError> {
        let message = delivery.message();
        Ok(Self {
            id: Id::read(&message.body).ok_or_else(|| HandlerError::undecodable("the body is garbled"))?,
            message_id: message.properties.message_id.clone(),
            redelivered: delivery.info().redelivered,
            attempt: delivery.info().attempt,
            headers: message.properties.headers.clone(),
        })
    }
}

impl World {
    pub(super) fn app(&self, process: &Arc<Process>) -> RabbitApp {
        let service =
            Service { scenario: self.scenario.clone(), ledger: self.ledger.clone(), process: process.clone() };
        let config = setup::config(&self.scenario, process).credentials(setup::SERVICE, setup::SERVICE);
        let listeners = self.scenario.queues.iter().map(|queue| self.listener(queue));
        let mut app = RabbitApp::new(config).state(service).listeners(listeners);
        if self.scenario.setting.serves_requests {
            app = app.listener(Listener::new(on_request).id(PRICES).queues(PRICES));
        }
        app
    }

    /// Its id is the queue's name.
    pub(super) fn listener(&self, queue: &QueuePlan) -> Listener {
        let scenario = self.scenario.clone();
        let mut listener = match queue.style {
            Style::Plain => Listener::new(on_message),
            Style::OrderedByKey => Listener::new(on_message).ordered_by(move |job: Job| scenario.message(job.id).key),
            Style::Batch => Listener::new(on_batch).batch_size(4),
            Style::Replying => Listener::new(on_message_with_reply).send_to(format!("{REPLIES}/{REPLIES}")),
            Style::ManualAck => Listener::new(on_message_with_ack),
        };
        if queue.is_declared_by_app {
            listener = listener.declare(setup::queue_topology(queue));
        }
        if let Some(prefetch) = queue.prefetch {
            listener = listener.prefetch(prefetch);
        }
        if queue.retries_later {
            listener = listener.retry(RetryPolicy::attempts(2).then_later(2, LATER));
        }
        listener.id(queue.name).queues(queue.name).concurrency(queue.concurrency)
    }

    pub(super) fn spare_listener(&self) -> Listener {
        let listener = Listener::new(async |_: String| {});
        match self.scenario.setting.rights {
            Rights::All => listener.declare_queue(QueueBuilder::durable(SPARE).classic()),
            Rights::NoConfigure | Rights::ReadOnly => listener.queues(SPARE),
        }
    }
}

pub(super) fn price_of(article: &str) -> String {
    format!("the price of {article}")
}

async fn on_request(article: String) -> String {
    price_of(&article)
}

async fn on_message(job: Job, State(service): State<Service>) -> Result<(), HandlerError> {
    service.run_one(job).await.map(drop)
}

/// A reply names its run, so that a repeated reply can be told from the reply of a repeated run.
async fn on_message_with_reply(job: Job, State(service): State<Service>) -> Result<String, HandlerError> {
    let id = job.id;
    let run = service.run_one(job).await?;
    Ok(format!("{id} run {run}"))
}

async fn on_message_with_ack(
    job: Job,
    ack: Acknowledgment,
    State(service): State<Service>,
) -> Result<(), HandlerError> {
    service.run_one(job).await?;
    // If the channel is gone, the message comes again.
    _ = ack.ack().await;
    Ok(())
}

async fn on_batch(Batch(jobs): Batch<Job>, State(service): State<Service>) -> Vec<Result<(), HandlerError>> {
    service.run(jobs).await.into_iter().map(|result| result.map(drop)).collect()
}

/// Notes an interruption, unless the run has ended in another way.
struct OpenRun<'a> {
    ledger: &'a Mutex<Ledger>,
    id: Id,
    number: usize,
}

impl Drop for OpenRun<'_> {
    fn drop(&mut self) {
        self.ledger.lock().end_run(self.id, self.number, Ending::Interruption);
    }
}

impl Service {
    async fn run_one(&self, job: Job) -> Result<usize, HandlerError> {
        let panics = self.scenario.message(job.id).behaviour == Behaviour::Panics;
        let result = self.run(vec![job]).await.remove(0);
        if panics && result.is_err() {
            // Unlike `panic!`, this passes the hook that reports the product's own panics.
            std::panic::resume_unwind(Box::new("a scripted panic"));
        }
        result
    }

    /// One call of a handler. For each success it gives the number of the run.
    async fn run(&self, jobs: Vec<Job>) -> Vec<Result<usize, HandlerError>> {
        self.freeze_if_dead().await;
        let takes = jobs.iter().map(|job| self.scenario.message(job.id).takes).max().unwrap_or_default();
        let runs: Vec<_> = jobs.into_iter().map(|job| self.begin(job, takes)).collect();
        tokio::time::sleep(takes).await;
        self.freeze_if_dead().await;

        if let Some(poison) = runs.iter().find(|run| self.ending(run) == Ending::Crash) {
            self.crash(poison);
            self.freeze_if_dead().await;
        }
        runs.iter().map(|run| self.end(run)).collect()
    }

    async fn freeze_if_dead(&self) {
        if self.process.has_ended() {
            pending::<()>().await;
        }
    }

    fn begin(&self, job: Job, takes: Duration) -> OpenRun<'_> {
        let Job { id, message_id, redelivered, attempt, headers } = job;
        let counts = std::fmt::from_fn(|f| {
            let mut numbers = headers.iter().filter(|(name, _)| name.ends_with("count") || name.starts_with("amqp-"));
            numbers.try_for_each(|(name, value)| write!(f, ", {name}={value:?}"))
        });
        tell!("runs {id}: attempt {attempt}, redelivered={redelivered}{counts}");
        let number = self.ledger.lock().begin_run(id, message_id, takes);
        OpenRun { ledger: &self.ledger, id, number }
    }

    fn ending(&self, run: &OpenRun<'_>) -> Ending {
        let ledger = self.ledger.lock();
        scripted_ending(self.scenario.message(run.id).behaviour, ledger.entry(run.id), ledger.now())
    }

    fn crash(&self, poison: &OpenRun<'_>) {
        let mut ledger = self.ledger.lock();
        ledger.end_run(poison.id, poison.number, Ending::Crash);
        let now = ledger.now();
        ledger.crashes.push(now);
        tell!("crashes");
        self.process.end();
    }

    fn end(&self, run: &OpenRun<'_>) -> Result<usize, HandlerError> {
        let ending = self.ending(run);
        self.ledger.lock().end_run(run.id, run.number, ending);
        match ending {
            Ending::Success => Ok(run.number),
            Ending::Requeue => Err(HandlerError::requeue()),
            _ if self.scenario.message(run.id).behaviour == Behaviour::IsFatal => {
                Err(HandlerError::fatal(format!("{} is fatal", run.id)))
            }
            _ => Err(HandlerError::retry(format!("{} fails", run.id))),
        }
    }
}

fn scripted_ending(behaviour: Behaviour, entry: &Entry, now: Duration) -> Ending {
    match behaviour {
        _ if entry.runs.len() > MOST_RUNS => Ending::Success,
        Behaviour::FailsTimes(times) if entry.count(Ending::Failure) < times => Ending::Failure,
        Behaviour::AlwaysFails | Behaviour::IsFatal | Behaviour::Panics => Ending::Failure,
        Behaviour::RequeuesFor(time) if now < entry.runs[0].began.at + time => Ending::Requeue,
        Behaviour::CrashesTimes(times) if entry.count(Ending::Crash) < times => Ending::Crash,
        Behaviour::AlwaysCrashes => Ending::Crash,
        _ => Ending::Success,
    }
}
