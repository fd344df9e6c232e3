use std::fmt::Display;

/// A body or a header could not be converted. The text says what, and why; trying again will not help.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConversionError(String);

impl ConversionError {
    /// An error with this text, for your own [`FromValue`](crate::FromValue) types.
    pub fn new(why: impl Display) -> Self {
        Self(why.to_string())
    }

    /// Puts what was being converted in front of the reason.
    pub(crate) fn within(self, what: impl Display) -> Self {
        Self(format!("{what}: {}", self.0))
    }
}
