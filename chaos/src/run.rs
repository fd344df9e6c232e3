//! The harness that both brokers are driven through: it releases messages, lets the app come to rest, and closes the
//! books.

use std::{sync::Arc, time::Instant};

use amqp_rabbit::prelude::*;
use anyhow::{Result, bail, ensure};
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::{
    gauges::Gauges,
    ledger::{Account, Ledger, Violation},
    process::Process,
    protocol::Order,
    report,
    script::{QUEUES, Script, number_in, parking_queues},
};

/// A wait fails after this long with no send resolved and no message handled. It is above every default deadline.
const STALL: Duration = Duration::from_secs(75);
const POLL: Duration = Duration::from_millis(50);
/// How long the remains of a lost connection may stay before they count as growth. Its heartbeat task sleeps for 5 s.
const WIND_DOWN: Duration = Duration::from_secs(20);

pub(crate) struct Run {
    pub(crate) script: Script,
    pub(crate) ledger: Arc<Mutex<Ledger>>,
    /// The first one sends, lives throughout and is measured. All of them listen.
    apps: Vec<Process>,
    tenths: Vec<Gauges>,
    started: Instant,
}

impl Run {
    pub(crate) async fn start(script: Script) -> Result<Self> {
        let ledger = Arc::new(Mutex::new(Ledger::new(script.clone())));
        let mut run = Self { script, ledger, apps: Vec::new(), tenths: Vec::new(), started: Instant::now() };
        run.add_consumer().await?;
        Ok(run)
    }

    pub(crate) async fn add_consumer(&mut self) -> Result<()> {
        self.apps.push(Process::start(&self.script, self.ledger.clone()).await?);
        Ok(())
    }

    /// Kills with SIGKILL the process that was added last, at a moment when it holds deliveries.
    pub(crate) async fn kill_consumer(&mut self) -> Result<usize> {
        let (Some(mut app), since) = (self.apps.pop(), Instant::now()) else { bail!("no app is running") };
        loop {
            match app.status().await?.in_flight {
                0 if since.elapsed() < Duration::from_secs(5) => sleep(Duration::from_millis(1)).await,
                held => return Ok(held),
            }
        }
    }

    pub(crate) fn log(&self, what: impl std::fmt::Display) {
        eprintln!("{:6.1} s  {what}", self.started.elapsed().as_secs_f64());
    }

    /// Lets the app send the messages below `count`.
    pub(crate) fn release(&mut self, count: usize) -> Result<()> {
        self.ledger.lock().accounts.resize_with(count, Account::default);
        self.apps[0].order(&Order::SendUpTo(count))
    }

    pub(crate) async fn until_resolved(&self, count: usize) -> Result<()> {
        self.until("the sends have their outcomes", async || self.ledger.lock().resolved >= count).await
    }

