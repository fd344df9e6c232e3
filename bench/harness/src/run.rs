//! The stopwatch.

use crate::{Job, Order, Report, Task, WINDOW, epoch_micros};
use amqp_load::{Tally, process_cpu_time};
use anyhow::{Context, Result, ensure};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use tokio::sync::watch;

/// A job in progress. The clock starts at the last message of the lead-in and stops at the last of all.
pub struct Run {
    /// What is being run.
    pub job: Job,
    sample: Order,
    measures_latency: bool,
    progress: Mutex<Progress>,
    finished: watch::Sender<bool>,
}

#[derive(Default)]
struct Progress {
    tally: Tally,
    first_message_at: u64,
    start: Option<(Instant, Duration)>,
    end: Option<(Instant, Duration)>,
    sent_at: Vec<Instant>,
    latency_nanos: Vec<u64>,
}

impl Run {
    pub(crate) fn new(job: Job) -> Result<Self> {
        Ok(Self {
            sample: serde_json::from_str(&job.sample)?,
            measures_latency: matches!(job.task, Task::Awaited | Task::Rpc | Task::ConfirmedRpc | Task::Latency),
            job,
            progress: Mutex::default(),
            finished: watch::Sender::new(false),
        })
    }

    /// Makes the order to send next. Its latency counts from now.
    pub fn order(&self, id: u64) -> Order {
        if self.measures_latency {
            self.progress().sent_at.push(Instant::now());
        }
        let mut order = self.sample.clone();
        order.id = id;
        order
    }

    /// Counts a message as done: handled, confirmed or answered.
    pub fn record(&self, id: u64) {
        let progress = &mut *self.progress();
        progress.tally.add(id);
        let done = progress.tally.count;
        if done == 1 {
            progress.first_message_at = epoch_micros();
        }
        let index = id.wrapping_sub(self.sample.id);
        if let Some(sent_at) = progress.sent_at.get(index as usize).filter(|_| index >= self.job.lead_in) {
            progress.latency_nanos.push(sent_at.elapsed().as_nanos() as u64);
        }
        if done == self.job.lead_in {
            progress.start = Some((Instant::now(), process_cpu_time()));
        } else if done == self.job.total() {
            progress.end = Some((Instant::now(), process_cpu_time()));
            self.finished.send_replace(true);
        }
    }

    /// Waits until every message of the job is recorded.
    pub async fn finished(&self) {
        // The sender is a field of `self`, so the wait cannot fail.
        let _ = self.finished.subscribe().wait_for(|finished| *finished).await;
    }

    /// Makes the job's calls one after another, and checks each reply.
    pub async fn call_in_turn<Reply>(&self, call: impl Fn(Order) -> Reply) -> Result<()>
    where
        Reply: Future<Output = Result<Order>>,
    {
        for id in self.ids() {
            let reply = call(self.order(id)).await?;
            ensure!(reply.id == id, "request {id} got the reply to {}", reply.id);
            self.record(id);
        }
        Ok(())
    }

    /// Pipelines sends whose write and confirm are awaited apart: each write in turn, with [`WINDOW`] confirms open.
    pub async fn write_in_turn<Write, Confirm>(&self, ids: Range<u64>, write: impl Fn(Order) -> Write) -> Result<()>
    where
        Write: Future<Output = Result<Confirm>>,
        Confirm: Future<Output = Result<()>>,
    {
        let mut open = VecDeque::with_capacity(WINDOW);
        for id in ids.clone() {
            open.push_back((id, write(self.order(id)).await?));
            let may_stay_open = if id + 1 == ids.end { 0 } else { WINDOW - 1 };
            while open.len() > may_stay_open
                && let Some((oldest, confirm)) = open.pop_front()
            {
                confirm.await?;
                self.record(oldest);
            }
        }
        Ok(())
    }

    pub(crate) fn ids(&self) -> Range<u64> {
        self.sample.id..self.sample.id + self.job.total()
    }

    /// The ids of the lead-in and of the timed part. Sending them apart keeps early sends out of the timed part.
    pub(crate) fn phases(&self) -> [Range<u64>; 2] {
        let Range { start, end } = self.ids();
        [start..start + self.job.lead_in, start + self.job.lead_in..end]
    }

    pub(crate) fn report(&self) -> Result<Report> {
        let progress = self.progress();
        let handled = progress.tally.count;
        let (start, end) = progress.start.zip(progress.end).with_context(|| format!("stopped after {handled}"))?;
        Ok(Report {
            handled,
            checksum: progress.tally.checksum,
            elapsed_nanos: (end.0 - start.0).as_nanos() as u64,
            cpu_nanos: (end.1 - start.1).as_nanos() as u64,
            first_message_at: progress.first_message_at,
            latency_nanos: progress.latency_nanos.clone(),
        })
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
