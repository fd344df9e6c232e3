//! Drives the harness against the bundled broker.

mod faults;

use std::time::Duration;

use amqp_broker::{Broker, BrokerHandle, Profile};
use anyhow::Result;
use fastrand::Rng;
use faults::Fault;

use crate::{
    run::Run,
    script::{QUEUES, Script},
};

/// New messages wait while a queue is longer than this, so that a wipe excuses few.
const MAX_BACKLOG: usize = 1_000;
/// Longer than the heartbeat task of a lost connection lives on.
const SETTLING: Duration = Duration::from_secs(6);

#[derive(clap::Args)]
pub(crate) struct Options {
    #[arg(long, default_value_t = 1_000_000)]
    messages: usize,
    #[arg(long, default_value_t = 1_000, value_parser = clap::value_parser!(u32).range(10..))]
    faults: u32,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Leave out the faults that outlast the client's time-outs
    #[arg(long)]
    brief: bool,
    /// Ack before handling, which has to lose messages
    #[arg(long)]
    ack_none: bool,
}

pub(crate) async fn run(options: Options) -> Result<bool> {
    // Messages that wait in the plugin cannot be listed before a wipe. Those in the ladder can.
    let broker = Broker::builder().profile(Profile::WithoutDelayPlugin).start().await?;
    let script = Script {
        seed: options.seed,
        ports: vec![broker.addr().port()],
        all_quorum: false,
        ack_none: options.ack_none,
        delay_ms: 10..600,
        all_delayed: false,
    };
    let mut run = Run::start(script).await?;
    let driven = drive(&mut run, &broker, &options).await;
    faults::heal(&broker).await;
    Ok(run.finish(driven, Duration::from_secs(2)).await)
}

/// Each fault has its share of the messages: half are under way when it strikes, and half are sent into it.
async fn drive(run: &mut Run, broker: &BrokerHandle, options: &Options) -> Result<()> {
    let mut rng = Rng::with_seed(options.seed);
    let plan = faults::plan(options.faults as usize, options.brief, &mut rng);
    let mut kinds = plan.clone();
    kinds.sort_unstable();
    kinds.dedup();
    println!("faults: {} of {} kinds, seed {}", plan.len(), kinds.len(), options.seed);

    for (index, &fault) in plan.iter().enumerate() {
        let [first, end] = [index, index + 1].map(|index| options.messages * index / plan.len());
        let middle = first.midpoint(end);
        run.until("the listeners catch up", async || {
            broker.queues().await.iter().all(|it| it.ready < MAX_BACKLOG || !QUEUES.contains(&&*it.spec.name))
        })
        .await?;
        run.release(middle)?;
        // The others strike while the app is still recovering from the fault before.
        if rng.u8(..4) > 0 {
            run.until_resolved(rng.usize(first..=middle)).await?;
        }
        strike(run, broker, fault, end, &mut rng).await?;
        if (index + 1) * 10 / plan.len() > index * 10 / plan.len() {
            if !options.brief {
                tokio::time::sleep(SETTLING).await;
            }
            run.end_tenth(async || Ok(broker.channels().await.len() as u64)).await?;
        }
    }
    Ok(())
}

async fn strike(run: &mut Run, broker: &BrokerHandle, fault: Fault, release: usize, rng: &mut Rng) -> Result<()> {
    if std::env::var_os("CHAOS_LOG").is_some() || fault.is_long() {
        run.log(format_args!("{fault:?} before message {release}"));
    }
    fault.begin(broker, run, &mut rng.fork()).await?;
    run.release(release)?;
    fault.last(broker, rng).await?;
    faults::heal(broker).await;
    Ok(())
}
