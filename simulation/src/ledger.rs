//! What the simulated programs did and were told. The checks hold it against the broker's own record.

use std::{ops::RangeInclusive, time::Duration};

use amqp_rabbit::SendError;
use tokio::time::Instant;

use crate::{
    Check, Failure,
    scenario::{Behaviour, Id, MessagePlan, Setting},
    story::tell,
};

/// A stretch of the run, as times since its start.
pub(crate) type Span = RangeInclusive<Duration>;

pub(crate) struct Ledger {
    started: Instant,
    /// By [`Id`].
    entries: Vec<Entry>,
    /// When a fault, or the recovery from one, may have kept the client from doing the right thing.
    pub(crate) disruptions: Vec<Span>,
    /// When a message crashed a process.
    pub(crate) crashes: Vec<Duration>,
    /// Shutdowns from their call to their end, and whether they kept their deadline.
    pub(crate) shutdowns: Vec<(Span, bool)>,
    /// How many runs have begun or ended. It orders those of one millisecond.
    run_events: u64,
    pub(crate) failures: Vec<Failure>,
}

#[derive(Clone, Default)]
pub(crate) struct Entry {
    pub(crate) send: Option<Send>,
    pub(crate) runs: Vec<Run>,
}

#[derive(Clone)]
pub(crate) struct Send {
    /// When it was built. In a transaction that is before the commit.
    pub(crate) asked_at: Duration,
    /// From the call to the outcome.
    pub(crate) span: Span,
    /// `None` if it was cancelled, or its process ended.
    pub(crate) outcome: Option<Outcome>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Confirmed,
    Unroutable,
    Refused,
    NotSent,
    Nacked,
    Unknown,
    /// It is in a transaction whose commit was not called.
    Uncommitted,
}

/// One call of a handler, for one message.
#[derive(Clone)]
pub(crate) struct Run {
    pub(crate) message_id: Option<String>,
    /// How long the call is to take, which in a batch depends on the others.
    pub(crate) takes: Duration,
    pub(crate) began: Moment,
    pub(crate) ended: Option<(Moment, Ending)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment {
    pub(crate) at: Duration,
    order: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Success,
    Failure,
    Requeue,
    /// It crashed its process.
    Crash,
    /// It was cancelled, or something else ended its process.
    Interruption,
}

impl Ledger {
    pub(crate) fn new(messages: usize) -> Self {
        Self {
            started: Instant::now(),
            entries: vec![Entry::default(); messages],
            disruptions: Vec::new(),
            crashes: Vec::new(),
            shutdowns: Vec::new(),
            run_events: 0,
            failures: Vec::new(),
        }
    }

    pub(crate) fn now(&self) -> Duration {
        self.started.elapsed()
    }

    pub(crate) fn entry(&self, id: Id) -> &Entry {
        &self.entries[id.0]
    }

    pub(crate) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Whether the message itself has given a reason to park it.
    pub(crate) fn has_failed(&self, message: &MessagePlan, setting: &Setting) -> bool {
        let entry = self.entry(message.id);
        message.behaviour == Behaviour::IsUndecodable
            || entry.count(Ending::Failure) + entry.count(Ending::Crash) > 0
            || message.takes >= setting.consumer_timeout
            || entry.runs.iter().any(|run| run.takes >= setting.consumer_timeout)
    }

    pub(crate) fn fail(&mut self, check: Check, detail: String) {
        tell!("FAILED {check:?}: {detail}");
        self.failures.push(Failure { check, detail });
    }

    pub(crate) fn disrupt_for(&mut self, time: Duration) {
        let now = self.now();
        self.disruptions.push(now..=now + time);
    }

    pub(crate) fn is_disrupted(&self, span: &Span) -> bool {
        self.disruptions.iter().any(|disruption| overlap(disruption, span))
    }

    pub(crate) fn begin_send(&mut self, id: Id, outcome: Option<Outcome>) {
        let now = self.now();
        let send = &mut self.entries[id.0].send;
        let asked_at = send.as_ref().map_or(now, |earlier| earlier.asked_at);
        *send = Some(Send { asked_at, span: now..=now, outcome });
    }

    pub(crate) fn end_send(&mut self, id: Id, result: &Result<(), SendError>) {
        match result {
            Ok(()) => tell!("the send of {id} is confirmed"),
            Err(error) => tell!("the send of {id} fails: {error}"),
        }
        let outcome = match result {
            Ok(()) => Outcome::Confirmed,
            Err(SendError::Unroutable(_)) => Outcome::Unroutable,
            Err(SendError::Refused { .. } | SendError::Invalid { .. }) => Outcome::Refused,
            Err(SendError::NotSent { .. }) => Outcome::NotSent,
            Err(SendError::Nacked { .. }) => Outcome::Nacked,
            Err(_) => Outcome::Unknown,
        };
        let now = self.now();
        let send = self.entries[id.0].send.as_mut().expect("a send begins before it ends");
        send.span = *send.span.start()..=now;
        send.outcome = Some(outcome);
    }

    /// Returns the run's place among those of this message.
    pub(crate) fn begin_run(&mut self, id: Id, message_id: Option<String>, takes: Duration) -> usize {
        let began = self.next_moment();
        let runs = &mut self.entries[id.0].runs;
        runs.push(Run { message_id, takes, began, ended: None });
        runs.len() - 1
    }

    /// A run that has ended stays as it is.
    pub(crate) fn end_run(&mut self, id: Id, run: usize, ending: Ending) {
        let moment = self.next_moment();
        let run = &mut self.entries[id.0].runs[run];
        if run.ended.is_none() {
            tell!("the run of {id} ends: {ending:?}");
            run.ended = Some((moment, ending));
        }
    }

    fn next_moment(&mut self) -> Moment {
        self.run_events += 1;
        Moment { at: self.now(), order: self.run_events }
    }
}

impl Entry {
    pub(crate) fn outcome(&self) -> Option<Outcome> {
        self.send.as_ref()?.outcome
    }

    pub(crate) fn is_handled(&self) -> bool {
        self.count(Ending::Success) > 0
    }

    /// The ends of the runs that ended in this way.
    pub(crate) fn ends(&self, wanted: Ending) -> impl Iterator<Item = Moment> {
        self.runs.iter().filter_map(|run| run.ended).filter(move |(_, ending)| *ending == wanted).map(|(end, _)| end)
    }

    pub(crate) fn count(&self, ending: Ending) -> usize {
        self.ends(ending).count()
    }
}

impl Run {
    /// One that has not ended counts as lasting for ever.
    pub(crate) fn span(&self) -> Span {
        self.began.at..=self.ended.map_or(Duration::MAX, |(end, _)| end.at)
    }
}

pub(crate) fn overlap(one: &Span, other: &Span) -> bool {
    one.start() <= other.end() && other.start() <= one.end()
}
