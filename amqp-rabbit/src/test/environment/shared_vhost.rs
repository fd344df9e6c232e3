//! Isolation with no management API: tests take turns, and each removes the queues and exchanges that it made.

use std::{
    collections::BTreeSet,
    fs::File,
    hash::{DefaultHasher, Hash, Hasher},
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    sync::Arc,
    time::Duration,
};

use amqp_transport::connect_socket;
use tokio::task::JoinHandle;
use tokio::{
    net::TcpStream,
    runtime::{self, Runtime},
    sync::Mutex,
    task::JoinSet,
};

use super::relay::relay;
use crate::{AdminError, BoxError, Destination, ExchangeBuilder, RabbitAdmin, RabbitConfig, Refusal, TopologyMode};

/// How long an exclusive queue may outlast its connection.
const RELEASE_TIME: Duration = Duration::from_secs(5);

/// The sole use of a virtual host. The test connects through a relay, which sees what any client in it declares.
pub(super) struct SharedVhost {
    pub(super) relay: SocketAddr,
    made: Arc<Made>,
    relaying: JoinHandle<io::Result<()>>,
    runtime: Runtime,
    /// A file, since test runners start processes side by side.
    _lock: File,
}

/// The queues and exchanges that did not exist before the test.
pub(super) struct Made {
    /// It only verifies, so it can ask whether an exchange exists.
    admin: RabbitAdmin,
    names: Mutex<BTreeSet<Destination>>,
}

impl SharedVhost {
    pub(super) fn wait_for(config: RabbitConfig) -> Result<Self, BoxError> {
        let mut key = DefaultHasher::new();
        // Not the host, which can have several names.
        (config.connection.addresses.first().map(|address| address.port), &config.connection.vhost).hash(&mut key);
        let path = std::env::temp_dir().join(format!("amqp-rabbit-test-{:x}.lock", key.finish()));
        let lock = File::create_new(&path).or_else(|_| File::open(&path));
        let lock = lock.and_then(|file| file.lock().map(|()| file));
        let lock = lock.map_err(|error| format!("cannot lock {}: {error}", path.display()))?;

        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        // With no broker, every test would wait out the whole start-up time, one after the other.
        let timeout = config.connection.connect_timeout;
        let config = config.topology_mode(TopologyMode::Verify).startup_timeout(timeout);
        let admin = runtime.block_on(RabbitAdmin::connect(config.clone()))?;
        let made = Arc::new(Made { admin, names: Mutex::default() });
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let relay = listener.local_addr()?;
        let relaying = runtime.spawn(accept(listener, config, made.clone()));
        Ok(Self { relay, made, relaying, runtime, _lock: lock })
    }
}

async fn accept(listener: TcpListener, config: RabbitConfig, made: Arc<Made>) -> io::Result<()> {
    let (listener, mut connections) = (tokio::net::TcpListener::from_std(listener)?, JoinSet::new());
    loop {
        connections.spawn(serve(listener.accept().await?.0, config.clone(), made.clone()));
    }
}

async fn serve(client: TcpStream, config: RabbitConfig, made: Arc<Made>) -> io::Result<()> {
    let address = config.connection.addresses.first().ok_or(io::ErrorKind::AddrNotAvailable)?;
    client.set_nodelay(true)?;
    let broker = connect_socket(address, config.connection.tls.as_ref()).await?;
    relay(client, broker, &made).await
}

impl Made {
    /// Called before the declaration reaches the broker. What was there already is someone else's.
    pub(super) async fn note(&self, declared: Destination) {
        let mut names = self.names.lock().await;
        let is_new = match &declared {
            _ if declared.name().starts_with("amq.") || names.contains(&declared) => false,
            Destination::Queue(name) => matches!(self.admin.queue_info(name).await, Ok(None)),
            Destination::Exchange(name) => {
                matches!(self.admin.declare(ExchangeBuilder::direct(name)).await, Err(AdminError::NotFound { .. }))
            }
        };
        names.extend(is_new.then_some(declared));
    }

    async fn remove(&self, made: &Destination) -> Result<(), AdminError> {
        let (started, mut pauses) = (std::time::Instant::now(), crate::test::waiting::Pauses::default());
        loop {
            let removed = match made {
                Destination::Queue(name) => self.admin.delete_queue(name).await.map(drop),
                Destination::Exchange(name) => self.admin.delete_exchange(name).await,
            };
            match &removed {
                Err(error) if error.refusal() == Some(Refusal::Locked) && started.elapsed() < RELEASE_TIME => {}
                _ => return removed,
            }
            pauses.pause().await;
        }
    }
}

impl Drop for SharedVhost {
    fn drop(&mut self) {
        self.relaying.abort();
        self.runtime.block_on(async {
            for made in self.made.names.lock().await.iter() {
                if let Err(error) = self.made.remove(made).await {
                    eprintln!("the test left something on the broker: {error}");
                }
            }
        });
    }
}
