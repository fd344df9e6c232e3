use crate::{BrokerError, InvalidTopology, Refusal};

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
        if let Some(Refusal::Inequivalent { argument, ours, existing }) = cause.refusal() {
            return Self::Conflict { subject, argument: argument.into(), ours: ours.into(), existing: existing.into() };
        }
        match cause {
            BrokerError::Refused { code: 404, text } => Self::NotFound { subject, text },
            cause => Self::Broker { subject, cause },
        }
    }

    /// What the broker refused, if it is the broker that said no.
    pub fn refusal(&self) -> Option<Refusal<'_>> {
        match self {
            Self::Invalid(_) => None,
            Self::Conflict { argument, ours, existing, .. } => Some(Refusal::Inequivalent { argument, ours, existing }),
            Self::NotFound { text, .. } => Some(Refusal::classify(404, text)),
            Self::Broker { cause, .. } => cause.refusal(),
        }
    }

    /// The same failure as a [`BrokerError`], for a send or a subscription that needed the declaration.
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
