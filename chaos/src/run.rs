//! The harness that both brokers are driven through: it releases messages, lets the app come to rest, and closes the
//! books.

use std::{sync::Arc, time::Instant};

use amqp_rabbit::prelude::*;
use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use crate::{
    gauges::{Allowance, Gauges},
    ledger::{Account, Ledger, Violation},
    process::Process,
    protocol::Order,
    report,
    script::{LISTENED_TO, REPLIES, Script, id_of, loopback, number_in, parking_queues},
};

/// A wait fails after this long with no send resolved and no message handled. It is above every default deadline.
const STALL: Duration = Duration::from_secs(75);
const POLL: Duration = Duration::from_millis(50);
/// How long the remains of a lost connection may stay before they count as growth.
const WIND_DOWN: Duration = Duration::from_secs(20);

/// More than the listener with manual acks works on, so a kill also interrupts another listener.
const BUSY: usize = 5;
/// An instance that is not busy by then is killed as it is.
const BUSY_WITHIN: Duration = Duration::from_secs(2);
/// How long the books may take to close, beyond the wait for missing messages.
const CLOSING: Duration = Duration::from_secs(240);
/// A message can pass from one queue to another during a look, so one empty look is not enough.
const EMPTY_LOOKS: u32 = 5;

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// The run fails if its faults are not over by then.
    pub(crate) faults: Duration,
    /// A missing message counts as lost once all queues have looked empty for this long.
    pub(crate) hidden_for: Duration,
    pub(crate) growth: Allowance,
}

impl Limits {
    /// The longest wait for missing messages, even if they keep turning up. It allows each to be hidden twice.
    fn longest_wait(&self) -> Duration {
        STALL.max(2 * self.hidden_for)
    }
}

pub(crate) struct Run {
    pub(crate) script: Script,
    pub(crate) ledger: Arc<Mutex<Ledger>>,
    /// The first one sends, lives throughout and is measured. All of them listen.
    apps: Vec<Process>,
    tenths: Vec<Gauges>,
    limits: Limits,
    started: Instant,
}

impl Run {
    /// Starts the app, lets `drive` cause the faults, and prints the report. Returns whether the run passed. Both the
    /// faults and the closing of the books have a time limit, so there is a verdict whatever the broker or the app does.
    pub(crate) async fn conduct(
        script: Script,
        limits: Limits,
        drive: impl AsyncFnOnce(&mut Self) -> Result<()>,
    ) -> Result<bool> {
        let ledger = Arc::new(Mutex::new(Ledger::new(script.clone())));
        let mut run = Self { script, ledger, apps: Vec::new(), tenths: Vec::new(), limits, started: Instant::now() };
        run.add_instance().await?;

        let driven = timeout(limits.faults, drive(&mut run)).await;
        run.note_failure(driven.context("the faults were not over in time").flatten());
        let mut dead = Vec::new();
        let closed = timeout(limits.longest_wait() + CLOSING, run.close_books(&mut dead)).await;
        run.note_failure(closed.context("the books were not closed in time").flatten());
        run.apps.clear();
        run.log("finished");
        Ok(report::print(&run.ledger.lock(), &dead, &run.tenths, limits.growth))
    }

    fn note_failure(&self, result: Result<()>) {
        if let Err(error) = result {
            self.log(format_args!("{error:#}"));
            self.ledger.lock().surprises.push(format!("{error:#}"));
        }
    }

    pub(crate) async fn add_instance(&mut self) -> Result<()> {
        self.apps.push(Process::start(&self.script, self.ledger.clone()).await?);
        Ok(())
    }

    /// Shuts down the instance that was added last, and starts another.
    pub(crate) async fn restart_instance(&mut self) -> Result<()> {
        self.apps.pop().context("no app is running")?.shut_down().await?;
        self.add_instance().await
    }

    /// Kills with SIGKILL the instance that was added last, at a moment when it is busy, and starts another.
    pub(crate) async fn kill_and_replace_instance(&mut self) -> Result<()> {
        let mut app = self.apps.pop().context("no app is running")?;
        let since = Instant::now();
        let busy = loop {
            let status = app.status().await?;
            // Handlers that take no time are never seen at work.
            let busy = if self.script.pace.is_zero() { status.in_flight } else { status.working };
            if busy >= BUSY || since.elapsed() > BUSY_WITHIN {
                break busy;
            }
            sleep(Duration::from_millis(1)).await;
        };
        // Handlers that have only just started have not had even an early ack written.
        if !self.script.pace.is_zero() {
            sleep(2 * self.script.pace).await;
        }
        drop(app);
        self.log(format_args!("killed an instance that was busy with {busy} messages"));
        self.add_instance().await
    }

