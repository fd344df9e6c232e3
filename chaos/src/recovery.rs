//! Times how soon an app works again after its connections to a live broker are cut.

use std::time::Instant;

use amqp_rabbit::{MAX_DELAY, prelude::*};
use anyhow::{Context, Result, ensure};
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};

use crate::{
    bundled,
    cluster::{Nodes, PORTS},
    relay::Relay,
    report::{spread, verdict},
    script::loopback,
};

const TARGET: Duration = Duration::from_millis(250);
const CUTS: u32 = 30;
const BETWEEN_CUTS: Duration = Duration::from_millis(200);
/// Seven ticks, so it waits in three levels of the ladder.
const SHORT_DELAY: Duration = Duration::from_millis(70);
const PATIENCE: Duration = Duration::from_secs(300);
/// The app consumes it.
const INBOX: &str = "recovery.inbox";
/// The app sends to it.
const OUTBOX: &str = "recovery.outbox";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Use the three-node RabbitMQ cluster, not the bundled broker
    #[arg(long)]
    cluster: bool,
}

pub(crate) async fn run(options: Options) -> Result<bool> {
    if options.cluster {
        let _nodes = Nodes::form().await?;
        Ok(judge(PORTS[0]).await)
    } else {
        let broker = bundled::start_broker().await?;
        Ok(judge(broker.addr().port()).await)
    }
}

async fn judge(port: u16) -> bool {
    let slowest = timeout(PATIENCE, measure(port)).await.context("the app did not recover").flatten();
    if let Err(error) = &slowest {
        println!("{error:#}");
    }
    verdict(slowest.is_ok_and(|slowest| slowest <= TARGET))
}

/// Prints all times, and returns the longest.
async fn measure(port: u16) -> Result<Duration> {
    let relay = Relay::start(port, Duration::ZERO).await?;
    let (app, handled) = listen(relay.port, INBOX).await?;
    let (bystander, arrived) = listen(port, OUTBOX).await?;
    let mut bench = Bench { relay, app, handled, bystander, arrived, cuts: 0 };

    let mut slowest = Duration::ZERO;
    for (case, delay) in
        [("no delay", Duration::ZERO), ("a short delay", SHORT_DELAY), ("the longest delay", MAX_DELAY)]
    {
        // Declares the levels that the case needs, so that only their recovery is timed.
        bench.app.template().convert_and_send("", OUTBOX, &0).delay(delay).await?;
        let mut cuts = Vec::new();
        for _ in 0..CUTS {
            sleep(BETWEEN_CUTS).await;
            cuts.push(bench.cut(delay).await?);
        }
        println!("sends with {case}, {CUTS} cuts");
        let mut print = |what: &str, time: fn(&Times) -> Option<Duration>| {
            let times: Vec<_> = cuts.iter().filter_map(time).collect();
            if let Some(&longest) = times.iter().max() {
                slowest = slowest.max(longest);
                println!("    {what}: {}", spread(times.iter().map(|time| time.as_micros() as i64).collect()));
            }
        };
        print("to the next handled message", |times| Some(times.handled));
        print("to the send's confirm", |times| Some(times.confirmed));
        print("to its arrival, less its delay", |times| times.arrived);
    }
    bench.app.shutdown().await?;
    bench.bystander.shutdown().await?;
    Ok(slowest)
}

/// The numbers that a listener has been sent, and when.
type Arrivals = mpsc::UnboundedReceiver<(u32, Instant)>;

async fn listen(port: u16, queue: &str) -> Result<(RunningApp, Arrivals)> {
    let (tell, arrivals) = mpsc::unbounded_channel::<(u32, Instant)>();
    let on_number = async |Payload(number): Payload<u32>, State(tell): State<mpsc::UnboundedSender<(u32, Instant)>>| {
        tell.send((number, Instant::now()))
    };
    let listener = Listener::new(on_number).declare_queue(QueueBuilder::durable(queue).quorum());
    Ok((RabbitApp::new(loopback(&[port])).state(tell).listener(listener).start().await?, arrivals))
}

async fn arrival_of(wanted: u32, arrivals: &mut Arrivals) -> Result<Instant> {
    loop {
        let (number, time) = arrivals.recv().await.context("the listener is gone")?;
        if number == wanted {
            return Ok(time);
        }
    }
}

/// Each is counted from the cut.
struct Times {
    handled: Duration,
    confirmed: Duration,
    /// Missing if the delay is too long to wait for.
    arrived: Option<Duration>,
}

/// An app behind the relay, and a bystander whose connections are left alone.
struct Bench {
    relay: Relay,
    app: RunningApp,
    handled: Arrivals,
    bystander: RunningApp,
    arrived: Arrivals,
    cuts: u32,
}

impl Bench {
    /// Cuts the app's connections, and at once has the two send each other a message. The app's has this delay.
    async fn cut(&mut self, delay: Duration) -> Result<Times> {
        self.cuts += 1;
        let number = self.cuts;
        let since = Instant::now();
        self.relay.cut().await;
        let receives = async {
            self.bystander.template().convert_and_send("", INBOX, &number).await?;
            anyhow::Ok(arrival_of(number, &mut self.handled).await? - since)
        };
        let sends = async {
            loop {
                match self.app.template().convert_and_send("", OUTBOX, &number).delay(delay).await {
                    Ok(()) => return Ok(since.elapsed()),
                    // A send that is written before the app has noticed the cut has an unknown outcome.
                    Err(error) if error.is_transient() => tokio::task::yield_now().await,
                    Err(error) => return Err(error.into()),
                }
            }
        };
        let (handled, confirmed) = tokio::try_join!(receives, sends)?;

        let mut arrived = None;
        if delay <= SHORT_DELAY {
            let took = arrival_of(number, &mut self.arrived).await? - since;
            ensure!(took >= delay, "a delay of {delay:?} ended after {took:?}");
            arrived = Some(took - delay);
        }
        Ok(Times { handled, confirmed, arrived })
    }
}
