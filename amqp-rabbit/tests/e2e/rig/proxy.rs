//! A loopback relay in front of the broker under test, so that links can be cut on RabbitMQ too.

use std::sync::Arc;

use amqp_rabbit::prelude::*;
use anyhow::Result;
use tokio::{
    io::{AsyncRead, AsyncWrite, copy_bidirectional},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};

/// Whether the proxy relays, and how often it has cut its links.
#[derive(Clone, Copy, PartialEq)]
struct Gate {
    open: bool,
    cuts: u32,
}

pub(crate) struct Proxy {
    config: RabbitConfig,
    gate: watch::Sender<Gate>,
    _task: JoinSet<()>,
}

impl Proxy {
    pub(crate) async fn start(config: RabbitConfig) -> Result<Self> {
        Self::relaying(config, async |client, broker| Self::pass(client, broker).await).await
    }

    pub(crate) async fn pass(mut client: impl AsyncRead + AsyncWrite + Unpin, mut broker: TcpStream) -> Result<()> {
        Ok(copy_bidirectional(&mut client, &mut broker).await.map(drop)?)
    }

    /// `relay` gets the client's socket and the broker's.
    pub(crate) async fn relaying<F>(
        config: RabbitConfig,
        relay: impl Fn(TcpStream, TcpStream) -> F + Send + Sync + 'static,
    ) -> Result<Self>
    where
        F: Future<Output = Result<()>> + Send,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let upstream = config.connection.addresses[0].to_string();
        let config = config.addresses([("127.0.0.1", listener.local_addr()?.port())]);
        let (gate, gates) = watch::channel(Gate { open: true, cuts: 0 });
        let (mut task, relay) = (JoinSet::new(), Arc::new(relay));
        task.spawn(async move {
            let mut links = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                let (mut gates, relay, upstream) = (gates.clone(), relay.clone(), upstream.clone());
                let at_start = *gates.borrow();
                links.spawn(async move {
                    anyhow::ensure!(at_start.open);
                    let broker = TcpStream::connect(upstream).await?;
                    client.set_nodelay(true).and(broker.set_nodelay(true))?;
                    tokio::select! {
                        biased;
                        _ = gates.wait_for(|gate| gate.cuts != at_start.cuts) => Ok(()),
                        relayed = relay(client, broker) => relayed,
                    }
                });
            }
        });
        Ok(Self { config, gate, _task: task })
    }

    /// The broker's configuration, with the proxy's address.
    pub(crate) fn config(&self) -> RabbitConfig {
        self.config.clone()
    }

    pub(crate) fn address(&self) -> amqp_rabbit::Address {
        self.config.connection.addresses[0].clone()
    }

    /// Drops every link. New ones work.
    pub(crate) fn cut(&self) {
        self.gate.send_modify(|gate| gate.cuts += 1);
    }

    /// Drops every link, and each new one until [`Self::reopen`].
    pub(crate) fn shut(&self) {
        self.gate.send_modify(|gate| *gate = Gate { open: false, cuts: gate.cuts + 1 });
    }

    pub(crate) fn reopen(&self) {
        self.gate.send_modify(|gate| gate.open = true);
    }
}