    pub(crate) fn log(&self, what: impl std::fmt::Display) {
        eprintln!("{:6.1} s  {what}", self.started.elapsed().as_secs_f64());
    }

    /// Lets the app send the messages below `count`.
    pub(crate) fn release(&mut self, count: usize) -> Result<()> {
        self.ledger.lock().accounts.resize_with(count, Account::default);
        self.apps[0].order(&Order::SendUpTo(count))
    }

    pub(crate) fn release_more(&mut self, count: usize) -> Result<()> {
        let released = self.ledger.lock().accounts.len();
        self.release(released + count)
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
        while !(self.is_drained(&observer, LISTENED_TO.map(String::from)).await?
            && self.dead(&observer).await?.is_empty())
        {
            ensure!(watch.quiet_for() < STALL, "the listeners did not come to rest");
            sleep(POLL).await;
        }
        observer.close().await;
        let since = Instant::now();
        loop {
            let (channels, app) = (channels().await?, &mut self.apps[0]);
            let gauges = Gauges::read(app.id(), &app.status().await?, channels);
            // The verdict rests on the last tenth, so only that waits.
            if self.tenths.len() < 9
                || gauges.grown_since(&self.tenths[0], self.limits.growth).is_empty()
                || since.elapsed() > WIND_DOWN
            {
                self.tenths.push(gauges);
                self.log(format_args!("tenth {} is done", self.tenths.len()));
                return Ok(());
            }
            sleep(POLL).await;
        }
    }

    async fn close_books(&mut self, dead: &mut Vec<String>) -> Result<()> {
        let observer = self.observer().await?;
        let awaited = self.await_missing(&observer).await;
        self.note_failure(awaited);
        *dead = self.dead(&observer).await?;
        let stopped = futures::future::join_all(self.apps.drain(..).map(Process::shut_down)).await;
        self.take_all(&observer, parking_queues(), |account| account.parked += 1).await?;
        self.take_all(&observer, self.script.waiting_places(), |account| account.left_over = true).await?;
        observer.close().await;
        stopped.into_iter().collect()
    }

    /// Returns once all queues are empty, and each missing message has had its time to turn up.
    async fn await_missing(&mut self, observer: &RabbitTemplate) -> Result<()> {
        let longest = self.limits.longest_wait();
        let since = Instant::now();
        let mut watch = Progress::new(self);
        let mut last_busy = since;
        let mut empty_looks = 0;
        while since.elapsed() < longest {
            if !self.is_drained(observer, self.script.waiting_places()).await? {
                last_busy = Instant::now();
                empty_looks = 0;
            } else {
                self.take_all(observer, parking_queues(), |account| account.parked += 1).await?;
                empty_looks += 1;
                let is_whole = self.ledger.lock().with(Violation::Lost).next().is_none();
                let wait = if is_whole { Duration::from_secs(1) } else { self.limits.hidden_for };
                if empty_looks >= EMPTY_LOOKS && last_busy.elapsed().min(watch.quiet_for()) > wait {
                    return Ok(());
                }
            }
            sleep(4 * POLL).await;
        }
        bail!("messages were still on their way {longest:?} after the last fault, so the broker may hold the lost ones")
    }

    /// It is the administrator, and passes no relay.
    async fn observer(&self) -> Result<RabbitTemplate> {
        Ok(RabbitTemplate::connect(loopback(&self.script.ports)).await?)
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
            let status = app.status().await?;
            if status.in_flight + status.working > 0 {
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
        for queue in LISTENED_TO {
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
                let number = number_in(&message.body)?;
                self.ledger.lock().amend(number, |account| {
                    mark(account);
                    account.changed_id |= queue != REPLIES && message.properties.message_id != Some(id_of(number));
                });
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
        // Repeats are left out, or a message that comes again every few minutes would keep a wait going for ever.
        let entries = ledger.resolved + ledger.handled;
        if entries != self.entries {
            self.entries = entries;
            self.since = Instant::now();
        }
        self.since.elapsed()
    }
}
