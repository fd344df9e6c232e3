//! The lines that pass between the runner and a contender.

use serde::{Deserialize, Serialize};
use std::time::{SystemTime, UNIX_EPOCH};

/// What a contender is to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Task {
    /// Consume a queue that is full already.
    Listen,
    /// Send from one task, with many confirms open.
    Pipelined,
    /// Send from many callers, each awaiting its confirm.
    Callers,
    /// Send from one caller that awaits each confirm.
    Awaited,
    /// Call a server of its own, one request at a time.
    Rpc,
    /// The same, with each request and reply confirmed.
    ConfirmedRpc,
    /// Send to a listener of its own, 1,000 messages a second.
    Latency,
}

/// One run of one contender.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    /// The workload.
    pub task: Task,
    /// The broker's port on 127.0.0.1.
    pub port: u16,
    /// The queue to send to or consume.
    pub queue: String,
    /// Messages handled before the clock starts, so that connecting is not timed. At least one.
    pub lead_in: u64,
    /// Messages handled while the clock runs.
    pub count: u64,
    /// The first order, as JSON. The others differ from it only in their ids, which count up.
    pub sample: String,
}

impl Job {
    /// The broker's URL.
    pub fn url(&self) -> String {
        format!("amqp://guest:guest@127.0.0.1:{}/%2f", self.port)
    }

    /// Whether requests and replies are to be published in confirm mode.
    pub fn confirms_calls(&self) -> bool {
        self.task == Task::ConfirmedRpc
    }

    /// All messages of the job, timed or not.
    pub fn total(&self) -> u64 {
        self.lead_in + self.count
    }
}

/// What a contender measured.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// Messages handled, the lead-in included.
    pub handled: u64,
    /// The [`amqp_load::Tally`] checksum of their ids.
    pub checksum: i64,
    /// Wall time of the timed part.
    pub elapsed_nanos: u64,
    /// CPU time of the whole process over the timed part.
    pub cpu_nanos: u64,
    /// When the first message was handled, as [`epoch_micros`].
    pub first_message_at: u64,
    /// The latency of each timed message, in the tasks that measure it.
    pub latency_nanos: Vec<u64>,
}

/// Microseconds since 1970: a clock that two processes share.
pub fn epoch_micros() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64
}
