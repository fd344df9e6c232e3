//! A delayed message comes on time, and while its sender runs it is the sender that delivers it.

use std::time::Duration;

use amqp_broker::{Event, Step};

use super::Evidence;
use crate::{
    Check, Failure,
    ledger::Outcome,
    scenario::{Action, Fault, LadderPolicy, MessagePlan},
    world::LADDER,
};

/// A few round trips of the slowest link, for a send to an exchange that is new to the publisher.
const MOST_LATENESS: Duration = Duration::from_secs(3);
/// The exit of the client, which runs from the start to the end.
const CLIENTS_EXIT: &str = "exit.guest";

impl Evidence<'_> {
    pub(super) fn mistimed(&self, message: &MessagePlan) -> Option<Failure> {
        let delay = message.delay?;
        let send = self.ledger.entry(message.id).send.as_ref()?;
        let arrived = self.arrivals(message).next()?.at;
        if arrived < send.asked_at + delay && !self.was_left_to_a_policy(message) {
            let early_by = send.asked_at + delay - arrived;
            return Some(Check::Early.because(format!("{} came {early_by:?} early", message.id)));
        }
        let late_by = arrived.saturating_sub(*send.span.end() + delay);
        let is_late = send.outcome == Some(Outcome::Confirmed) && late_by > MOST_LATENESS;
        (is_late && self.had_its_sender(message))
            .then(|| Check::Late.because(format!("{} came {late_by:?} late", message.id)))
    }

    pub(super) fn needless_fallback(&self, message: &MessagePlan) -> Option<Failure> {
        let copy = self.entering_ladder_queue(message, "copies")?;
        self.had_its_sender(message).then(|| Check::NeedlessFallback.because(copy.to_string()))
    }

    /// Whether the client sent it, and no fault came between that and its leaving the ladder.
    fn had_its_sender(&self, message: &MessagePlan) -> bool {
        let is_clients = self.entering_ladder_queue(message, CLIENTS_EXIT).is_some();
        is_clients && !self.was_disrupted_in_ladder(message)
    }

    fn was_disrupted_in_ladder(&self, message: &MessagePlan) -> bool {
        let is_in_ladder = |event: &&&Event| event.queue.as_deref().is_some_and(|queue| queue.starts_with(LADDER));
        let mut times = self.journey(message).iter().filter(is_in_ladder).map(|event| event.at);
        let Some(entered) = times.next() else { return false };
        let left = times.next_back().unwrap_or(entered);
        self.ledger.is_disrupted(&(entered..=left))
    }

    /// Whether a fault kept its sender away, under a policy that only a sender makes up for.
    pub(super) fn was_left_to_a_policy(&self, message: &MessagePlan) -> bool {
        self.scenario.setting.ladder_policy.harms_fallback()
            && self.entering_ladder_queue(message, "copies").is_some()
            && self.was_disrupted_in_ladder(message)
    }

    /// Whether its level expired while the sender was cut off.
    pub(super) fn has_expired_in_outage(&self, last: &Event) -> bool {
        let is_outage =
            |action: &Action| matches!(action, Action::Fault { fault: Fault::Outage | Fault::MuteConnection(_), .. });
        self.scenario.setting.ladder_policy == LadderPolicy::Expires
            && last.queue.as_deref().is_some_and(|queue| queue.starts_with(LADDER))
            && self.scenario.has_action(is_outage)
            && self.ledger.is_disrupted(&(last.at..=last.at))
    }

    pub(super) fn entering_ladder_queue(&self, message: &MessagePlan, part: &str) -> Option<&Event> {
        let queue = format!("{LADDER}{part}");
        let mut journey = self.journey(message).iter().copied();
        journey.find(|event| event.step == Step::Routed && event.queue.as_ref() == Some(&queue))
    }
}
