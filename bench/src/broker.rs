//! Starts and stops brokers.

use crate::options::Choice;
use crate::programs::{output, repository};
use amqp_load::Connection;
use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

/// Long enough for the first use of `.ci/rabbitmq`, which installs RabbitMQ.
const START_LIMIT: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum BrokerKind {
    Bundled,
    Rabbitmq,
}

/// How to start a broker.
#[derive(Clone)]
pub enum Launcher {
    Bundled(PathBuf),
    Rabbitmq,
}

/// A running broker with no data of earlier runs. Dropping it ends it.
pub struct Broker {
    pub launcher: Launcher,
    pub port: u16,
    /// From the start of its process to the first open channel.
    pub start_time: Duration,
    child: Child,
}

impl Launcher {
    pub fn kind(&self) -> BrokerKind {
        match self {
            Self::Bundled(_) => BrokerKind::Bundled,
            Self::Rabbitmq => BrokerKind::Rabbitmq,
        }
    }

    pub fn start(&self) -> Result<Broker> {
        let port = free_port()?;
        let mut command = match self {
            Self::Bundled(program) => {
                let mut command = Command::new(program);
                command.args(["--listen", &format!("127.0.0.1:{port}")]);
                command
            }
            Self::Rabbitmq => rabbitmq("start", port),
        };
        command.stdin(Stdio::null()).stdout(Stdio::null());
        let started = Instant::now();
        let child = command.spawn().with_context(|| format!("cannot run {command:?}"))?;
        let mut broker = Broker { launcher: self.clone(), port, start_time: Duration::ZERO, child };
        let connection =
            broker.first_connection(started).with_context(|| format!("{} did not start", self.kind().name()))?;
        broker.start_time = started.elapsed();
        connection.close()?;
        Ok(broker)
    }
}

impl Broker {
    fn first_connection(&mut self, started: Instant) -> Result<Connection> {
        loop {
            match Connection::open(self.port) {
                Ok(connection) => return Ok(connection),
                Err(error) if started.elapsed() > START_LIMIT => bail!(error),
                Err(_) => {}
            }
            if let Some(status) = self.child.try_wait()? {
                ensure!(status.success() && self.launcher.kind() == BrokerKind::Rabbitmq, "it ended with {status}");
            }
            // Polling in proportion to the wait so far is precise for a fast start and cheap for a slow one.
            sleep(started.elapsed() / 200);
        }
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if let Launcher::Rabbitmq = self.launcher
            && let Err(error) = output(&mut rabbitmq("clean", self.port))
        {
            eprintln!("{error:#}");
        }
    }
}

fn rabbitmq(action: &str, port: u16) -> Command {
    let mut command = Command::new(repository().join(".ci/rabbitmq"));
    command.args([action, &port.to_string()]);
    command
}

/// A port below the ephemeral range that is free, along with the two more that a RabbitMQ node derives from it.
fn free_port() -> Result<u16> {
    let is_free = |port: u16| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
    let first = 7_000 + (std::process::id() % 400) as u16 * 10;
    (first..12_000).find(|port| [0, 10_000, 20_000].iter().all(|offset| is_free(port + offset))).context("no free port")
}
