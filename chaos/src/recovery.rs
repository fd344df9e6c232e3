//! Times how soon an app works again after its connections to a live broker are cut.

use std::{sync::Arc, time::Instant};

use amqp_broker::Broker;
use amqp_rabbit::prelude::*;
use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::mpsc,
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{
    cluster::{Nodes, PORTS},
    report::{spread, verdict},
    script::loopback,
};

const TARGET: Duration = Duration::from_millis(250);
const CUTS: u32 = 30;
const BETWEEN_CUTS: Duration = Duration::from_millis(200);
const PATIENCE: Duration = Duration::from_secs(60);
const INBOX: &str = "recovery.inbox";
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
        measure(PORTS[0]).await
    } else {
        let broker = Broker::start().await?;
        measure(broker.addr().port()).await
    }
}

async fn measure(port: u16) -> Result<bool> {
    let relay = Relay::start(port).await?;
    let (tell, mut handled) = mpsc::unbounded_channel::<u32>();
    let on_cut = async |Payload(cut): Payload<u32>, State(tell): State<mpsc::UnboundedSender<u32>>| tell.send(cut);
    let app = RabbitApp::new(loopback(&[relay.port]))
        .topology(QueueBuilder::durable(OUTBOX).quorum())
        .state(tell)
        .listener(Listener::new(on_cut).declare_queue(QueueBuilder::durable(INBOX).quorum()))
        .start()
        .await?;
    let (template, bystander) = (app.template(), RabbitTemplate::connect(loopback(&[port])).await?);

    let mut passed = true;
    for (case, delay) in [("two queues", Duration::ZERO), ("and the whole delay ladder", amqp_rabbit::MAX_DELAY)] {
        template.convert_and_send("", OUTBOX, &0).delay(delay).await?;
        let (mut consuming, mut sending) = (Vec::new(), Vec::new());
        for cut in 0..CUTS {
            sleep(BETWEEN_CUTS).await;
            let since = Instant::now();
            relay.cut().await;
            let consumes = async {
                bystander.convert_and_send("", INBOX, &cut).await?;
                while handled.recv().await.context("the listener is gone")? != cut {}
                anyhow::Ok(since.elapsed())
            };
            let sends = async {
                // A send that is written before the app has noticed the cut has an unknown outcome.
                while template.convert_and_send("", OUTBOX, &cut).await.is_err() {}
                Ok(since.elapsed())
            };
            let both = timeout(PATIENCE, async { tokio::try_join!(consumes, sends) });
            let (consumed, sent) = both.await.context("the app did not recover")??;
            passed &= consumed.max(sent) <= TARGET;
            consuming.push(consumed.as_micros() as i64);
            sending.push(sent.as_micros() as i64);
        }
        println!("{case}, {CUTS} cuts");
        println!("    to the next handled message: {}", spread(consuming));
        println!("    to the next confirmed send: {}", spread(sending));
    }
    app.shutdown().await?;
    Ok(verdict(passed))
}

/// Passes TCP connections on to the broker, so that they can be cut the same way on any broker.
struct Relay {
    port: u16,
    connections: Arc<Mutex<JoinSet<std::io::Result<()>>>>,
}

impl Relay {
    async fn start(broker_port: u16) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let relay = Self { port: listener.local_addr()?.port(), connections: Arc::default() };
        let connections = relay.connections.clone();
        tokio::spawn(async move {
            while let Ok((mut app, _)) = listener.accept().await {
                connections.lock().spawn(async move {
                    let mut broker = TcpStream::connect(("127.0.0.1", broker_port)).await?;
                    app.set_nodelay(true).and(broker.set_nodelay(true))?;
                    tokio::io::copy_bidirectional(&mut app, &mut broker).await.map(drop)
                });
            }
        });
        Ok(relay)
    }

    async fn cut(&self) {
        let mut connections = std::mem::take(&mut *self.connections.lock());
        connections.shutdown().await;
    }
}
