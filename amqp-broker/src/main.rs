//! The `amqp-broker` command.

use std::io;
use std::net::SocketAddr;
use std::process::ExitCode;

use amqp_broker::{Broker, BrokerBuilder, Profile};
use clap::Parser;

/// An AMQP 0-9-1 server that behaves as RabbitMQ does, for tests and development.
///
/// It keeps everything in memory: all queues and messages are gone when it stops.
#[derive(Parser)]
#[command(version)]
struct Options {
    /// The address to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:5672")]
    listen: SocketAddr,
    /// Add a user (repeatable); guest:guest is always there, and works only from loopback
    #[arg(long = "user", value_name = "NAME:PASSWORD")]
    users: Vec<String>,
    /// Add a virtual host beside / (repeatable)
    #[arg(long = "vhost", value_name = "NAME")]
    vhosts: Vec<String>,
    /// Differ from RabbitMQ 4.2 with the delayed-message plugin (repeatable)
    #[arg(long = "profile", value_name = "PROFILE")]
    profiles: Vec<Profile>,
    /// The most channels on one connection [default: 2047]
    #[arg(long, value_name = "COUNT")]
    channel_max: Option<u16>,
    /// The largest frame [default: 131072]
    #[arg(long, value_name = "BYTES")]
    frame_max: Option<u32>,
    /// The largest message body [default: 16777216]
    #[arg(long, value_name = "BYTES")]
    max_message_size: Option<usize>,
    /// Block publishers while messages take more than this [default: 2147483648]
    #[arg(long, value_name = "BYTES")]
    memory_limit: Option<usize>,
    #[cfg(feature = "console")]
    #[command(flatten)]
    console: ConsoleOptions,
}

#[cfg(feature = "console")]
#[derive(Clone, clap::Args)]
struct ConsoleOptions {
    /// Serve the console and the management API on this address, such as 127.0.0.1:15672
    #[arg(long, value_name = "ADDRESS")]
    http: Option<SocketAddr>,
    /// Load users, virtual hosts and topology from a JSON file that RabbitMQ exported
    #[arg(long, value_name = "FILE")]
    definitions: Option<std::path::PathBuf>,
}

#[cfg(feature = "console")]
impl ConsoleOptions {
    async fn apply(self, broker: &Broker) -> io::Result<Option<amqp_broker::Console>> {
        if let Some(path) = &self.definitions {
            let failed = |error: &dyn std::error::Error| io::Error::other(format!("{}: {error}", path.display()));
            let json = std::fs::read(path).map_err(|error| failed(&error))?;
            for skipped in broker.import_definitions(json).await.map_err(|error| failed(&error))? {
                eprintln!("warning: {}: {skipped}", path.display());
            }
        }
        let Some(address) = self.http else { return Ok(None) };
        broker.console_on(address).await.map(Some)
    }
}

impl Options {
    async fn start(self) -> io::Result<Broker> {
        let mut builder = Broker::builder().listen(self.listen);
        for user in &self.users {
            // Not parsed by clap, whose errors repeat the value, and so could show a password.
            let (name, password) =
                user.split_once(':').ok_or_else(|| io::Error::other("--user takes NAME:PASSWORD"))?;
            builder = builder.user(name, password);
        }
        builder = self.vhosts.into_iter().fold(builder, BrokerBuilder::vhost);
        builder = self.profiles.into_iter().fold(builder, BrokerBuilder::profile);
        builder = self.channel_max.into_iter().fold(builder, BrokerBuilder::channel_max);
        builder = self.frame_max.into_iter().fold(builder, BrokerBuilder::frame_max);
        builder = self.max_message_size.into_iter().fold(builder, BrokerBuilder::max_message_size);
        builder = self.memory_limit.into_iter().fold(builder, BrokerBuilder::memory_limit);
        builder.start().await
    }
}

/// Starts listening for signals at once, and gives a future that ends with the first.
#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = Option<()>>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            received = interrupt.recv() => received,
            received = terminate.recv() => received,
        }
    })
}

#[cfg(windows)]
fn stop_signal() -> io::Result<impl Future<Output = Option<()>>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { interrupt.recv().await })
}

async fn serve(options: Options) -> io::Result<()> {
    let stop = stop_signal()?;
    #[cfg(feature = "console")]
    let console = options.console.clone();
    let broker = options.start().await?;
    #[cfg(feature = "console")]
    let console = console.apply(&broker).await?;
    println!("amqp-broker is listening on {}", broker.addr());
    #[cfg(feature = "console")]
    if let Some(console) = &console {
        println!("Its console is at {}", console.url());
    }
    eprintln!("It keeps everything in memory, and is for tests and development. Stop it with Ctrl-C.");
    stop.await;
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match serve(Options::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
