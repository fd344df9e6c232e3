//! What a run comes to.

use std::{fmt, time::Duration};

/// The result of one seed.
#[derive(Debug, PartialEq, Eq)]
pub struct Report {
    /// How much time passed on the run's own clock.
    pub simulated: Duration,
    /// Empty if every check passed.
    pub failures: Vec<Failure>,
    /// The choices and all that happened, if they were asked for.
    pub story: Option<String>,
}

/// One case of a broken rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// The rule.
    pub check: Check,
    /// Which message or process broke it, and how.
    pub detail: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.check, self.detail)
    }
}

/// A way in which a run can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    /// A confirmed message was neither handled nor parked, or its reply is missing.
    Lost,
    /// A message vanished from its parking queue.
    LostDeadLetter,
    /// The client parked a message that never failed.
    WronglyParked,
    /// The broker dead-lettered a message that never failed.
    WronglyDeadLettered,
    /// Work was left undone after the faults had stopped.
    Stuck,
    /// Good messages waited behind a slow key or a copy that could not be made.
    HeldUp,
    /// A message ran without end or without pause, or a task spun.
    Loop,
    /// A listener held too many bytes.
    Memory,
    /// An app was ready while it could not work, or the reverse.
    FalseHealth,
    /// A subscription had more or fewer consumers than its state says.
    ConsumerCount,
    /// Messages arrived or ran out of order.
    OutOfOrder,
    /// A delayed message arrived before its time.
    Early,
    /// A delayed message arrived long after its time, though its sender was running.
    Late,
    /// The broker delivered a delayed message and kept a copy, though its sender was running.
    NeedlessFallback,
    /// A repeat had another id.
    ChangedId,
    /// Two messages had the same id.
    SharedId,
    /// A send's outcome was not what happened, or a transaction arrived in part.
    FalseOutcome,
    /// A send failed with no fault near.
    NeedlessSendError,
    /// An app or a listener did not start, with no fault near.
    NeedlessError,
    /// A request got the reply to another.
    WrongReply,
    /// A call outlasted its deadline.
    HungCall,
    /// The client, the broker or the simulation panicked.
    Panic,
}

impl Check {
    pub(crate) fn because(self, detail: String) -> Failure {
        Failure { check: self, detail }
    }
}
