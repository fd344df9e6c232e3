//! The faults that need real sockets and processes, on the bundled broker. The simulation covers its other faults.

use std::time::Duration;

use amqp_broker::{Broker, BrokerHandle, Profile, Stage};
use anyhow::Result;
use fastrand::Rng;
use tokio::time::sleep;

use crate::{
    gauges,
    run::{Limits, Run},
    script::{Cast, Script},
};

const CONNECTION_FORCED: u16 = 320;
/// The bundled broker hides no message, so a short wait shows that a missing one is lost.
pub(crate) const HIDDEN_FOR: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(crate) struct Options {
    #[arg(long, default_value_t = 100_000)]
    messages: usize,
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(10..))]
    faults: u32,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Script no failure, so that only the faults can lose a message
    #[arg(long)]
    plain: bool,
    /// Ack before handling, which the faults have to expose
    #[arg(long, requires = "plain")]
    ack_none: bool,
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillConsumer,
    DropConnections,
    CloseConnections,
    RefuseConnections,
    StallHandshakes,
}

pub(crate) async fn start_broker() -> Result<Broker> {
    // As on a stock RabbitMQ, delays go through the ladder.
    Ok(Broker::builder().profile(Profile::WithoutDelayPlugin).start().await?)
}

pub(crate) async fn run(options: Options) -> Result<bool> {
    let broker = start_broker().await?;
    let script = Script {
        cast: if options.plain { Cast::AllPlain } else { Cast::Mixed },
        ack_none: options.ack_none,
        delay_ms: 10..600,
        // A kill has to find handlers in the middle of their work.
        pace: Duration::from_millis(2),
        ..Script::new(options.seed, &[broker.addr().port()])
    };
    let limits = Limits {
        faults: Duration::from_secs(300) + Duration::from_millis(10 * options.messages as u64),
        hidden_for: HIDDEN_FOR,
        growth: gauges::UNDER_FAULTS,
    };
    Run::conduct(script, limits, async |run| drive(run, &broker, &options).await).await
}

/// Each fault has its share of the messages: half are under way when it strikes, and half are sent into it.
async fn drive(run: &mut Run, broker: &BrokerHandle, options: &Options) -> Result<()> {
    let mut rng = Rng::with_seed(options.seed);
    let plan = plan(options.faults as usize, &mut rng);
    run.add_instance().await?;
    for (index, &fault) in plan.iter().enumerate() {
        let [first, end] = [index, index + 1].map(|index| options.messages * index / plan.len());
        let middle = first.midpoint(end);
        run.release(middle)?;
        if !matches!(fault, Fault::KillConsumer) {
            run.until_resolved(rng.usize(first..=middle)).await?;
        }
        strike(run, broker, fault, &mut rng).await?;
        run.release(end)?;
        sleep(Duration::from_millis(rng.u64(5..100))).await;
        broker.unmute_connections().await;
        broker.accept_connections().await;
        if (index + 1) * 10 / plan.len() > index * 10 / plan.len() {
            run.end_tenth(async || Ok(broker.channels().await.len() as u64)).await?;
        }
    }
    Ok(())
}

/// Half are kills, and the other kinds share the rest, in a seeded order.
fn plan(count: usize, rng: &mut Rng) -> Vec<Fault> {
    use Fault::*;
    let others = [DropConnections, CloseConnections, RefuseConnections, StallHandshakes].into_iter().cycle();
    let mut plan: Vec<_> = others.flat_map(|other| [KillConsumer, other]).take(count).collect();
    rng.shuffle(&mut plan);
    plan
}

async fn strike(run: &mut Run, broker: &BrokerHandle, fault: Fault, rng: &mut Rng) -> Result<()> {
    match fault {
        Fault::KillConsumer => run.kill_and_replace_instance().await?,
        Fault::DropConnections => _ = broker.drop_connections().await,
        Fault::CloseConnections => _ = broker.close_connections(CONNECTION_FORCED, "closed by an operator").await,
        Fault::RefuseConnections => {
            broker.refuse_connections().await;
            broker.drop_connections().await;
        }
        Fault::StallHandshakes => {
            let stages = [Stage::Accept, Stage::Login, Stage::Open, Stage::ChannelOpen, Stage::ChannelClose];
            broker.mute_at(stages[rng.usize(..stages.len())]).await;
            broker.drop_connections().await;
        }
    }
    Ok(())
}
