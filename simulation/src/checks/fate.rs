//! A confirmed message is handled or parked, and one that never failed is not parked.

use std::time::Duration;

use amqp_broker::{DeathReason, Event, Step};

use super::{Evidence, held_by};
use crate::{
    Check, Failure,
    ledger::{Ending, Outcome, Span, overlap},
    scenario::{DeadLetterExchange, Id, MessagePlan, Rights, Route, Style},
};

/// A message that was running in this many crashes is taken for their cause.
const CRASHES_BEFORE_PARKING: usize = 6;
/// How long the end of a run, or of a process, may take to reach the broker.
const TRAVEL_TIME: Duration = Duration::from_secs(1);
/// How long a listener that is already stopping may keep a delivery.
const LONGEST_PASSAGE: Duration = Duration::from_secs(3);

impl Evidence<'_> {
    pub(super) fn lost(&self, message: &MessagePlan) -> Option<Failure> {
        let entry = self.ledger.entry(message.id);
        let is_done = match self.scenario.queues[message.queue].style {
            Style::Replying => self.broker.replies.iter().any(|it| Id::read(&it.message.body) == Some(message.id)),
            _ => entry.is_handled(),
        };
        let is_parked = self.broker.parked.contains(&message.carrier);
        if entry.outcome() != Some(Outcome::Confirmed) || is_done || is_parked || self.is_still_queued(message) {
            return None;
        }

        // With no sender to park it, a delayed message with no route is only copied.
        let has_only_a_copy =
            message.route == Route::UnboundKey && self.entering_ladder_queue(message, "copies").is_some();
        if has_only_a_copy || self.was_left_to_a_policy(message) {
            return None;
        }

        let journey = self.journey(message);
        // A copy that was refused never was the message.
        let last = journey.iter().rfind(|event| !matches!(event.step, Step::Denied { .. }))?;
        if self.is_unavoidable(message, last) || self.has_expired_in_outage(last) {
            return None;
        }
        let is_from_parking = last.queue.as_deref().is_some_and(is_parking_queue);
        let check = if is_from_parking { Check::LostDeadLetter } else { Check::Lost };
        Some(check.because(format!("{} was confirmed, and is neither done nor parked: {last}", message.id)))
    }

    /// Whether it should have left the queue by now is for [`Check::Stuck`] to say.
    fn is_still_queued(&self, message: &MessagePlan) -> bool {
        let queue = self.scenario.queues[message.queue].name;
        !held_by(queue, self.journey(message).iter().copied()).is_empty()
    }

    pub(super) fn wrongly_parked(&self, message: &MessagePlan) -> Option<Failure> {
        if self.has_failed(message) || message.route == Route::UnboundKey {
            return None;
        }
        let journey = self.journey(message);
        let is_parking = |event: &&Event| event.queue.as_deref().is_some_and(is_parking_queue);
        let parking = journey.iter().copied().find(is_parking)?;
        let is_its_death =
            |event: &&Event| event.serial == parking.serial && matches!(event.step, Step::DeadLettered(_));
        match journey.iter().copied().find(is_its_death) {
            Some(death) if self.is_unavoidable(message, death) => None,
            Some(_) if self.has_requeued_to_a_declared_limit(message) => None,
            Some(death) => Some(Check::WronglyDeadLettered.because(format!("{} never failed: {death}", message.id))),
            None if self.crashes_while_running(message) >= CRASHES_BEFORE_PARKING => None,
            None if self.was_parked_at_its_last_chance(message) => None,
            None => Some(Check::WronglyParked.because(format!("{} never failed: {parking}", message.id))),
        }
    }

    /// An app that declares both a delivery limit and a dead-letter exchange has asked for this end of its requeues.
    fn has_requeued_to_a_declared_limit(&self, message: &MessagePlan) -> bool {
        let queue = &self.scenario.queues[message.queue];
        let has_declared_both = queue.is_declared_by_app
            && queue.delivery_limit.is_some()
            && queue.dead_letter_exchange == DeadLetterExchange::ByArgument;
        has_declared_both && self.has_requeued(message)
    }

    fn has_requeued(&self, message: &MessagePlan) -> bool {
        self.parts(message).any(|part| self.ledger.entry(part.id).count(Ending::Requeue) > 0)
    }

    /// The parts of a packed message share their fate at the broker.
    fn parts(&self, message: &MessagePlan) -> impl Iterator<Item = &MessagePlan> {
        let carrier = message.carrier;
        self.scenario.messages.iter().filter(move |part| part.carrier == carrier)
    }

    fn has_failed(&self, message: &MessagePlan) -> bool {
        self.parts(message).any(|part| self.ledger.has_failed(part, &self.scenario.setting))
    }

    /// From a run's start until its ack could be at the broker.
    fn runs(&self, message: &MessagePlan) -> impl Iterator<Item = Span> {
        let runs = self.parts(message).flat_map(|part| &self.ledger.entry(part.id).runs);
        runs.map(|run| run.began.at..=run.span().end().saturating_add(TRAVEL_TIME))
    }

    /// To the next listener, a lost channel looks the same as a crash.
    fn crashes_while_running(&self, message: &MessagePlan) -> usize {
        self.runs(message).filter(|run| self.ledger.is_disrupted(run) || self.has_crash(run)).count()
    }

    /// Whether each of its deliveries came as the listener was being paused or stopped, with no crash to blame.
    fn was_only_passing_through(&self, message: &MessagePlan, death: &Event) -> bool {
        let steps = Vec::from_iter(self.journey(message).iter().filter(|event| event.serial == death.serial));
        let mut stays = steps.windows(2).filter(|pair| matches!(pair[0].step, Step::Delivered { .. }));
        self.ledger.crashes.is_empty() && stays.all(|pair| pair[1].at - pair[0].at < LONGEST_PASSAGE)
    }

    /// Whether it had been returned three times when the broker took no copies. Parking it then keeps it from the limit.
    fn was_parked_at_its_last_chance(&self, message: &MessagePlan) -> bool {
        let returns = self.journey(message).iter().filter(|event| event.step == Step::Requeued);
        let returns = Vec::from_iter(returns);
        returns.windows(3).any(|it| it[0].serial == it[2].serial && self.ledger.is_disrupted(&(it[2].at..=it[2].at)))
    }

    fn has_crash(&self, span: &Span) -> bool {
        self.ledger.crashes.iter().any(|&crash| overlap(&(crash..=crash + TRAVEL_TIME), span))
    }

    /// Whether no client could have kept the message from reaching its delivery limit.
    ///
    /// With a limit of 3, a client has two deliveries in which to replace a message that has come back twice. It has
    /// no chance only if both were taken from it by force, at a time when it could not count on making a copy.
    fn is_unavoidable(&self, message: &MessagePlan, death: &Event) -> bool {
        let (Step::Dropped(DeathReason::DeliveryLimit) | Step::DeadLettered(DeathReason::DeliveryLimit)) = death.step
        else {
            return false;
        };
        let steps = self.journey(message).iter().rev().filter(|it| it.serial == death.serial && it.index < death.index);
        let mut before_last_delivery = steps.skip_while(|event| !matches!(event.step, Step::Delivered { .. }));
        let earlier_return = before_last_delivery.find(|event| event.step == Step::Requeued).unwrap_or(&death);
        let returns = [earlier_return.at, death.at].map(|at| at..=at);

        let is_forced = |at: &Span| self.ledger.is_disrupted(at) || self.has_crash(at);
        let is_in_work_queue = !death.queue.as_deref().is_some_and(is_parking_queue);
        if self.scenario.setting.rights == Rights::ReadOnly && is_in_work_queue {
            let was_running = |at: &Span| self.runs(message).any(|run| overlap(&run, at));
            // A job that outlasts the consumer time-out costs its neighbours a return each time.
            let timeout = self.scenario.setting.consumer_timeout;
            let has_time_outs = self.scenario.messages.iter().any(|other| other.takes >= timeout);
            return self.has_failed(message)
                || self.has_requeued(message)
                || has_time_outs
                || self.was_only_passing_through(message, death)
                || returns.iter().all(|at| is_forced(at) || was_running(at));
        }
        // Another message's crashes alone are no excuse.
        returns.iter().all(is_forced) && returns.iter().any(|at| self.ledger.is_disrupted(at))
    }
}

fn is_parking_queue(name: &str) -> bool {
    name.ends_with(".dlq")
}
