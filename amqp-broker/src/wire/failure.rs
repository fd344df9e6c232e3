//! Protocol errors, and whether each ends a channel or a connection.

use std::fmt;

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

/// An AMQP reply code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Code(pub(crate) u16);

macro_rules! codes {
    ($($name:ident = $number:literal,)*) => {
        impl Code {
            $(pub(crate) const $name: Self = Self($number);)*

            pub(crate) fn name(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name),)*
                    _ => "ERROR",
                }
            }
        }
    };
}

codes! {
    NO_ROUTE = 312,
    CONNECTION_FORCED = 320,
    ACCESS_REFUSED = 403,
    NOT_FOUND = 404,
    RESOURCE_LOCKED = 405,
    PRECONDITION_FAILED = 406,
    FRAME_ERROR = 501,
    SYNTAX_ERROR = 502,
    COMMAND_INVALID = 503,
    CHANNEL_ERROR = 504,
    UNEXPECTED_FRAME = 505,
    RESOURCE_ERROR = 506,
    NOT_ALLOWED = 530,
    NOT_IMPLEMENTED = 540,
    INTERNAL_ERROR = 541,
}

impl Code {
    #[cold]
    pub(crate) fn because(self, reason: impl Into<String>) -> Failure {
        Failure { code: self, reason: reason.into() }
    }
}

/// Why an operation was refused.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) code: Code,
    reason: String,
}

impl Failure {
    #[cold]
    pub(crate) fn precondition(reason: impl Into<String>) -> Self {
        Code::PRECONDITION_FAILED.because(reason)
    }

    pub(crate) fn ends_connection(&self) -> bool {
        !(403..=406).contains(&self.code.0)
    }

    /// The text of a close method, cut to fit a short string.
    pub(crate) fn reply_text(&self) -> String {
        let mut text = self.to_string();
        if text.len() > 255 {
            text.truncate(text.floor_char_boundary(252));
            text.push_str("...");
        }
        text
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} - {}", self.code.name(), self.reason)
    }
}
