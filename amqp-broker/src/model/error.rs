use crate::wire::Failure;

/// Why a control did nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ControlError {
    /// The [`Broker`](crate::Broker) was dropped.
    #[error("the broker has stopped")]
    Stopped,
    /// The broker refused, as it would refuse a client.
    #[error("{text}")]
    Refused {
        /// The AMQP reply code, such as 404 for a missing queue.
        code: u16,
        /// The reply text, such as `NOT_FOUND - no queue 'orders' in vhost '/'`.
        text: String,
    },
}

impl ControlError {
    pub(crate) fn refused(failure: Failure) -> Self {
        let close = failure.to_close();
        Self::Refused { code: close.code, text: close.to_string() }
    }
}
