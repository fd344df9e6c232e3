//! What can go wrong, and the exit code for it.

use std::fmt::Display;

use amqp_rabbit::{AdminError, BrokerError, ReceiveError, SendError};
use serde::Serialize;

pub(crate) const EXIT_CODES: &str = "\
Exit codes:
  0  Done
  1  Another failure
  2  Bad arguments, settings or input
  3  No broker was reached: name, port, network or time-out
  4  TLS failed
  5  The login, the virtual host or a permission was refused
  6  No such queue or exchange, or the message was unroutable or refused
  7  The message was sent and not confirmed: it may have arrived
  8  Some dead letters could not be replayed";

/// Its name is the `problem` in JSON output.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Problem {
    Other,
    Usage,
    Dns,
    Refused,
    Timeout,
    WrongPort,
    Unreachable,
    Tls,
    Login,
    Vhost,
    Permission,
    NotFound,
    Unroutable,
    Rejected,
    Unconfirmed,
    Incomplete,
}

impl Problem {
    pub(crate) fn exit_code(self) -> u8 {
        match self {
            Self::Other => 1,
            Self::Usage => 2,
            Self::Dns | Self::Refused | Self::Timeout | Self::WrongPort | Self::Unreachable => 3,
            Self::Tls => 4,
            Self::Login | Self::Vhost | Self::Permission => 5,
            Self::NotFound | Self::Unroutable | Self::Rejected => 6,
            Self::Unconfirmed => 7,
            Self::Incomplete => 8,
        }
    }

    fn of_reply(code: u16) -> Self {
        match code {
            403 => Self::Permission,
            404 => Self::NotFound,
            405 | 406 => Self::Rejected,
            _ => Self::Other,
        }
    }

    fn of_call(cause: &BrokerError) -> Self {
        match cause {
            BrokerError::Invalid(_) => Self::Usage,
            BrokerError::TimedOut(_) => Self::Timeout,
            BrokerError::Blocked(_) => Self::Rejected,
            cause if cause.is_transient() => Self::Unreachable,
            cause => cause.code().map_or(Self::Other, Self::of_reply),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) problem: Problem,
    pub(crate) message: String,
}

impl Failure {
    pub(crate) fn new(problem: Problem, message: impl Display) -> Self {
        Self { problem, message: message.to_string() }
    }
}

impl From<SendError> for Failure {
    fn from(error: SendError) -> Self {
        let problem = match &error {
            SendError::Unroutable(returned) => {
                let route = format!("exchange '{}' with key '{}'", returned.exchange, returned.routing_key);
                let message = format!("no queue takes messages sent to {route}. Bind one, or pass --allow-unroutable");
                return Self::new(Problem::Unroutable, message);
            }
            SendError::Nacked { .. } => Problem::Rejected,
            SendError::Refused { code, .. } => Problem::of_reply(*code),
            SendError::NotSent { cause, .. } => Problem::of_call(cause),
            SendError::OutcomeUnknown { .. } => Problem::Unconfirmed,
            SendError::Invalid { .. } => Problem::Usage,
            _ => Problem::Other,
        };
        Self::new(problem, error)
    }
}

impl From<ReceiveError> for Failure {
    fn from(error: ReceiveError) -> Self {
        match &error {
            ReceiveError::Broker { cause, .. } => Self::new(Problem::of_call(cause), error),
            ReceiveError::CannotCopy { cause, .. } => Self::new(Self::from(cause.clone()).problem, error),
            ReceiveError::Overfull { .. } => Self::new(Problem::Rejected, error),
            _ => Self::new(Problem::Other, error),
        }
    }
}

impl From<AdminError> for Failure {
    fn from(error: AdminError) -> Self {
        Self::new(Problem::of_call(&error.clone().into_broker_error()), error)
    }
}
