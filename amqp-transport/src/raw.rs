//! The escape hatch.

use std::{fmt, ops::Deref};

use crate::{
    OpenError, OpenOptions,
    connection::dial_and_log_in,
    control::{Caller, LapinControl},
    driver::CutOnDrop,
};

/// A plain lapin channel, on a connection of its own that ends when this is dropped.
///
/// Nothing supervises it: it does not reconnect, its calls have no deadline, and whatever goes wrong on it leaves
/// templates and listeners alone.
pub struct RawChannel {
    channel: lapin::Channel,
    _control: LapinControl,
    _driver: CutOnDrop,
}

impl RawChannel {
    /// Dials, logs in and opens the channel. If this is cancelled, no connection stays open.
    pub async fn open(options: &OpenOptions) -> Result<Self, OpenError> {
        if options.dialer.is_some() {
            return Err(OpenError::Unreachable("a raw channel is lapin's, and cannot go through a dialer".into()));
        }
        let (driver, control) = dial_and_log_in(options, Caller::User).await?;
        match driver.0.answer(control.raw_channel()).await {
            Ok(channel) => Ok(Self { channel, _control: control, _driver: driver }),
            Err(error) => Err(OpenError::Unreachable(error.cause())),
        }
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
