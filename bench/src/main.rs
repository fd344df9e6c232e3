//! The benchmark runner.

mod broker;
mod chart;
mod contender;
mod measure;
mod options;
mod programs;
mod results;
mod scenario;
mod schedule;
mod table;
mod targets;

use anyhow::{Context, Result};
use clap::Parser;
use options::Options;
use std::fs;

fn main() -> Result<()> {
    let options = Options::parse();
    let results = schedule::run(&options)?;
    let verdicts = targets::judge(&results);
    if options.json {
        println!("{:#}", serde_json::json!({ "rounds": options.rounds, "results": results, "targets": verdicts }));
    } else {
        print!("{}{}", table::results(&results), table::verdicts(&verdicts));
    }
    let path = options.chart.unwrap_or_else(|| programs::repository().join("bench/target/chart.svg"));
    fs::create_dir_all(path.parent().unwrap_or(&path))
        .and_then(|()| fs::write(&path, chart::draw(&results)))
        .with_context(|| format!("cannot write {}", path.display()))?;
    eprintln!("Chart: {}", path.display());
    Ok(())
}
