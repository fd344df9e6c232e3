//! Kills nodes and consumer processes under load.

use std::{ops::Range, time::Duration};

use anyhow::{Result, ensure};
use tokio::time::sleep;

use super::{LIMITS, Nodes, PORTS};
use crate::{
    run::Run,
    script::{QueueTypes, Script},
};

const ALARM_IN_TENTH: usize = 4;
const ALARM_LASTS: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(crate) struct Options {
    #[arg(long, default_value_t = 200_000)]
    messages: usize,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

pub(crate) async fn run(Options { messages, seed }: Options) -> Result<bool> {
    let nodes = Nodes::form().await?;
    let script = Script { queue_types: QueueTypes::Quorum, ..Script::new(seed, &PORTS) };
    Run::conduct(script, LIMITS, async |run| kill_in_turn(run, &nodes, messages).await).await
}

/// In each tenth, one node and one consumer process are killed under load, and come back.
async fn kill_in_turn(run: &mut Run, nodes: &Nodes, messages: usize) -> Result<()> {
    run.add_instance().await?;
    for (tenth, port) in (0..10).zip(PORTS.into_iter().cycle()) {
        let at = |percent: usize| messages * (tenth * 100 + percent) / 1000;
        run.release(at(30))?;
        run.until_resolved(at(10)).await?;
        run.kill_and_replace_instance().await?;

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
        run.end_tenth(async || nodes.count_channels().await).await?;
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
