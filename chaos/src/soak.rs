//! A steady flow with no fault, to see whether the app's memory stays flat.

use std::time::Duration;

use anyhow::Result;
use tokio::time::interval;

use crate::{
    bundled,
    cluster::{self, Nodes, PORTS},
    gauges,
    run::{Limits, Run},
    script::{QueueTypes, Script},
};

const STEP: Duration = Duration::from_millis(50);
const MESSAGES_PER_STEP: usize = 10;

#[derive(clap::Args)]
pub(crate) struct Options {
    #[arg(long, default_value_t = 600, value_parser = clap::value_parser!(u32).range(10..))]
    seconds: u32,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Use the three-node RabbitMQ cluster, not the bundled broker
    #[arg(long)]
    cluster: bool,
}

pub(crate) async fn run(options: Options) -> Result<bool> {
    let length = Duration::from_secs(options.seconds.into());
    let limits =
        |hidden_for| Limits { faults: length + Duration::from_secs(300), hidden_for, growth: gauges::IN_PEACE };
    if options.cluster {
        let nodes = Nodes::form().await?;
        let script = Script { queue_types: QueueTypes::Quorum, ..Script::new(options.seed, &PORTS) };
        let channels = async || nodes.count_channels().await;
        Run::conduct(script, limits(cluster::HIDDEN_FOR), async |run| flow(run, length, &channels).await).await
    } else {
        let broker = bundled::start_broker().await?;
        let script = Script::new(options.seed, &[broker.addr().port()]);
        let channels = async || Ok(broker.channels().await.len() as u64);
        Run::conduct(script, limits(bundled::HIDDEN_FOR), async |run| flow(run, length, &channels).await).await
    }
}

async fn flow(run: &mut Run, length: Duration, channels: &impl AsyncFn() -> Result<u64>) -> Result<()> {
    let steps_per_tenth = (length / 10).as_millis() / STEP.as_millis();
    for _ in 0..10 {
        let mut steps = interval(STEP);
        for _ in 0..steps_per_tenth {
            steps.tick().await;
            run.release_more(MESSAGES_PER_STEP)?;
        }
        run.end_tenth(channels).await?;
    }
    Ok(())
}
