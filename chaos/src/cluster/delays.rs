//! Restarts the cluster, then takes a node away, while delayed messages wait.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::time::{Instant, sleep};

use super::{LIMITS, Nodes, PORTS, nodes};
use crate::{
    run::Run,
    script::{Cast, QueueTypes, Script},
};

/// RabbitMQ loses a quorum queue whose nodes are all killed right after it was declared, whatever the client.
const QUEUES_ON_DISK: Duration = Duration::from_secs(5);
const FORGETTING_TAKES: Duration = Duration::from_secs(60);
const DELAYED_BATCH: usize = 1_000;

pub(crate) async fn run() -> Result<bool> {
    let nodes = Nodes::form().await?;
    let script = Script {
        queue_types: QueueTypes::Quorum,
        cast: Cast::AllDelayed,
        delay_ms: 21_000..30_000,
        ..Script::new(1, &PORTS)
    };
    Run::conduct(script, LIMITS, async |run| disturb_delays(run, &nodes).await).await
}

async fn disturb_delays(run: &mut Run, nodes: &Nodes) -> Result<()> {
    send_batch(run, 1).await?;
    sleep(QUEUES_ON_DISK).await;
    nodes.on_all("kill").await?;
    check_pending(run, 1, "killed all three nodes")?;
    nodes.on_all("start").await?;
    run.log("the cluster is back");

    let top_level = run.script.ladder().next().context("no ladder")?;
    let leaders = nodes.ctl(PORTS[0], &["list_queues", "name", "leader"]).await?;
    let leads = |port: &u16| leaders.lines().any(|line| line == format!("{top_level}\t{}", nodes::name(*port)));
    let leader = PORTS.into_iter().find(leads).with_context(|| format!("{top_level} has no leader in {leaders}"))?;
    send_batch(run, 2).await?;
    nodes.on(leader, "clean").await?;
    check_pending(run, 2, &format!("killed node {leader}, the leader of {top_level}, and deleted its data"))?;

    // The delays have to come due with no help from an operator.
    sleep(Duration::from_millis(run.script.delay_ms.end)).await;
    forget(run, nodes, leader).await
}

/// A quorum queue counts the consumers of a lost node until some seconds after the cluster has forgotten it.
async fn forget(run: &Run, nodes: &Nodes, lost: u16) -> Result<()> {
    let survivor = PORTS.into_iter().find(|port| *port != lost).context("no node is left")?;
    let suspects = async || {
        let consumers = nodes.ctl(survivor, &["list_consumers", "activity_status"]).await?;
        anyhow::Ok(consumers.matches("suspected_down").count())
    };
    run.log(format_args!("forgetting node {lost}, and {} consumers on it", suspects().await?));
    nodes.ctl(survivor, &["forget_cluster_node", &nodes::name(lost)]).await?;
    let deadline = Instant::now() + FORGETTING_TAKES;
    while suspects().await? > 0 {
        ensure!(Instant::now() < deadline, "RabbitMQ still lists consumers of node {lost}");
    }
    Ok(())
}

async fn send_batch(run: &mut Run, batch: usize) -> Result<()> {
    run.release(batch * DELAYED_BATCH)?;
    run.until_resolved(batch * DELAYED_BATCH).await
}

/// The fault proves nothing unless it strikes confirmed messages that still wait.
fn check_pending(run: &Run, batch: usize, fault: &str) -> Result<()> {
    let ledger = run.ledger.lock();
    let accounts = &ledger.accounts[(batch - 1) * DELAYED_BATCH..];
    let pending = accounts.iter().filter(|account| account.is_confirmed() && account.handled == 0).count();
    run.log(format_args!("{fault}, with {pending} confirmed delays pending"));
    ensure!(pending > DELAYED_BATCH / 2, "too few delays were pending");
    Ok(())
}
