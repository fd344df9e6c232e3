//! The `amqp-rabbit` command: check a connection, publish, list or replay dead letters, and count delays, on any broker.

mod check;
mod connect;
mod dead_letters;
mod delays;
mod diagnosis;
mod failure;
mod letter;
mod output;
mod publish;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use failure::{EXIT_CODES, Failure, Problem};
use output::{Output, Report};

/// Check a connection, publish, list or replay dead letters, and count delays, on any AMQP 0-9-1 broker
#[derive(Parser)]
#[command(name = "amqp-rabbit", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: connect::Options,
    /// Print one JSON object, for a failure too
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Log in at each configured node, and say what is wrong if that fails
    Check,
    /// Send one message, and wait until the broker has confirmed it
    Publish(Box<publish::Options>),
    /// List or replay the messages in a dead-letter queue
    #[command(subcommand)]
    DeadLetters(Box<dead_letters::Command>),
    /// Show how many delayed messages and retries wait, or declare their ladder
    Delays(delays::Options),
}

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() => {
            let output = Output { json: std::env::args_os().any(|argument| argument == "--json") };
            return output.usage_error(&error);
        }
        Err(help) => return Output::help(&help),
    };
    let output = Output { json: cli.json };
    let report = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            let report = runtime.block_on(run(cli));
            // A name lookup that has timed out may still be running.
            runtime.shutdown_background();
            report
        }
        Err(error) => Err(Failure::new(Problem::Other, error)),
    };
    output.finish(report.unwrap_or_else(Report::from))
}

async fn run(cli: Cli) -> Result<Report, Failure> {
    let config = cli.connection.load()?;
    match cli.command {
        Command::Check => Ok(check::run(config).await),
        Command::Publish(options) => options.run(config).await,
        Command::DeadLetters(command) => command.run(config).await,
        Command::Delays(options) => options.run(config).await,
    }
}
