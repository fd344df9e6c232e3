//! A web page and the part of RabbitMQ's management HTTP API that scripts use.

mod api;
mod assets;
mod call;
mod error;
mod guard;
mod host;
mod listing;
mod rates;
mod visitor;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use axum::Router;
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use self::rates::Rates;
use crate::BrokerHandle;
use crate::handle::Effect;

/// How many steps of messages' journeys are kept, unless the broker already keeps a record.
const JOURNEY_EVENTS: usize = 10_000;

/// A running console: a web page at [`url`](Self::url), and the management API under `/api`.
///
/// It runs on a thread of its own, so it answers while the caller's runtime is busy. Dropping it frees the port.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> std::io::Result<()> {
/// let broker = amqp_broker::Broker::start().await?;
/// let console = broker.console().await?;
/// println!("sign in as guest at {}", console.url());
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "the console stops when this is dropped"]
pub struct Console {
    address: SocketAddr,
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

/// What every request works with.
struct App {
    broker: BrokerHandle,
    address: SocketAddr,
    rates: Rates,
}

impl App {
    /// Each protocol with its address.
    fn listeners(&self) -> [(&'static str, SocketAddr); 2] {
        [("amqp", self.broker.addr()), ("http", self.address)]
    }
}

/// The console.
impl BrokerHandle {
    /// Serves a console on a free loopback port, and starts to record journeys if the broker does not.
    pub async fn console(&self) -> io::Result<Console> {
        self.console_on((Ipv4Addr::LOCALHOST, 0).into()).await
    }

    /// The same, on this address. It speaks plain HTTP, so passwords cross the network readable.
    pub async fn console_on(&self, address: SocketAddr) -> io::Result<Console> {
        let listener = TcpListener::bind(address)
            .await
            .and_then(TcpListener::into_std)
            .map_err(|error| io::Error::new(error.kind(), format!("cannot serve the console on {address}: {error}")))?;
        let record = self.try_call(Effect::Change, |engine| {
            if !engine.cx.journeys.is_on() {
                engine.cx.journeys.set_capacity(JOURNEY_EVENTS);
            }
            Ok(())
        });
        record.await.map_err(io::Error::other)?;
        Console::spawn(self.clone(), listener)
    }
}

impl Console {
    /// The address that the console listens on.
    pub fn addr(&self) -> SocketAddr {
        self.address
    }

    /// Where a browser on this machine finds the page, with no slash at the end.
    pub fn url(&self) -> String {
        match self.address {
            address if address.ip().is_unspecified() => format!("http://localhost:{}", address.port()),
            address => format!("http://{address}"),
        }
    }

    fn spawn(broker: BrokerHandle, listener: std::net::TcpListener) -> io::Result<Self> {
        let address = listener.local_addr()?;
        let app = Arc::new(App { broker, address, rates: Rates::default() });
        let (stop, stopped) = oneshot::channel();
        let thread = thread::Builder::new().name("amqp-console".into()).spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            if let Err(error) = runtime.and_then(|runtime| runtime.block_on(serve(app, listener, stopped))) {
                tracing::error!(%error, "the console has stopped");
            }
        })?;
        Ok(Self { address, stop: Some(stop), thread: Some(thread) })
    }
}

async fn serve(app: Arc<App>, listener: std::net::TcpListener, stopped: oneshot::Receiver<()>) -> io::Result<()> {
    let router = Router::new()
        .nest("/api", api::router(&app))
        .merge(assets::router())
        .layer(axum::middleware::map_response(guard::harden))
        .into_make_service_with_connect_info::<SocketAddr>();
    tokio::select! {
        result = axum::serve(TcpListener::from_std(listener)?, router) => result,
        () = app.rates.keep_sampling(&app.broker) => Ok(()),
        _ = stopped => Ok(()),
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.stop = None;
        if let Some(thread) = self.thread.take() {
            _ = thread.join();
        }
    }
}
