//! The escape hatch.

use std::{fmt, ops::Deref};

use super::{
    dial::{Dialled, Purpose, dial},
    error::broker_error,
};
use crate::{Address, ConnectError, ConnectionSettings};

/// A plain lapin channel, on a connection of its own that ends when this is dropped.
///
/// Nothing supervises it: it does not reconnect, its calls have no deadline, and whatever goes wrong on it leaves
/// templates and listeners alone.
pub struct RawChannel {
    channel: lapin::Channel,
    _connection: Dialled,
}

impl RawChannel {
    pub(crate) async fn open(settings: &ConnectionSettings, address: &Address) -> Result<Self, ConnectError> {
        let dialled = dial(settings, address, Purpose::Raw).await?;
        let failed = |cause| ConnectError::Unreachable { address: address.to_string(), cause };
        let opened = tokio::time::timeout(settings.rpc_timeout, dialled.connection.create_channel()).await;
        let channel = opened.map_err(|timeout| failed(timeout.to_string()))?;
        Ok(Self { channel: channel.map_err(|error| failed(broker_error(error).to_string()))?, _connection: dialled })
    }
}

impl Deref for RawChannel {
    type Target = lapin::Channel;

    fn deref(&self) -> &lapin::Channel {
        &self.channel
    }
}

impl fmt::Debug for RawChannel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RawChannel").field(&self.channel.id()).finish()
    }
}
