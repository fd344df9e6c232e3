//! One run of one scenario, with the check that every message arrived.

use crate::broker::Broker;
use crate::contender::Contender;
use crate::programs::output;
use crate::results::{Metric, Sample};
use amqp_load::{Connection, Load, ORDER_SIZE, Tally, order_json};
use anyhow::{Result, ensure};
use bench_harness::{Job, Report, Task, WINDOW, epoch_micros};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

const QUEUE: &str = "bench.orders";

pub fn warm(contender: &mut Contender, broker: &Broker, task: Task, count: u64) -> Result<Sample> {
    let job = prepare(broker, task, count)?;
    let mut report = contender.run(&job)?;
    verify(&job, &report)?;
    let mut sample = vec![
        (Metric::MessagesPerSecond, count as f64 * 1e9 / report.elapsed_nanos as f64),
        (Metric::CpuMicrosPerMessage, report.cpu_nanos as f64 / 1e3 / count as f64),
    ];
    report.latency_nanos.sort_unstable();
    for (metric, percent) in [(Metric::P50Micros, 50), (Metric::P99Micros, 99)] {
        sample.extend(percentile(&report.latency_nanos, percent).map(|nanos| (metric, nanos as f64 / 1e3)));
    }
    Ok(sample)
}

pub fn cold(contender: &Contender, broker: &Broker, count: u64) -> Result<Sample> {
    let job = prepare(broker, Task::Listen, count)?;
    let spawned_at = epoch_micros();
    let mut process = contender.spawn()?;
    let report = process.run(&job)?;
    verify(&job, &report)?;
    Ok(vec![
        (Metric::PeakMemoryMib, process.peak_memory_kib()? as f64 / 1024.0),
        (Metric::StartMillis, report.first_message_at.saturating_sub(spawned_at) as f64 / 1e3),
    ])
}

pub fn load(broker: &Broker, load: &Load) -> Result<Sample> {
    let run = load.run(broker.port)?;
    Ok(vec![
        (Metric::MessagesPerSecond, load.count as f64 / run.elapsed.as_secs_f64()),
        (Metric::GeneratorCpuPercent, 100.0 * run.generator_cpu.div_duration_f64(run.elapsed)),
    ])
}

/// Starts a second broker of the same kind.
pub fn start(broker: &Broker) -> Result<Sample> {
    Ok(vec![(Metric::StartMillis, broker.launcher.start()?.start_time.as_secs_f64() * 1e3)])
}

/// The whole process of one test, from its spawn to its exit.
pub fn test(program: &Path) -> Result<Sample> {
    let started = Instant::now();
    let printed = output(Command::new(program).env_remove("AMQP_TEST_URL"))?;
    let millis = started.elapsed().as_secs_f64() * 1e3;
    ensure!(printed.contains("1 passed"), "the test did not run:\n{printed}");
    Ok(vec![(Metric::StartMillis, millis)])
}

fn prepare(broker: &Broker, task: Task, count: u64) -> Result<Job> {
    // Every concurrent caller sends in the lead-in, since a client may open a channel for each.
    let lead_in = (count / 10).max(if task == Task::Callers { 2 * WINDOW as u64 } else { 1 });
    let sample = String::from_utf8(order_json(ORDER_SIZE)?)?;
    let job = Job { task, port: broker.port, queue: QUEUE.to_owned(), lead_in, count, sample };
    let mut admin = Connection::open(job.port)?;
    admin.declare_queue(QUEUE)?;
    admin.close()?;
    if task == Task::Listen {
        amqp_load::fill(job.port, QUEUE, job.total())?;
    }
    Ok(job)
}

fn verify(job: &Job, report: &Report) -> Result<()> {
    Tally { count: report.handled, checksum: report.checksum }.verify(job.total())?;
    if matches!(job.task, Task::Pipelined | Task::Callers | Task::Awaited) {
        amqp_load::drain(job.port, QUEUE, job.total())?;
    }
    // The contender has disconnected, so whatever it did not acknowledge is back in the queue.
    let mut admin = Connection::open(job.port)?;
    let left = admin.queue_depth(QUEUE)?;
    ensure!(left == 0, "{left} messages were not acknowledged");
    admin.delete_queue(QUEUE)?;
    admin.close()
}

/// By nearest rank.
fn percentile(sorted: &[u64], percent: usize) -> Option<u64> {
    sorted.get((sorted.len() * percent).div_ceil(100).checked_sub(1)?).copied()
}

#[cfg(test)]
mod tests {
    use super::percentile;

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let sorted: Vec<u64> = (1..=200).collect();
        assert_eq!([50, 99].map(|percent| percentile(&sorted, percent)), [Some(100), Some(198)]);
        assert_eq!([percentile(&[7], 99), percentile(&[], 50)], [Some(7), None]);
    }
}