    pub(crate) async fn until(&self, what: &str, holds: impl AsyncFn() -> bool) -> Result<()> {
        let mut watch = Progress::new(self);
        while !holds().await {
            ensure!(watch.quiet_for() < STALL, "all stood still while waiting until {what}");
            sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    }

    /// Waits until the app is at rest, with all its listeners alive, and reads its gauges.
    pub(crate) async fn end_tenth(&mut self, channels: impl AsyncFn() -> Result<u64>) -> Result<()> {
        let released = self.ledger.lock().accounts.len();
        self.until_resolved(released).await?;
        let (observer, mut watch) = (self.observer().await?, Progress::new(self));
        while !(self.is_drained(&observer, QUEUES.map(String::from)).await? && self.dead(&observer).await?.is_empty()) {
            ensure!(watch.quiet_for() < STALL, "the listeners did not come to rest");
            sleep(POLL).await;
        }
        observer.close().await;
        let since = Instant::now();
        loop {
            let (channels, app) = (channels().await?, &mut self.apps[0]);
            let gauges = Gauges::read(app.id(), &app.status().await?, channels);
            // The verdict rests on the last tenth, so only that waits.
            if self.tenths.len() < 9 || gauges.grown_since(&self.tenths[0]).is_empty() || since.elapsed() > WIND_DOWN {
                self.tenths.push(gauges);
                self.log(format_args!("tenth {} is done", self.tenths.len()));
                return Ok(());
            }
            sleep(POLL).await;
        }
    }

    /// Prints the report, and returns whether the run passed. `driven` is how the faults went. A missing message
    /// counts as lost once all queues have looked empty for `hidden_for`.
    pub(crate) async fn finish(mut self, driven: Result<()>, hidden_for: Duration) -> bool {
        let mut dead = Vec::new();
        let closed = self.close_books(hidden_for, &mut dead).await;
        self.log("finished");
        let mut ledger = self.ledger.lock();
        ledger.surprises.extend([driven, closed].into_iter().filter_map(Result::err).map(|error| format!("{error:#}")));
        report::print(&ledger, &dead, &self.tenths)
    }

    async fn close_books(&mut self, hidden_for: Duration, dead: &mut Vec<String>) -> Result<()> {
        let (observer, mut watch) = (self.observer().await?, Progress::new(self));
        let mut last_busy = Instant::now();
        while watch.quiet_for() < STALL.max(hidden_for) {
            if !self.is_drained(&observer, self.script.waiting_places()).await? {
                last_busy = Instant::now();
            } else {
                self.take_all(&observer, parking_queues(), |account| account.parked += 1).await?;
                let is_whole = self.ledger.lock().with(Violation::Lost).next().is_none();
                // A duplicate can pass from one queue to another between two looks, so one empty look is not enough.
                let wait = if is_whole { Duration::from_secs(1) } else { hidden_for };
                if last_busy.elapsed().min(watch.quiet_for()) > wait {
                    break;
                }
            }
            sleep(4 * POLL).await;
        }
        *dead = self.dead(&observer).await?;
        let stopped = futures::future::join_all(self.apps.drain(..).map(Process::shut_down)).await;
        self.take_all(&observer, parking_queues(), |account| account.parked += 1).await?;
        self.take_all(&observer, self.script.waiting_places(), |account| account.left_over = true).await?;
        observer.close().await;
        stopped.into_iter().collect()
    }

    async fn observer(&self) -> Result<RabbitTemplate> {
        Ok(RabbitTemplate::connect(self.script.config()).await?)
    }

    async fn is_drained(
        &mut self,
        observer: &RabbitTemplate,
        queues: impl IntoIterator<Item = String>,
    ) -> Result<bool> {
        for queue in queues {
            if observer.admin().queue_info(&queue).await?.is_some_and(|queue| queue.messages > 0) {
                return Ok(false);
            }
        }
        for app in &mut self.apps {
            if app.status().await?.in_flight > 0 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The listeners that the app or the broker does not see consuming exactly once.
    async fn dead(&mut self, observer: &RabbitTemplate) -> Result<Vec<String>> {
        let mut unsubscribed = Vec::new();
        for app in &mut self.apps {
            unsubscribed.extend(app.status().await?.unsubscribed);
        }
        let mut dead = Vec::new();
        for queue in QUEUES {
            let consumers = observer.admin().queue_info(queue).await?.map_or(0, |queue| queue.consumers as usize);
            if consumers != self.apps.len() || unsubscribed.iter().any(|name| name == queue) {
                dead.push(format!("{queue} has {consumers} consumers for {} apps", self.apps.len()));
            }
        }
        Ok(dead)
    }

    async fn take_all(
        &self,
        observer: &RabbitTemplate,
        queues: impl IntoIterator<Item = String>,
        mark: fn(&mut Account),
    ) -> Result<()> {
        for queue in queues {
            let Some(info) = observer.admin().queue_info(&queue).await? else { continue };
            for _ in 0..info.messages {
                let Some(message) = observer.receive(&queue).await? else { break };
                self.ledger.lock().amend(number_in(&message.body)?, mark);
            }
        }
        Ok(())
    }
}

/// Tells how long the ledger has stood still.
struct Progress {
    ledger: Arc<Mutex<Ledger>>,
    entries: usize,
    since: Instant,
}

impl Progress {
    fn new(run: &Run) -> Self {
        Self { ledger: run.ledger.clone(), entries: 0, since: Instant::now() }
    }

    fn quiet_for(&mut self) -> Duration {
        let ledger = self.ledger.lock();
        // Capped, so that a message that goes round for ever does not pass for progress.
        let entries = ledger.resolved + ledger.handled.min(3 * ledger.accounts.len());
        if std::mem::replace(&mut self.entries, entries) != entries {
            self.since = Instant::now();
        }
        self.since.elapsed()
    }
}
