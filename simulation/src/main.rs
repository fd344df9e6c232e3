//! Runs a range of seeds, or replays one.

use std::{
    io::{self, Write},
    num::NonZeroUsize,
    process::ExitCode,
    time::Instant,
};

use amqp_simulation::Survey;
use clap::Parser;

/// Runs the client against the broker's engine under seeded faults. It exits with 1 if a check fails.
#[derive(Parser)]
struct Options {
    /// Replay this seed, and print its story
    #[arg(long, conflicts_with_all = ["from", "count", "threads"])]
    seed: Option<u64>,
    /// Leave out of the story what is only about other messages. For m12, give 12
    #[arg(long, requires = "seed")]
    message: Option<usize>,
    /// The first seed of the range
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// How many seeds to run
    #[arg(long, default_value_t = 1000)]
    count: u64,
    /// How many seeds run at once [default: one for each core]
    #[arg(long)]
    threads: Option<NonZeroUsize>,
}

fn main() -> ExitCode {
    let options = Options::parse();
    if !cfg!(tokio_unstable) {
        eprintln!("Seeds will not replay: this was built without `--cfg tokio_unstable`. Unset RUSTFLAGS.");
    }
    let (text, has_passed) = match options.seed {
        Some(seed) => replay(seed, options.message),
        None => survey(&options),
    };
    // A reader such as `head` may leave early.
    _ = io::stdout().write_all(text.as_bytes());
    if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn replay(seed: u64, message: Option<usize>) -> (String, bool) {
    let report = amqp_simulation::replay(seed);
    let mut text = report.story.unwrap_or_default();
    text += &format!("\nseed {seed} covered {:.1?}, with {} failures\n", report.simulated, report.failures.len());
    for failure in &report.failures {
        text += &format!("{failure}\n");
    }
    if let Some(message) = message {
        text = amqp_simulation::narrow(&text, message);
    }
    (text, report.failures.is_empty())
}

fn survey(options: &Options) -> (String, bool) {
    let cores = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
    let seeds = options.from..options.from.saturating_add(options.count);
    let started = Instant::now();
    let survey = Survey::run(seeds, options.threads.unwrap_or(cores));
    (format!("{survey}It took {:.1?}.\n", started.elapsed()), survey.has_passed())
}
