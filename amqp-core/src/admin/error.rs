use crate::{BrokerError, InvalidTopology};

/// Why a declaration or another call of [`RabbitAdmin`](crate::RabbitAdmin) failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AdminError {
    /// The topology is wrong in itself. Nothing was sent.
    #[error(transparent)]
    Invalid(#[from] InvalidTopology),
    /// The queue or exchange exists with other settings.
    #[error(
        "{subject} exists with another {argument}: we declare {ours}, the broker has {existing}. \
         Change the declaration, or delete it on the broker"
    )]
    Conflict {
        /// The queue or exchange, as in `queue 'orders'`.
        subject: String,
        /// The setting that differs.
        argument: String,
        /// Our value.
        ours: String,
        /// The broker's value.
        existing: String,
    },
    /// Something that the call needs does not exist.
    #[error("{subject}: {text}. Declare it first")]
    NotFound {
        /// What the call was about.
        subject: String,
        /// The broker's reply text, which names what is missing.
        text: String,
    },
    /// The broker refused the call, or could not be reached.
    #[error("{subject}: {cause}")]
    Broker {
        /// What the call was about.
        subject: String,
        /// What went wrong.
        cause: BrokerError,
    },
}

impl AdminError {
    pub(crate) fn new(subject: String, cause: BrokerError) -> Self {
        if let BrokerError::Refused { code: 406, text } = &cause
            && let Some([argument, ours, existing]) = clash(text)
        {
            return Self::Conflict { subject, argument, ours, existing };
        }
        match cause {
            BrokerError::Refused { code: 404, text } => Self::NotFound { subject, text },
            cause => Self::Broker { subject, cause },
        }
    }

    /// The same failure, as the broker's.
    #[doc(hidden)]
    pub fn into_broker_error(self) -> BrokerError {
        match self {
            Self::Invalid(invalid) => BrokerError::Invalid(invalid.to_string()),
            Self::Conflict { .. } => BrokerError::Refused { code: 406, text: self.to_string() },
            Self::NotFound { text, .. } => BrokerError::Refused { code: 404, text },
            Self::Broker { cause, .. } => cause,
        }
    }

    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Self::Broker { cause, .. } if cause.is_transient())
    }
}

/// Reads "inequivalent arg 'A' for queue 'Q' in vhost 'V': received X but current is Y".
fn clash(text: &str) -> Option<[String; 3]> {
    let (argument, rest) = text.split_once("inequivalent arg '")?.1.split_once('\'')?;
    let (ours, existing) = rest.rsplit_once(": received ")?.1.split_once(" but current is ")?;
    Some([argument, ours.trim_start_matches("the value "), existing.trim_start_matches("the value ")].map(String::from))
}
