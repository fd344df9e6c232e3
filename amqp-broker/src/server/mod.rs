//! The engine on a thread of its own, with sockets and a clock.
//!
//! A thread of its own keeps the broker working whatever the caller's runtime does, and lets a drop wait for it.

pub(crate) mod in_memory;
mod link;
mod socket;

use std::cell::{Cell, RefCell};
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::task::Waker;
use std::time::{Duration, SystemTime};

use slotmap::SecondaryMap;
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::{self, LocalRuntime};
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio::task::{JoinError, JoinSet, yield_now};
use tokio::time::Instant;

use self::link::Direction;
use crate::engine::{ConnectionId, Engine};
use crate::{BrokerBuilder, Link};

/// Half of what a socket may write in its turn, so that consumers can catch up with a publisher.
const READ_SIZE: usize = 512 << 10;

pub(crate) enum Command {
    Run { job: Box<dyn FnOnce(&mut Engine) -> Reply + Send>, changes: bool },
    SetLink(Link, oneshot::Sender<()>),
    Stop,
}

/// Hands a job's result to its caller, once all that the job caused is done.
pub(crate) type Reply = Box<dyn FnOnce()>;

/// What the broker's thread is started with.
pub(crate) struct Launch {
    pub(crate) options: BrokerBuilder,
    pub(crate) commands: mpsc::UnboundedReceiver<Command>,
    pub(crate) changes: watch::Sender<()>,
    pub(crate) started: oneshot::Sender<io::Result<Started>>,
}

/// What the broker's thread tells of its start.
pub(crate) struct Started {
    pub(crate) address: SocketAddr,
    pub(crate) warnings: Vec<String>,
}

struct Server {
    engine: RefCell<Engine>,
    started: Instant,
    /// Every socket reads into this, so an idle connection holds no buffer.
    read_buffer: RefCell<Vec<u8>>,
    sockets: RefCell<SecondaryMap<ConnectionId, Waker>>,
    /// Toward the broker, and toward the clients.
    link: [Rc<Direction>; 2],
    /// When the timer task will wake by itself.
    alarm_clock: Cell<Option<Duration>>,
    earlier_deadline: Notify,
    changes: watch::Sender<()>,
}

impl Server {
    /// `epoch` is the present time, since 1970. Also gives the warnings about the definitions.
    fn new(
        options: BrokerBuilder,
        epoch: Duration,
        seed: u64,
        changes: watch::Sender<()>,
    ) -> io::Result<(Self, Vec<String>)> {
        let started = Instant::now();
        let mut engine = Engine::new(options.config, epoch, seed);
        let warnings =
            options.setup.apply(&mut engine).map_err(|reason| io::Error::new(io::ErrorKind::InvalidInput, reason))?;
        let server = Self {
            engine: engine.into(),
            started,
            read_buffer: vec![0; READ_SIZE].into(),
            sockets: RefCell::default(),
            link: Default::default(),
            alarm_clock: Cell::new(None),
            earlier_deadline: Notify::new(),
            changes,
        };
        server.set_link(options.link);
        Ok((server, warnings))
    }

    /// Runs `job` at the present time, then wakes whatever it gave work to.
    fn read<T>(&self, job: impl FnOnce(&mut Engine) -> T) -> T {
        let mut engine = self.engine.borrow_mut();
        engine.set_time(self.started.elapsed());
        let result = job(&mut engine);
        let sockets = self.sockets.borrow();
        engine.finish(|id| sockets.get(id).into_iter().for_each(Waker::wake_by_ref));
        if engine.next_deadline().is_some_and(|next| self.alarm_clock.get().is_none_or(|set| next < set)) {
            self.earlier_deadline.notify_one();
        }
        result
    }

    /// The same, for a job that someone may be waiting to see the effect of.
    fn change<T>(&self, job: impl FnOnce(&mut Engine) -> T) -> T {
        let result = self.read(job);
        if self.changes.receiver_count() > 0 {
            self.changes.send_replace(());
        }
        result
    }

