//! Protocol errors. Some end a channel, and the others end its connection.

use std::fmt;

pub(crate) type Result<T = (), E = Failure> = std::result::Result<T, E>;

/// The reply code of a returned message.
pub(crate) const NO_ROUTE: u16 = 312;

/// An error after which the connection goes on. The value is its reply code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ChannelError {
    AccessRefused = 403,
    NotFound = 404,
    ResourceLocked = 405,
    PreconditionFailed = 406,
}

/// An error that ends the connection. The value is its reply code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ConnectionError {
    Forced = 320,
    LoginRefused = 403,
    BadFrame = 501,
    CommandInvalid = 503,
    BadChannel = 504,
    UnexpectedFrame = 505,
    OutOfResources = 506,
    NotAllowed = 530,
    NotImplemented = 540,
    Internal = 541,
}

impl ChannelError {
    #[cold]
    pub(crate) fn because(self, reason: impl Into<String>) -> Failure {
        Failure::Channel(self, reason.into())
    }
}

impl ConnectionError {
    #[cold]
    pub(crate) fn because(self, reason: impl Into<String>) -> Failure {
        Failure::Connection(self, reason.into())
    }
}

/// Why an operation was refused.
#[derive(Clone, Debug)]
pub(crate) enum Failure {
    Channel(ChannelError, String),
    Connection(ConnectionError, String),
}

impl Failure {
    #[cold]
    pub(crate) fn precondition(reason: impl Into<String>) -> Self {
        ChannelError::PreconditionFailed.because(reason)
    }

    pub(crate) fn reason(&self) -> &str {
        let (Self::Channel(_, reason) | Self::Connection(_, reason)) = self;
        reason
    }

    pub(crate) fn to_close(&self) -> Close<'_> {
        match self {
            Self::Channel(error, reason) => Close { code: *error as u16, reason },
            Self::Connection(error, reason) => Close { code: *error as u16, reason },
        }
    }
}

/// What a `channel.close` or a `connection.close` says. A fault control may choose any code.
#[derive(Clone, Copy)]
pub(crate) struct Close<'a> {
    pub(crate) code: u16,
    pub(crate) reason: &'a str,
}

impl<'a> Close<'a> {
    /// The close that an operator causes.
    pub(crate) fn forced(reason: &'a str) -> Self {
        Self { code: ConnectionError::Forced as u16, reason }
    }

    /// The text, cut to fit a short string.
    pub(crate) fn reply_text(self) -> String {
        let mut text = self.to_string();
        if text.len() > 255 {
            text.truncate(text.floor_char_boundary(252));
            text.push_str("...");
        }
        text
    }
}

impl fmt::Display for Close<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} - {}", reply_name(self.code), self.reason)
    }
}

pub(crate) fn reply_name(code: u16) -> &'static str {
    match code {
        NO_ROUTE => "NO_ROUTE",
        320 => "CONNECTION_FORCED",
        403 => "ACCESS_REFUSED",
        404 => "NOT_FOUND",
        405 => "RESOURCE_LOCKED",
        406 => "PRECONDITION_FAILED",
        501 => "FRAME_ERROR",
        502 => "SYNTAX_ERROR",
        503 => "COMMAND_INVALID",
        504 => "CHANNEL_ERROR",
        505 => "UNEXPECTED_FRAME",
        506 => "RESOURCE_ERROR",
        530 => "NOT_ALLOWED",
        540 => "NOT_IMPLEMENTED",
        541 => "INTERNAL_ERROR",
        _ => "ERROR",
    }
}
