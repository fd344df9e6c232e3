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

const MOST_ROUNDS: usize = 9;
/// A case gets no further round once it has taken this long.
const CASE_BUDGET: Duration = Duration::from_millis(1500);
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

fn main() -> Result<()> {
    let Options { filters } = Options::parse();
    let is_chosen = |case: &&Case| filters.is_empty() || filters.iter().any(|filter| case.name.contains(filter));
    let chosen: Vec<_> = CASES.iter().filter(is_chosen).collect();
    let names: Vec<_> = CASES.iter().map(|case| case.name).collect();
    ensure!(!chosen.is_empty(), "no case matches; the cases are {}", names.join(", "));

    println!("| Case | What grows | Sizes | Unit | Wall, µs | Ratio | CPU, µs | Ratio | Verdict |");
    println!("|---|---|--:|---|--:|--:|--:|--:|---|");
    for case in chosen {
        for pair in measure(case)?.windows(2) {
            println!("{}", row(case, pair[0], pair[1]));
        }
    }
    Ok(())
}

/// Each size with its cheapest round. The sizes take turns, so that a slow spell of the machine meets them all.
fn measure(case: &Case) -> Result<Vec<(u64, Cost)>> {
    let unmeasured = Cost { wall: f64::INFINITY, cpu: f64::INFINITY };
    let mut best: Vec<_> = case.sizes.iter().map(|&size| (size, unmeasured)).collect();
    let started = Instant::now();
    for _ in (0..MOST_ROUNDS).take_while(|&round| round == 0 || started.elapsed() < CASE_BUDGET) {
        for (size, best) in &mut best {
            let cost = run(case, *size).with_context(|| format!("{} failed at size {size}", case.name))?;
            *best = std::cmp::min_by(*best, cost, |a, b| a.cpu.total_cmp(&b.cpu));
        }
    }
    Ok(best)
}

/// On a runtime of its own, so that no timer of an earlier round fires in this one.
#[tokio::main]
async fn run(case: &Case, size: u64) -> Result<Cost> {
    let work = tokio::spawn((case.run)(Rig::start().await?, size));
    tokio::time::timeout(PATIENCE, work).await.context("its work was never finished")??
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
