//! Passes TCP connections on to a broker, so that they can be slowed and cut the same way on any broker.

use std::{io, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::mpsc,
    task::{AbortHandle, JoinSet},
    time::{Instant, sleep_until},
};

const CHUNK_BYTES: usize = 64 * 1024;
/// Past this, the relay stops reading, so that a broker can still push back.
const CHUNKS_UNDER_WAY: usize = 256;

/// Dropping it closes its port and its connections.
pub(crate) struct Relay {
    pub(crate) port: u16,
    connections: Arc<Mutex<JoinSet<io::Result<()>>>>,
    acceptor: AbortHandle,
}

impl Relay {
    /// Each direction is delayed by half of `round_trip`.
    pub(crate) async fn start(broker_port: u16, round_trip: Duration) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let port = listener.local_addr()?.port();
        let connections = Arc::new(Mutex::new(JoinSet::new()));
        let accepted = connections.clone();
        let acceptor = tokio::spawn(async move {
            while let Ok((app, _)) = listener.accept().await {
                accepted.lock().spawn(connect(app, broker_port, round_trip / 2));
            }
        });
        Ok(Self { port, connections, acceptor: acceptor.abort_handle() })
    }

    pub(crate) async fn cut(&self) {
        let mut connections = std::mem::take(&mut *self.connections.lock());
        connections.shutdown().await;
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.acceptor.abort();
    }
}

async fn connect(mut app: TcpStream, broker_port: u16, delay: Duration) -> io::Result<()> {
    let mut broker = TcpStream::connect(("127.0.0.1", broker_port)).await?;
    app.set_nodelay(true)?;
    broker.set_nodelay(true)?;
    let (from_app, to_app) = app.split();
    let (from_broker, to_broker) = broker.split();
    // One direction's end leaves the other to deliver what it still carries.
    let (up, down) = tokio::join!(carry(from_app, to_broker, delay), carry(from_broker, to_app, delay));
    up.and(down)
}

async fn carry(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, delay: Duration) -> io::Result<()> {
    let (put, mut under_way) = mpsc::channel(CHUNKS_UNDER_WAY);
    let read = async move {
        let mut buffer = vec![0; CHUNK_BYTES];
        while let Ok(length @ 1..) = from.read(&mut buffer).await {
            if put.send((Instant::now() + delay, buffer[..length].to_vec())).await.is_err() {
                break;
            }
        }
        Ok(())
    };
    let write = async move {
        while let Some((due, chunk)) = under_way.recv().await {
            // Even a timer that is already due can take a millisecond.
            if due > Instant::now() {
                sleep_until(due).await;
            }
            to.write_all(&chunk).await?;
        }
        to.shutdown().await
    };
    tokio::try_join!(read, write).map(drop)
}

#[tokio::test]
async fn an_echo_takes_at_least_the_round_trip_and_the_close_follows_it() -> io::Result<()> {
    let round_trip = Duration::from_millis(20);
    let server = TcpListener::bind("127.0.0.1:0").await?;
    let relay = Relay::start(server.local_addr()?.port(), round_trip).await?;
    let mut client = TcpStream::connect(("127.0.0.1", relay.port)).await?;
    let (mut served, _) = server.accept().await?;

    let since = Instant::now();
    client.write_u8(7).await?;
    let byte = served.read_u8().await?;
    served.write_u8(byte).await?;
    drop(served);
    let mut echo = Vec::new();
    client.read_to_end(&mut echo).await?;
    assert_eq!(echo, [7]);
    assert!(since.elapsed() >= round_trip);
    Ok(())
}
