//! The `amqp-broker` command.

use std::io;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::Duration;

use amqp_broker::{Broker, BrokerBuilder, Link, Profile};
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
    /// Add a user who may do everything (repeatable); guest:guest is always there, and works only from loopback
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
    /// Delay what clients send and receive by this round trip
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 0)]
    round_trip_ms: u64,
    /// Limit what all clients send, and what they receive, to this rate; 0 for no limit
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    bytes_per_second: u64,
    /// Load users, permissions, policies, limits and topology from a JSON file that RabbitMQ exported
    #[cfg(feature = "definitions")]
    #[arg(long, value_name = "FILE")]
    definitions: Option<std::path::PathBuf>,
    /// Serve the console and the management API on this address, such as 127.0.0.1:15672
    #[cfg(feature = "console")]
    #[arg(long, value_name = "ADDRESS")]
    http: Option<SocketAddr>,
}

impl Options {
    async fn start(&self) -> io::Result<Broker> {
        let link = Link::default().round_trip(Duration::from_millis(self.round_trip_ms));
        let mut builder = Broker::builder().listen(self.listen).link(link.bytes_per_second(self.bytes_per_second));
        for user in &self.users {
            // Not parsed by clap, whose errors repeat the value, and so could show a password.
            let (name, password) =
                user.split_once(':').ok_or_else(|| io::Error::other("--user takes NAME:PASSWORD"))?;
            builder = builder.user(name, password);
        }
        builder = self.vhosts.iter().fold(builder, BrokerBuilder::vhost);
        builder = self.profiles.iter().copied().fold(builder, BrokerBuilder::profile);
        builder = self.channel_max.into_iter().fold(builder, BrokerBuilder::channel_max);
        builder = self.frame_max.into_iter().fold(builder, BrokerBuilder::frame_max);
        builder = self.max_message_size.into_iter().fold(builder, BrokerBuilder::max_message_size);
        builder = self.memory_limit.into_iter().fold(builder, BrokerBuilder::memory_limit);
        #[cfg(feature = "definitions")]
        let builder = self.definitions.iter().fold(builder, BrokerBuilder::definitions_file);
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
    let broker = options.start().await?;
    broker.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
    #[cfg(feature = "console")]
    let console = match options.http {
        Some(address) => Some(broker.console_on(address).await?),
        None => None,
    };
    println!("amqp-broker is listening on {}", broker.addr());
    #[cfg(feature = "console")]
    if let Some(console) = &console {
        println!("Its console is at {}", console.url());
    }
    eprintln!("It keeps everything in memory, and is for tests and development. Stop it with Ctrl-C.");
    // The broker stops by itself only if it panics, and dropping it then passes that on.
    tokio::select! {
        _ = stop => {}
        () = broker.stopped() => {}
    }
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
