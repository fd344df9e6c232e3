//! The controls of a running broker.

mod access;
mod faults;
mod inspect;
mod manage;
mod vhosts;
mod wait;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::sync::{mpsc, oneshot, watch};

use crate::ControlError;
use crate::config::DEFAULT_VHOST;
use crate::engine::{Engine, Login, Scope, VhostId};
use crate::server::Command;
use crate::wire;

/// The controls of a [`Broker`](crate::Broker): time, faults, topology and inspection.
///
/// A handle is cheap to clone, and does not keep the broker running. Once the broker has stopped, methods that can fail
/// give [`ControlError::Stopped`], lists are empty, and the rest do nothing.
///
/// Whatever belongs to a virtual host is looked up in the handle's own: `/`, or the one given to [`vhost`](Self::vhost).
/// If that does not exist, a method that can fail gives 404, and any other panics: a mistyped name must fail the test.
///
/// A call takes effect in one step, with all that it sets off inside the broker, and then returns. A call that is
/// cancelled after its first poll still takes effect.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use amqp_broker::{Broker, Message, QueueSpec};
/// use std::time::Duration;
///
/// let broker = Broker::start().await?;
/// broker.declare_queue(QueueSpec::new("offers").argument("x-message-ttl", 60_000)).await?;
/// broker.publish(Message::new("", "offers", "half price")).await?;
/// assert_eq!(broker.peek("offers", 10).await?.len(), 1);
///
/// broker.advance(Duration::from_secs(60)).await;
/// assert!(broker.peek("offers", 10).await?.is_empty());
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct BrokerHandle {
    pub(crate) address: SocketAddr,
    pub(crate) vhost: Arc<str>,
    pub(crate) commands: mpsc::UnboundedSender<Command>,
    pub(crate) changes: watch::Sender<()>,
    pub(crate) advanced: watch::Sender<Duration>,
}

const LONGEST_STALL: Duration = Duration::from_secs(3);

/// Whether a job may change the broker, and so has to wake those who wait for a change.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    Read,
    Change,
}

impl BrokerHandle {
    /// A handle on the default virtual host, and the server's end of its commands.
    pub(crate) fn new(address: SocketAddr) -> (Self, mpsc::UnboundedReceiver<Command>) {
        let (commands, received) = mpsc::unbounded_channel();
        let handle = Self {
            address,
            vhost: DEFAULT_VHOST.into(),
            commands,
            changes: watch::Sender::default(),
            advanced: watch::Sender::default(),
        };
        (handle, received)
    }

    /// The address that the broker listens on.
    pub fn addr(&self) -> SocketAddr {
        self.address
    }