    async fn keep_time(self: Rc<Self>) {
        loop {
            let deadline = self.engine.borrow().next_deadline();
            self.alarm_clock.set(deadline);
            let wait = deadline.map_or(Duration::MAX, |deadline| deadline.saturating_sub(self.started.elapsed()));
            if tokio::time::timeout(wait, self.earlier_deadline.notified()).await.is_err() {
                self.change(|_| ());
            }
        }
    }

    async fn accept(self: Rc<Self>, listener: TcpListener) {
        let mut sockets = JoinSet::new();
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                Some(ended) = sockets.join_next() => {
                    pass_on_panic(ended);
                    continue;
                }
            };
            match accepted {
                Ok((stream, peer)) => {
                    if let Some(id) = self.change(|engine| engine.accept(peer)) {
                        _ = stream.set_nodelay(true);
                        sockets.spawn_local(socket::serve(self.clone(), id, stream));
                    }
                }
                Err(error) => {
                    // Usually the process is out of file descriptors, and trying again at once would spin.
                    tracing::warn!(%error, "cannot accept a connection; trying again");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    async fn obey(self: Rc<Self>, mut commands: mpsc::UnboundedReceiver<Command>) {
        loop {
            match commands.recv().await {
                Some(Command::Run { job, changes }) => {
                    // Sockets go first, so that a control sees what a client wrote before it was called.
                    yield_now().await;
                    let reply = if changes { self.change(job) } else { self.read(job) };
                    reply();
                }
                Some(Command::SetLink(link, done)) => {
                    self.set_link(link);
                    _ = done.send(());
                }
                Some(Command::Stop) | None => break,
            }
        }
        self.change(Engine::shut_down);
        yield_now().await;
    }

    fn set_link(&self, link: Link) {
        self.link.iter().for_each(|direction| direction.set(link));
        self.sockets.borrow().values().for_each(Waker::wake_by_ref);
    }
}

/// A panic in any task ends the broker's thread, and so reaches whoever drops the broker.
fn pass_on_panic(ended: Result<(), JoinError>) {
    if let Err(Ok(panic)) = ended.map_err(JoinError::try_into_panic) {
        std::panic::resume_unwind(panic);
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows the same option would let two brokers share a port.
    socket.set_reuseaddr(cfg!(unix) && address.port() != 0)?;
    // Loopback has no congestion, and where the system's choice is BBR, its pacing timers slow large messages down.
    #[cfg(target_os = "linux")]
    if address.ip().is_loopback() {
        _ = socket2::SockRef::from(&socket).set_tcp_congestion(b"reno");
    }
    socket.bind(address)?;
    socket.listen(4096)
}

/// Everything that can fail before the broker runs.
fn prepare(
    options: BrokerBuilder,
    changes: watch::Sender<()>,
) -> io::Result<(LocalRuntime, TcpListener, Server, Started)> {
    let epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let address = options.listen;
    let (server, warnings) = Server::new(options, epoch, fastrand::u64(..), changes)?;
    // A busy socket is always ready to run, so the others are looked for often.
    let runtime =
        runtime::Builder::new_current_thread().enable_all().event_interval(8).build_local(Default::default())?;
    let listener = runtime
        .block_on(async { listen(address) })
        .map_err(|error| io::Error::new(error.kind(), format!("cannot listen on {address}: {error}")))?;
    let address = listener.local_addr()?;
    Ok((runtime, listener, server, Started { address, warnings }))
}

/// The body of the broker's thread. When it returns, every socket is closed.
pub(crate) fn run(Launch { options, commands, changes, started }: Launch) {
    let (runtime, listener, server, report) = match prepare(options, changes) {
        Ok(prepared) => prepared,
        Err(error) => return drop(started.send(Err(error))),
    };
    _ = started.send(Ok(report));
    let server = Rc::new(server);
    runtime.block_on(async {
        let mut tasks = JoinSet::new();
        tasks.spawn_local(server.clone().keep_time());
        tasks.spawn_local(server.clone().accept(listener));
        tasks.spawn_local(server.obey(commands));
        // Only the last of them ever ends without a panic.
        tasks.join_next().await.into_iter().for_each(pass_on_panic);
    });
}
