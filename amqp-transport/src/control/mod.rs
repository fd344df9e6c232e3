//! What the transport needs besides messages: opening and closing channels, topology calls, a new secret and the
//! goodbye. lapin does all of it, and only these modules and the raw channel name it.

mod dialed;
mod handshake;
mod lapin_control;
mod pipe;
mod quiet;
mod reactor;
mod topology;

pub(crate) use dialed::dialer_handshake;
use futures::future::BoxFuture;
pub(crate) use handshake::{Caller, handshake};
pub(crate) use lapin_control::LapinControl;
pub use pipe::Pipe;

use crate::{BrokerError, QueueCounts, TopologyCall};

/// The answer to a request that is already under way. Dropping it does not withdraw the request.
pub type Answer<T> = BoxFuture<'static, Result<T, BrokerError>>;

/// The control side of a connection whose handshake is done. Its frames pass through the same machine as ours.
pub trait Control: Send + Sync {
    /// Opens a channel. If the answer is dropped, the channel is closed once it is open.
    fn open_channel(&self) -> Answer<Box<dyn ControlChannel>>;

    /// Sends a new token or password, and waits for no answer.
    fn update_secret(&self, secret: &str) -> Result<(), BrokerError>;

    /// Closes the connection.
    fn close(&self) -> Answer<()>;
}

/// A channel as control knows it. Dropping it closes it.
pub trait ControlChannel: Send + Sync {
    /// Its number on the wire.
    fn number(&self) -> u16;

    /// Once this is false, its number may belong to another channel.
    fn is_open(&self) -> bool;

    /// Makes one topology call. If this is cancelled, the call may still take effect.
    fn call<'a>(&'a self, call: TopologyCall<'a>) -> BoxFuture<'a, Result<QueueCounts, BrokerError>>;

    /// Closes the channel.
    fn close(&self) -> Answer<()>;
}
