//! A channel in confirm mode.
//!
//! lapin is not told of the mode. Its confirms take the wrong returns, leak when they are dropped, and cost a search
//! of the whole window each, so confirms are read from the socket, in one order with returns and the channel's end.

use std::task::{Context, Poll};

use futures::FutureExt;

use super::{Channel, Publication, error::broker_error};
use crate::{BrokerError, wire::Signal};

#[doc(hidden)]
pub struct ConfirmChannel(Channel);

impl ConfirmChannel {
    /// `channel` must be new. The broker numbers its publishes from 1.
    pub fn new(channel: Channel) -> Self {
        channel.0.watchdog.socket.select_confirms.lock().push(channel.0.inner.id());
        Self(channel)
    }

    pub fn channel(&self) -> &Channel {
        &self.0
    }

    /// Queues the frames until the next [`Self::flush`] at the latest. After an error nothing was sent.
    pub fn publish(&self, publication: &Publication) -> Result<(), BrokerError> {
        self.0.write(publication)?.now_or_never().transpose().map(drop).map_err(unsent)
    }

    /// Has what is queued on the connection written, without waiting for that.
    pub fn flush(&self) {
        self.0.0.watchdog.socket.bell.ring();
    }

    /// What the broker has said since the last call, in its order.
    pub fn poll_signals(&self, cx: &Context<'_>) -> Poll<Vec<Signal>> {
        self.0.0.mailbox.poll(cx)
    }
}

/// If the channel closes just then, lapin gives the broker's reason, which is about an earlier publish.
fn unsent(error: lapin::Error) -> BrokerError {
    match broker_error(error) {
        refusal @ BrokerError::Refused { .. } => BrokerError::Disconnected(refusal.to_string()),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use lapin::{
        ErrorKind,
        protocol::{AMQPError, AMQPSoftError},
    };

    use super::*;

    #[test]
    fn a_publish_that_meets_the_refusal_of_another_is_worth_repeating() {
        let refusal = AMQPError::new(AMQPSoftError::NOTFOUND.into(), "no exchange 'other'".into());
        assert!(unsent(ErrorKind::ProtocolError(refusal).into()).is_transient());
    }
}