    /// The URL for `guest`, with the password `guest`, on this handle's virtual host.
    pub fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        match &*self.vhost {
            DEFAULT_VHOST => format!("amqp://guest:guest@{address}/%2f"),
            vhost => format!("amqp://guest:guest@{address}/{}", utf8_percent_encode(vhost, NON_ALPHANUMERIC)),
        }
    }

    /// The same controls for another virtual host. This does not [create](Self::add_vhost) it.
    #[must_use]
    pub fn vhost(&self, name: &str) -> Self {
        Self { vhost: name.into(), ..self.clone() }
    }

    /// Moves the broker's clock ahead, and returns when all that fell due has happened, in order.
    ///
    /// That clock drives TTLs, delays, queue expiry and consumer time-outs. Heartbeats stay on real time.
    /// Clients do not act in between: a message that a consumer would publish on the way starts its wait afterwards.
    ///
    /// Before and after, it waits until consumers with the argument `x-awaited-by-advance` have settled what they hold.
    /// A template sends its delayed messages on by such a consumer.
    pub async fn advance(&self, duration: Duration) {
        let advanced = self.advanced.clone();
        let advance = move |engine: &mut Engine| {
            advanced.send_modify(|total| *total = total.saturating_add(duration));
            engine.advance(duration);
        };
        self.once_settled(advance).await;
        self.once_settled(|_| {}).await;
    }

    /// Runs `job` at a moment when the awaited consumers hold nothing, or have settled nothing for a while.
    async fn once_settled(&self, job: impl Fn(&mut Engine) + Clone + Send + 'static) {
        let unsettled = |engine: &mut Engine| engine.unsettled_of_awaited_consumers();
        loop {
            let job_if_settled = job.clone();
            let try_job = move |engine: &mut Engine| {
                let left = unsettled(engine);
                if left == 0 {
                    job_if_settled(engine);
                }
                left
            };
            let left = self.call(Effect::Change, try_job).await;
            if left == 0 {
                return;
            }
            let progress = self.wait_until(|| async { self.call(Effect::Read, unsettled).await < left });
            if tokio::time::timeout(LONGEST_STALL, progress).await.is_err() {
                return self.call(Effect::Change, job).await;
            }
        }
    }

    /// The sum of every [`advance`](Self::advance) of this broker, through any handle, for a clock that follows it.
    ///
    /// The sum changes before any client gets what fell due in that advance.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # use std::time::Duration;
    /// let broker = amqp_broker::Broker::start().await?;
    /// let advanced = broker.watch_advanced();
    /// broker.advance(Duration::from_secs(60)).await;
    /// broker.vhost("shop").advance(Duration::from_secs(30)).await;
    /// assert_eq!(*advanced.borrow(), Duration::from_secs(90));
    /// # Ok(()) }
    /// ```
    pub fn watch_advanced(&self) -> watch::Receiver<Duration> {
        self.advanced.subscribe()
    }

    pub(crate) async fn try_call<T: Send + 'static>(
        &self,
        effect: Effect,
        job: impl FnOnce(&mut Engine) -> wire::Result<T> + Send + 'static,
    ) -> Result<T, ControlError> {
        let (reply, result) = oneshot::channel();
        let job = Box::new(move |engine: &mut Engine| {
            let result = job(engine);
            Box::new(move || _ = reply.send(result)) as Box<dyn FnOnce()>
        });
        _ = self.commands.send(Command::Run { job, changes: effect == Effect::Change });
        result.await.map_err(|_| ControlError::Stopped)?.map_err(ControlError::refused)
    }

    async fn call<T: Default + Send + 'static>(
        &self,
        effect: Effect,
        job: impl FnOnce(&mut Engine) -> T + Send + 'static,
    ) -> T {
        self.try_call(effect, |engine| Ok(job(engine))).await.unwrap_or_default()
    }

    pub(crate) async fn try_in_vhost<T: Send + 'static>(
        &self,
        effect: Effect,
        job: impl FnOnce(&mut Engine, VhostId) -> wire::Result<T> + Send + 'static,
    ) -> Result<T, ControlError> {
        let name = self.vhost.clone();
        self.try_call(effect, move |engine| job(engine, engine.vhost(&name)?)).await
    }

    async fn in_vhost<T: Default + Send + 'static>(
        &self,
        effect: Effect,
        job: impl FnOnce(&mut Engine, VhostId) -> T + Send + 'static,
    ) -> T {
        match self.try_in_vhost(effect, |engine, vhost| Ok(job(engine, vhost))).await {
            Ok(result) => result,
            Err(ControlError::Stopped) => T::default(),
            Err(_) => panic!("the broker has no virtual host {:?}, only {:?}", self.vhost, self.vhosts().await),
        }
    }

    /// Does what a client could do, as `login`. With none, no right is checked.
    pub(crate) async fn act<T: Send + 'static>(
        &self,
        login: Option<Login>,
        job: impl FnOnce(&mut Scope<'_>) -> wire::Result<T> + Send + 'static,
    ) -> Result<T, ControlError> {
        self.try_in_vhost(Effect::Change, move |engine, vhost| job(&mut engine.scope(vhost, login))).await
    }
}
