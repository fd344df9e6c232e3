//! A send's outcome is true, comes in time, and is an error only for a reason.

use std::time::Duration;

use amqp_broker::Step;

use super::Evidence;
use crate::{
    Check, Failure,
    ledger::{Outcome, overlap},
    scenario::{Action, Id, Manner, MessagePlan, Route, Theme},
};

/// The default deadline of 30 s, and a moment.
const LONGEST_SEND: Duration = Duration::from_secs(31);

impl Evidence<'_> {
    pub(super) fn false_outcome(&self, message: &MessagePlan) -> Option<Failure> {
        let outcome = self.ledger.entry(message.id).outcome()?;
        let has_arrived = self.has_reached_broker(message);
        let is_true = match outcome {
            Outcome::Confirmed => has_arrived,
            Outcome::Unroutable => message.route == Route::UnboundKey,
            Outcome::Refused | Outcome::NotSent | Outcome::Uncommitted => !has_arrived,
            Outcome::Nacked | Outcome::Unknown => true,
        };
        let truth = if has_arrived { "arrived" } else { "did not arrive" };
        (!is_true).then(|| Check::FalseOutcome.because(format!("{} is {outcome:?}, and {truth}", message.id)))
    }

    /// Whether a queue has taken it: its own, or one of the delay ladder.
    fn has_reached_broker(&self, message: &MessagePlan) -> bool {
        match message.delay {
            None => self.arrivals(message).next().is_some(),
            Some(_) => self.journey(message).iter().any(|event| event.step == Step::Routed),
        }
    }

    pub(super) fn needless_send_error(&self, message: &MessagePlan) -> Option<Failure> {
        let send = self.ledger.entry(message.id).send.as_ref()?;
        let outcome = send.outcome?;
        let mut shutdowns = self.ledger.shutdowns.iter().filter(|(span, _)| overlap(span, &send.span));
        let has_reason = match outcome {
            _ if self.ledger.is_disrupted(&send.span) => true,
            Outcome::Confirmed | Outcome::Uncommitted | Outcome::Unroutable => true,
            Outcome::Refused => message.route == Route::MissingExchange,
            Outcome::NotSent => self.scenario.setting.theme == Theme::SlowLink || shutdowns.next().is_some(),
            Outcome::Unknown => shutdowns.any(|(_, kept_deadline)| !kept_deadline),
            Outcome::Nacked => false,
        };
        let detail = || format!("the send of {} is {outcome:?}, with no fault", message.id);
        (!has_reason).then(|| Check::NeedlessSendError.because(detail()))
    }

    pub(super) fn late_outcome(&self, message: &MessagePlan) -> Option<Failure> {
        let span = &self.ledger.entry(message.id).send.as_ref()?.span;
        let took = *span.end() - *span.start();
        // `send_all` starts each time-out when it takes that send up, and returns only when all have ended.
        let sends_awaited = self.scenario.steps.iter().find_map(|step| match &step.action {
            Action::Send { manner: Manner::SendAll, messages, .. } if messages.contains(&message.id) => {
                Some(messages.len())
            }
            // A delayed send is enqueued only once there is a connection.
            Action::Send { manner: Manner::Enqueued, messages, .. } if messages.contains(&message.id) => {
                message.delay.map(|_| messages.len())
            }
            _ => None,
        });
        (took > LONGEST_SEND * sends_awaited.unwrap_or(1) as u32)
            .then(|| Check::HungCall.because(format!("the send of {} took {took:?}", message.id)))
    }

    /// A full queue may refuse a part of a commit, so only calm times count.
    pub(super) fn split_transaction(&self) -> Option<Failure> {
        let has_arrived = |id: &Id| self.has_reached_broker(self.scenario.message(*id));
        let mut commits = self.calm_sends(|manner| manner == Manner::Committed);
        let split = commits.find(|ids| ids.iter().any(has_arrived) && !ids.iter().all(has_arrived))?;
        Some(Check::FalseOutcome.because(format!("only a part of the transaction {split:?} arrived")))
    }

    /// The messages of each step that sent in such a manner, with no fault near.
    pub(super) fn calm_sends(&self, is_wanted: impl Fn(Manner) -> bool) -> impl Iterator<Item = &[Id]> {
        let is_calm = |id: &Id| {
            let send = self.ledger.entry(*id).send.as_ref();
            send.is_some_and(|send| {
                !self.ledger.is_disrupted(&(*send.span.start()..=*send.span.start() + LONGEST_SEND))
            })
        };
        self.scenario.steps.iter().filter_map(move |step| match &step.action {
            Action::Send { manner, messages, .. } if is_wanted(*manner) && messages.iter().all(is_calm) => {
                Some(&messages[..])
            }
            _ => None,
        })
    }
}
