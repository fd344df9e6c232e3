use amqp_core::{AdminError, BrokerError, ConnectError};

/// Why an app or a listener did not start.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// No connection could be opened.
    #[error(transparent)]
    Connect(#[from] ConnectError),
    /// The topology is wrong, or clashes with the broker's.
    #[error(transparent)]
    Topology(#[from] AdminError),
    /// A handler takes a state that was not given.
    #[error("listener '{listener}' takes State<{state}>, and has none. Pass one to RabbitApp::state")]
    MissingState {
        /// The listener's id.
        listener: String,
        /// The state's type.
        state: &'static str,
    },
    /// A listener's options are wrong, or do not fit its handler.
    #[error("listener '{listener}': {reason}")]
    InvalidListener {
        /// The listener's id.
        listener: String,
        /// What is wrong.
        reason: String,
    },
    /// The broker refused a subscription: the queue is missing (404), or may not be read (403).
    #[error("listener '{listener}' cannot subscribe to queue '{queue}': {cause}")]
    Subscribe {
        /// The listener's id.
        listener: String,
        /// The queue.
        queue: String,
        /// What went wrong.
        cause: BrokerError,
    },
}

/// Why a shutdown was not clean. The app has stopped all the same, and no message is lost.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ShutdownError {
    /// These listeners had work left at the deadline. Their messages are back in their queues.
    #[error("the shutdown deadline passed before {} finished; their messages are back in their queues", .0.join(", "))]
    Unfinished(Vec<String>),
    /// Sends had no outcome at the deadline. Their callers get an error.
    #[error("the shutdown deadline passed before all sends were confirmed; their callers get an error")]
    Unconfirmed,
    /// The process cannot listen for signals.
    #[error("cannot listen for signals: {0}")]
    Signal(#[source] std::io::Error),
}
