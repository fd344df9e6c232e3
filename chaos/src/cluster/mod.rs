//! Drives the harness against a real RabbitMQ cluster.

mod nodes;

use std::{ops::Range, time::Duration};

use anyhow::{Context, Result, ensure};
pub(crate) use nodes::{Nodes, PORTS};
use tokio::time::{Instant, sleep};

use crate::{run::Run, script::Script};

/// A quorum queue repeats an unconfirmed dead-lettering after 3 minutes, and does not show the message meanwhile.
const HIDDEN_FOR: Duration = Duration::from_secs(200);
const ALARM_IN_TENTH: usize = 4;
const ALARM_LASTS: Duration = Duration::from_secs(5);
/// RabbitMQ loses a quorum queue whose nodes are all killed right after it was declared, whatever the client.
const QUEUES_ON_DISK: Duration = Duration::from_secs(5);
const FORGETTING_TAKES: Duration = Duration::from_secs(60);
const DELAYED_BATCH: usize = 1_000;

#[derive(clap::Args)]
pub(crate) struct Options {
    #[arg(long, default_value_t = 200_000)]
    messages: usize,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

fn script(seed: u64, delay_ms: Range<u64>, all_delayed: bool) -> Script {
    Script { seed, ports: PORTS.into(), all_quorum: true, ack_none: false, delay_ms, all_delayed }
}

pub(crate) async fn run(Options { messages, seed }: Options) -> Result<bool> {
    let nodes = Nodes::form().await?;
    let mut run = Run::start(script(seed, 10..3_000, false)).await?;
    let driven = kill_in_turn(&mut run, &nodes, messages).await;
    Ok(run.finish(driven, HIDDEN_FOR).await)
}

/// In each tenth, one node and one consumer process are killed under load, and come back.
async fn kill_in_turn(run: &mut Run, nodes: &Nodes, messages: usize) -> Result<()> {
    run.add_consumer().await?;
    for (tenth, port) in (0..10).zip(PORTS.into_iter().cycle()) {
        let at = |percent: usize| messages * (tenth * 100 + percent) / 1000;
        run.release(at(30))?;
        run.until_resolved(at(10)).await?;
        let held = run.kill_consumer().await?;
        run.log(format_args!("killed the consumer process, which held {held} deliveries"));
        run.add_consumer().await?;

        run.release(at(70))?;
        run.until_resolved(at(40)).await?;
        nodes.on(port, "kill").await?;
        run.log(format_args!("killed node {port}"));
        run.until_resolved(at(70)).await?;

        tokio::try_join!(nodes.on(port, "start"), trickle(run, at(70)..at(90)))?;
        run.log(format_args!("node {port} is back"));
        if tenth == ALARM_IN_TENTH {
            raise_alarm(run, nodes, at(100)).await?;
        }
        run.release(at(100))?;
        let channels = async || Ok(nodes.ctl(port, &["list_channels", "number"]).await?.lines().count() as u64);
        run.end_tenth(channels).await?;
    }
    Ok(())
}

/// Keeps messages moving for about as long as a node takes to boot.
async fn trickle(run: &mut Run, numbers: Range<usize>) -> Result<()> {
    for step in 1..=50 {
        run.release(numbers.start + numbers.len() * step / 50)?;
        sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

async fn raise_alarm(run: &mut Run, nodes: &Nodes, release: usize) -> Result<()> {
    nodes.ctl(PORTS[0], &["set_vm_memory_high_watermark", "absolute", "1MB"]).await?;
    // The alarm takes a moment to reach the other nodes.
    sleep(Duration::from_secs(1)).await;
    run.release(release)?;
    sleep(ALARM_LASTS).await;
    let waiting = release - run.ledger.lock().resolved;
    nodes.ctl(PORTS[0], &["set_vm_memory_high_watermark", "0.6"]).await?;
    run.log(format_args!("cleared a memory alarm, which held up {waiting} sends"));
    ensure!(waiting > 0, "the memory alarm held up no send");
    Ok(())
}

pub(crate) async fn delays() -> Result<bool> {
    let nodes = Nodes::form().await?;
    let mut run = Run::start(script(1, 21_000..30_000, true)).await?;
    let driven = disturb_delays(&mut run, &nodes).await;
    Ok(run.finish(driven, HIDDEN_FOR).await)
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
