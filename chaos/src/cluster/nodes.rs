//! Three RabbitMQ nodes on loopback, run by `.ci/rabbitmq`.

use std::{net::TcpListener, process::Command, sync::Arc};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use parking_lot::RwLock;

pub(crate) const PORTS: [u16; 3] = [5721, 5722, 5723];
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../.ci/rabbitmq");
/// rabbitmqctl can wait for ever. The script's other actions have limits of their own.
const CTL_SECONDS: &str = "90";

/// Dropping it ends the nodes and deletes their data.
pub(crate) struct Nodes {
    /// Each running command holds it for reading, so that cleaning cannot miss a node that is still starting.
    commands: Arc<RwLock<()>>,
}

impl Nodes {
    pub(crate) async fn form() -> Result<Self> {
        for port in PORTS {
            TcpListener::bind(("127.0.0.1", port)).with_context(|| format!("port {port} is taken"))?;
        }
        let nodes = Self { commands: Arc::default() };
        nodes.on_all("clean").await?;
        nodes.on_all("start").await?;
        nodes.ctl(PORTS[0], &["await_online_nodes", "3", "--timeout", "60"]).await?;
        Ok(nodes)
    }

    pub(super) async fn on_all(&self, action: &str) -> Result<()> {
        try_join_all(PORTS.map(|port| self.on(port, action))).await.map(drop)
    }

    /// `action` is `start`, `stop`, `kill` or `clean`.
    pub(super) async fn on(&self, port: u16, action: &str) -> Result<()> {
        self.spawn(command(action, port)).await.map(drop)
    }

    /// Shuts the node down in good order, and starts it again.
    pub(super) async fn restart(&self, port: u16) -> Result<()> {
        self.on(port, "stop").await?;
        self.on(port, "start").await
    }

    /// The open channels of all clients, on all nodes.
    pub(crate) async fn count_channels(&self) -> Result<u64> {
        Ok(self.ctl(PORTS[0], &["list_channels", "number"]).await?.lines().count() as u64)
    }

    pub(super) async fn ctl(&self, port: u16, arguments: &[&str]) -> Result<String> {
        let mut command = Command::new("timeout");
        command.args(["--verbose", "--signal=KILL", CTL_SECONDS, SCRIPT, "ctl", &port.to_string(), "--silent"]);
        command.args(arguments);
        // With busy waiting, rabbitmqctl takes a minute to start on a loaded machine.
        command.env("ERL_AFLAGS", "+S 1 +SDcpu 1 +sbwt none +sbwtdcpu none +sbwtdio none");
        self.spawn(command).await
    }

    async fn spawn(&self, command: Command) -> Result<String> {
        let commands = self.commands.clone();
        tokio::task::spawn_blocking(move || {
            let _running = commands.read();
            output_of(command)
        })
        .await?
    }
}

impl Drop for Nodes {
    fn drop(&mut self) {
        let _alone = self.commands.write();
        for error in PORTS.into_iter().filter_map(|port| output_of(command("clean", port)).err()) {
            eprintln!("amqp-chaos: {error:#}");
        }
    }
}

pub(super) fn name(port: u16) -> String {
    format!("rabbit{port}@localhost")
}

fn command(action: &str, port: u16) -> Command {
    let peers = PORTS.map(|port| format!("cluster_formation.classic_config.nodes.{port} = {}\n", name(port))).concat();
    let mut command = Command::new(SCRIPT);
    command.args([action, &port.to_string()]);
    command.env("RABBITMQ_EXTRA_CONF", format!("cluster_formation.peer_discovery_backend = classic_config\n{peers}"));
    command
}

fn output_of(mut command: Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {SCRIPT}"))?;
    let arguments: Vec<_> = command.get_args().collect();
    ensure!(output.status.success(), "{arguments:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
