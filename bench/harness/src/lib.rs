//! What every Rust contender shares: the job protocol, the workloads and the stopwatch.
//!
//! A contender implements [`Contender`] and calls [`serve`]. It reads one [`Job`] a line from standard input and
//! answers each with a [`Report`] on standard output. The Spring peer speaks the same protocol.

mod job;
mod order;
mod run;
mod workloads;

pub use job::{Job, Report, Task, epoch_micros};
pub use order::Order;
pub use run::Run;

use anyhow::Result;
use std::io::stdin;
use std::ops::Range;
use std::sync::Arc;

/// The prefetch of every consumer.
pub const PREFETCH: u16 = 250;

/// How many deliveries a hand-tuned consumer settles with one acknowledgement.
pub const ACK_EVERY: u64 = 100;

/// How many sends are unconfirmed at once when they are pipelined, and how many callers send concurrently.
pub const WINDOW: usize = 1_000;

/// A client under test. The job's queue exists already. Messages are persistent JSON, sent through the default
/// exchange.
pub trait Contender: 'static {
    /// Consumes the queue: decodes each [`Order`], passes its id to [`Run::record`] and acknowledges it. Returns
    /// after [`Run::finished`], once the broker has every acknowledgement.
    fn listen(run: Arc<Run>) -> impl Future<Output = Result<()>> + Send;

    /// Connects a publisher in confirm mode.
    fn sender(job: &Job) -> impl Future<Output = Result<impl Sender>> + Send;

    /// Starts a server that decodes each request and replies with the same order, then drives a client of it, on
    /// another connection and over direct reply-to, with [`Run::call_in_turn`]. See [`Job::confirms_calls`].
    fn rpc(run: Arc<Run>) -> impl Future<Output = Result<()>> + Send;
}

/// A connected publisher.
pub trait Sender: Send + Sync + 'static {
    /// Encodes and publishes an order, and waits for its confirm.
    fn send(&self, order: Order) -> impl Future<Output = Result<()>> + Send;

    /// Sends the orders with these ids from one task, [`WINDOW`] unconfirmed at once, and records each once confirmed.
    fn pipeline(&self, run: &Run, ids: Range<u64>) -> impl Future<Output = Result<()>> + Send {
        workloads::poll_together(self, run, ids)
    }

    /// Closes the connection.
    fn close(&self) -> impl Future<Output = Result<()>> + Send;
}

/// Runs jobs, on tokio's default runtime, until standard input ends.
pub fn serve<C: Contender>() -> Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    for line in stdin().lines() {
        let run = Arc::new(Run::new(serde_json::from_str(&line?)?)?);
        runtime.block_on(runtime.spawn(workloads::perform::<C>(run.clone())))??;
        println!("{}", serde_json::to_string(&run.report()?)?);
    }
    Ok(())
}
