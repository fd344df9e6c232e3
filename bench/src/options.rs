//! The command line.

use crate::broker::BrokerKind;
use crate::contender::Client;
use crate::scenario::Scenario;
use clap::{Parser, value_parser};
use std::path::PathBuf;

/// Runs each contender as a process of its own, in interleaved rounds, and prints medians, ratios and a verdict for
/// each speed target. Lists are separated by commas.
#[derive(Parser)]
pub struct Options {
    /// Run only these scenarios
    #[arg(long, value_delimiter = ',')]
    pub scenarios: Vec<Scenario>,
    /// Run only these clients
    #[arg(long, value_delimiter = ',')]
    pub contenders: Vec<Client>,
    /// Run every chosen scenario on these brokers [default: for each scenario, those that its targets name]
    #[arg(long, value_delimiter = ',')]
    pub brokers: Vec<BrokerKind>,
    /// How many times each contender runs each scenario
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    pub rounds: u32,
    /// Timed messages in each run [default: a count that suits the scenario, broker and contender]
    #[arg(long, value_parser = value_parser!(u64).range(1..=100_000_000))]
    pub count: Option<u64>,
    /// Messages that warm up the JVM for each throughput scenario; the other scenarios take a twentieth
    #[arg(long, default_value_t = 300_000, value_parser = value_parser!(u64).range(..=100_000_000))]
    pub warm_up: u64,
    /// Use this amqp-broker program instead of building one
    #[arg(long, value_name = "PATH")]
    pub broker_program: Option<PathBuf>,
    /// Print JSON, with the figures of every round, instead of tables
    #[arg(long)]
    pub json: bool,
    /// Where to draw the chart [default: bench/target/chart.svg]
    #[arg(long, value_name = "PATH")]
    pub chart: Option<PathBuf>,
}

/// A choice on the command line, which goes by the same name in the output.
pub trait Choice: clap::ValueEnum + PartialEq + Copy {
    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    /// Those in `chosen`, or all if it is empty.
    fn among(chosen: &[Self]) -> Vec<Self> {
        Self::value_variants().iter().copied().filter(|value| chosen.is_empty() || chosen.contains(value)).collect()
    }
}

impl<T: clap::ValueEnum + PartialEq + Copy> Choice for T {}
