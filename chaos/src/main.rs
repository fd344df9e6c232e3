//! Sends numbered messages through faults, and accounts for each one. See `docs/chaos.md`.
//!
//! The app under test runs in a child process, so that it can be measured and killed. It tells this process what it
//! sends and handles, and the ledger here compares that with the script.

mod bundled;
mod cluster;
mod gauges;
mod ledger;
mod process;
mod protocol;
mod recovery;
mod relay;
mod report;
mod run;
mod script;
mod service;
mod soak;

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Parser;

/// Exits with 0 if every guarantee held, 1 if one did not, and 2 if the run could not be made.
#[derive(Parser)]
enum Command {
    /// Kills consumers and breaks connections, on the bundled broker
    Bundled(bundled::Options),
    /// Kills nodes and consumers of a three-node RabbitMQ cluster on ports 5721 to 5723
    Cluster(cluster::kills::Options),
    /// Restarts nodes and app instances on that cluster, under a policy, a restricted user and a slow link
    Production(cluster::production::Options),
    /// Restarts that cluster, then takes a node away, while delayed messages wait
    Delays,
    /// Watches the heap under a steady flow, with no fault
    Soak(soak::Options),
    /// Times the recovery from a dropped connection
    Recovery(recovery::Options),
    #[command(hide = true)]
    Service { setup: String },
}

#[tokio::main]
async fn main() -> ExitCode {
    let work = async {
        match Command::parse() {
            Command::Bundled(options) => bundled::run(options).await,
            Command::Cluster(options) => cluster::kills::run(options).await,
            Command::Production(options) => cluster::production::run(options).await,
            Command::Soak(options) => soak::run(options).await,
            Command::Delays => cluster::delays::run().await,
            Command::Recovery(options) => recovery::run(options).await,
            Command::Service { setup } => service::run(serde_json::from_str(&setup)?).await.map(|()| true),
        }
    };
    // Dropping the work ends its processes and deletes its nodes.
    let passed = tokio::select! {
        passed = work => passed,
        interrupted = interruption() => interrupted,
    };
    passed.map_or_else(
        |error| {
            eprintln!("amqp-chaos: {error:#}");
            ExitCode::from(2)
        },
        |passed| ExitCode::from(u8::from(!passed)),
    )
}

async fn interruption() -> Result<bool> {
    #[cfg(unix)]
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    #[cfg(unix)]
    let terminated = terminate.recv();
    #[cfg(not(unix))]
    let terminated = std::future::pending::<()>();
    tokio::select! {
        _ = terminated => bail!("terminated"),
        _ = tokio::signal::ctrl_c() => bail!("interrupted"),
    }
}
