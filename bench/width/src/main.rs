//! Times each feature at a usual size and at ten times it, against the bundled broker in the same process.

mod broker;
mod cases;
mod listening;
mod rig;
mod sending;

use anyhow::{Context, Result, ensure};
use cases::{CASES, Case, Goal};
use clap::Parser;
use rig::{Cost, Rig};
use std::time::{Duration, Instant};

const MOST_ROUNDS: usize = 5;
/// A size gets no further round once it has taken this long.
const ROUND_BUDGET: Duration = Duration::from_millis(600);
const PATIENCE: Duration = Duration::from_secs(120);
const FLAT_RATIO: f64 = 1.5;
/// A thousandth of a core.
const IDLE_MICROS_A_SECOND: f64 = 1000.0;

/// Times each feature at a usual size and at ten times it, and prints a Markdown table.
#[derive(Parser)]
struct Options {
    /// Runs only the cases whose name contains one of these.
    filters: Vec<String>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Options { filters } = Options::parse();
    let is_chosen = |case: &&Case| filters.is_empty() || filters.iter().any(|filter| case.name.contains(filter));
    let chosen: Vec<_> = CASES.iter().filter(is_chosen).collect();
    let names: Vec<_> = CASES.iter().map(|case| case.name).collect();
    ensure!(!chosen.is_empty(), "no case matches; the cases are {}", names.join(", "));

    println!("| Case | What grows | Sizes | Unit | Wall, µs | Ratio | CPU, µs | Ratio | Verdict |");
    println!("|---|---|--:|---|--:|--:|--:|--:|---|");
    for case in chosen {
        let mut previous = None;
        for &size in case.sizes {
            let cost = measure(case, size).await.with_context(|| format!("{} failed at size {size}", case.name))?;
            if let Some(smaller) = previous.replace((size, cost)) {
                println!("{}", row(case, smaller, (size, cost)));
            }
        }
    }
    Ok(())
}

/// The round that took the least CPU. Each has a new broker.
async fn measure(case: &Case, size: u64) -> Result<Cost> {
    let round = async || {
        let run = (case.run)(Rig::start().await?, size);
        tokio::time::timeout(PATIENCE, tokio::spawn(run)).await.context("its work was never finished")??
    };
    let started = Instant::now();
    let mut best = round().await?;
    for _ in (1..MOST_ROUNDS).take_while(|_| started.elapsed() < ROUND_BUDGET) {
        best = std::cmp::min_by(best, round().await?, |a, b| a.cpu.total_cmp(&b.cpu));
    }
    Ok(best)
}

fn row(case: &Case, (usual_size, usual): (u64, Cost), (large_size, large): (u64, Cost)) -> String {
    let Case { name, grows, unit, goal, .. } = case;
    let verdict = match goal {
        Goal::Flat if large.cpu <= usual.cpu * FLAT_RATIO => "flat",
        Goal::Flat => "**grows**",
        Goal::Idle if usual.cpu.max(large.cpu) <= IDLE_MICROS_A_SECOND => "idle",
        Goal::Idle => "**busy**",
    };
    let compare = |usual: f64, large: f64| format!("{usual:.2} → {large:.2} | {:.2}", large / usual);
    let (wall, cpu) = (compare(usual.wall, large.wall), compare(usual.cpu, large.cpu));
    format!("| `{name}` | {grows} | {usual_size} → {large_size} | {unit} | {wall} | {cpu} | {verdict} |")
}
