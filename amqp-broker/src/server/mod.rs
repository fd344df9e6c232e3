//! The engine on a thread of its own, with sockets and a clock.
//!
//! A thread of its own keeps the broker working whatever the caller's runtime does, and lets a drop wait for it.

mod socket;

use std::cell::{Cell, RefCell};
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::task::Waker;
use std::time::{Duration, Instant, SystemTime};

use slotmap::SecondaryMap;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio::task::{spawn_local, yield_now};

use crate::config::Config;
use crate::engine::{ConnectionId, Engine};

/// Half of what a socket may write in its turn, so that consumers can catch up with a publisher.
const READ_SIZE: usize = 512 << 10;

pub(crate) enum Command {
    Run { job: Box<dyn FnOnce(&mut Engine) -> Reply + Send>, changes: bool },
    Stop,
}

/// Hands a job's result to its caller, once all that the job caused is done.
pub(crate) type Reply = Box<dyn FnOnce()>;

/// What the broker's thread is started with.
pub(crate) struct Launch {
    pub(crate) listen: SocketAddr,
    pub(crate) config: Config,
    pub(crate) commands: mpsc::UnboundedReceiver<Command>,
    pub(crate) changes: watch::Sender<()>,
    pub(crate) bound: oneshot::Sender<io::Result<SocketAddr>>,
}

struct Server {
    engine: RefCell<Engine>,
    started: Instant,
    /// Every socket reads into this, so an idle connection holds no buffer.
    read_buffer: RefCell<Vec<u8>>,
    sockets: RefCell<SecondaryMap<ConnectionId, Waker>>,
    /// When the timer task will wake by itself.
    alarm_clock: Cell<Option<Duration>>,
    earlier_deadline: Notify,
    changes: watch::Sender<()>,
}

impl Server {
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
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    if let Some(id) = self.change(|engine| engine.accept(peer)) {
                        spawn_local(socket::serve(self.clone(), id, stream));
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
        while let Some(Command::Run { job, changes }) = commands.recv().await {
            // Sockets go first, so that a control sees what a client wrote before it was called.
            yield_now().await;
            let reply = if changes { self.change(job) } else { self.read(job) };
            reply();
        }
        self.change(Engine::shut_down);
        yield_now().await;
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

/// The body of the broker's thread. When it returns, every socket is closed.
pub(crate) fn run(Launch { listen: address, config, commands, changes, bound }: Launch) {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    // A busy socket is always ready to run, so the others are looked for often.
    let started = builder.enable_all().event_interval(8).build_local(Default::default()).and_then(|runtime| {
        let listener = runtime.block_on(async { listen(address) })?;
        Ok((listener.local_addr()?, listener, runtime))
    });
    let (address, listener, runtime) = match started {
        Ok(started) => started,
        Err(error) => {
            _ = bound.send(Err(error));
            return;
        }
    };
    _ = bound.send(Ok(address));
    let epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let server = Rc::new(Server {
        engine: Engine::new(config, epoch, fastrand::u64(..)).into(),
        started: Instant::now(),
        read_buffer: vec![0; READ_SIZE].into(),
        sockets: RefCell::default(),
        alarm_clock: Cell::new(None),
        earlier_deadline: Notify::new(),
        changes,
    });
    runtime.spawn_local(server.clone().keep_time());
    runtime.spawn_local(server.clone().accept(listener));
    _ = runtime.block_on(runtime.spawn_local(server.obey(commands)));
}
