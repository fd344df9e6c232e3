//! One connection, from its handshake to its end.

use std::{fmt, io, sync::Arc, time::Duration};

use crate::{
    Address, BrokerError, Channel, OpenError, OpenOptions, TopologyChannel,
    control::{self, Caller, Control, ControlChannel, LapinControl},
    dialer::Dialer,
    driver::{self, CutOnDrop, Driver},
};

/// One connection to one broker. Once it has ended it never comes back. Cheap to clone.
///
/// It ends when the broker closes it, when no bytes come for two heartbeats, when its last clone is dropped, or when
/// the runtime that opened it shuts down. A runtime that is only stalled does not end it, and neither does a slow call.
#[derive(Clone)]
pub struct Connection(Arc<Shared>);

struct Shared {
    driver: CutOnDrop,
    control: Box<dyn Control>,
    address: Address,
}

impl Connection {
    /// Dials and logs in. If this is cancelled, no connection stays open.
    pub async fn open(options: &OpenOptions) -> Result<Self, OpenError> {
        let (driver, control) = match &options.dialer {
            Some(dialer) => open_with_dialer(options, dialer.as_ref()).await?,
            None => {
                let (driver, control) = dial_and_log_in(options, Caller::Transport).await?;
                (driver, Box::new(control) as Box<dyn Control>)
            }
        };
        Ok(Self(Arc::new(Shared { driver, control, address: options.address.clone() })))
    }

    /// The node that it goes to.
    pub fn address(&self) -> &Address {
        &self.0.address
    }

    /// Opens a channel for messages. If this is cancelled, no channel stays open.
    pub async fn channel(&self) -> Result<Channel, BrokerError> {
        Channel::lease(self.driver().clone(), self.control_channel().await?)
    }

    /// A way to make topology calls.
    pub fn topology_channel(&self) -> TopologyChannel {
        TopologyChannel::new(self.clone())
    }

    /// Replaces the token or password of the login. There is no answer to wait for: a broker that refuses it closes
    /// the connection.
    ///
    /// # Errors
    /// [`BrokerError::Invalid`] if it does not fit a frame.
    pub fn update_secret(&self, secret: &str) -> Result<(), BrokerError> {
        self.0.control.update_secret(secret)
    }

    /// The first number of the broker's version, if it has given one.
    pub fn major_version(&self) -> Option<u32> {
        self.driver().with(|state| state.machine.major_version)
    }

    /// Whether the broker says that a test can move its clock ahead, as the bundled one does.
    pub fn has_movable_clock(&self) -> bool {
        self.driver().with(|state| state.machine.has_movable_clock)
    }

    /// Whether it has not ended.
    pub fn is_open(&self) -> bool {
        self.driver().status.borrow().end.is_none()
    }

    /// Waits for the end, and gives its reason.
    pub async fn ended(&self) -> BrokerError {
        self.driver().ended().await
    }

    /// The broker's reason for blocking publishers, while it does.
    pub fn blocked(&self) -> Option<String> {
        self.driver().status.borrow().blocked.clone()
    }

    /// Waits until the broker blocks publishers, and gives its reason. After the end it waits for ever.
    pub async fn until_blocked(&self) -> String {
        let mut status = self.driver().status.subscribe();
        let blocked = status.wait_for(|status| status.blocked.is_some()).await;
        blocked.ok().and_then(|status| status.blocked.clone()).unwrap_or_default()
    }

    /// Waits until the broker takes publishes, or the connection has ended.
    pub async fn until_unblocked(&self) {
        let mut status = self.driver().status.subscribe();
        let _ = status.wait_for(|status| status.blocked.is_none()).await;
    }

    /// Says goodbye behind all that is queued, waits at most `timeout` for the answer, and ends the connection either
    /// way. A broker that is blocking reads nothing, so it gets no goodbye. If this is cancelled, it ends at once.
    pub async fn close(&self, timeout: Duration) {
        let _cut = CutOnDrop(self.driver().clone());
        if self.is_open() && self.blocked().is_none() {
            let _ = tokio::time::timeout(timeout, self.0.control.close()).await;
        }
    }

    /// Ends the connection now, without a word to the broker. All that waits on it gets `reason`.
    pub fn cut(&self, reason: BrokerError) {
        self.driver().cut(reason);
    }

    pub(crate) fn driver(&self) -> &Arc<Driver> {
        &self.0.driver.0
    }

    pub(crate) async fn control_channel(&self) -> Result<Box<dyn ControlChannel>, BrokerError> {
        self.driver().answer(self.0.control.open_channel()).await
    }
}

/// Only clones are equal.
impl PartialEq for Connection {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("address", self.address()).field("open", &self.is_open()).finish()
    }
}

pub(crate) async fn dial_and_log_in(
    options: &OpenOptions,
    caller: Caller,
) -> Result<(CutOnDrop, LapinControl), OpenError> {
    let attempt = async {
        let socket = driver::dial(&options.address, options.tls.as_ref()).await.map_err(dial_error)?;
        let driver = CutOnDrop(Driver::start(socket, options));
        let control = control::handshake(&driver.0, options, caller).await?;
        Ok((driver, control))
    };
    run_attempt(options, attempt).await
}

async fn open_with_dialer(
    options: &OpenOptions,
    dialer: &dyn Dialer,
) -> Result<(CutOnDrop, Box<dyn Control>), OpenError> {
    let attempt = async {
        let stream = dialer.dial(&options.address).await.map_err(dial_error)?;
        let driver = CutOnDrop(Driver::start(Box::new(stream), options));
        let control = control::dialer_handshake(&driver.0, options, dialer).await?;
        Ok((driver, control))
    };
    run_attempt(options, attempt).await
}

/// Runs an attempt to connect, if the options allow one and for as long as they do.
async fn run_attempt<T>(
    options: &OpenOptions,
    attempt: impl Future<Output = Result<T, OpenError>>,
) -> Result<T, OpenError> {
    crate::frame::check_name("virtual host", &options.vhost).map_err(|flaw| OpenError::Unreachable(flaw.cause()))?;
    match tokio::time::timeout(options.connect_timeout, attempt).await {
        Ok(result) => result,
        Err(_) => Err(OpenError::Unreachable(format!("no answer within {:?}", options.connect_timeout))),
    }
}

fn dial_error(error: io::Error) -> OpenError {
    match error.kind() {
        io::ErrorKind::InvalidData => OpenError::Tls(error.to_string()),
        _ => OpenError::Unreachable(error.to_string()),
    }
}
