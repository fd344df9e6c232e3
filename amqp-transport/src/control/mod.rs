//! What the transport needs besides messages: opening and closing channels, topology calls, a new secret and the
//! goodbye. lapin does all of it, and only these modules and the raw channel name it.

mod handshake;
mod lapin_control;
mod pipe;
mod quiet;
mod reactor;
mod topology;

use futures::future::BoxFuture;
pub(crate) use handshake::{Caller, handshake};
pub(crate) use lapin_control::LapinControl;

use crate::{BrokerError, QueueCounts, TopologyCall};

/// The answer to a request that is already under way. Dropping it does not withdraw the request.
pub(crate) type Answer<T> = BoxFuture<'static, Result<T, BrokerError>>;

/// The control side of a connection whose handshake is done. Its frames pass through the same machine as ours.
pub(crate) trait Control: Send + Sync {
    fn open_channel(&self) -> Answer<Box<dyn ControlChannel>>;

    fn update_secret(&self, secret: &str) -> Result<(), BrokerError>;

    fn close(&self) -> Answer<()>;
}

/// A channel as control knows it. Dropping it closes it.
pub(crate) trait ControlChannel: Send + Sync {
    fn number(&self) -> u16;

    /// Once this is false, its number may belong to another channel.
    fn is_open(&self) -> bool;

    fn call<'a>(&'a self, call: TopologyCall<'a>) -> BoxFuture<'a, Result<QueueCounts, BrokerError>>;

    fn close(&self) -> Answer<()>;
}
