//! Sends reach a queue in order, and an ordered listener handles them in the queue's order.

use amqp_broker::{QueueKind, Step};

use super::Evidence;
use crate::{
    Check, Failure,
    ledger::{Ending, Outcome},
    scenario::{Action, Behaviour, Fault, InstanceAction, ListenerCall, Manner, MessagePlan, Style, Theme},
};

impl Evidence<'_> {
    pub(super) fn sent_out_of_order(&self) -> Option<Failure> {
        for ids in self.calm_sends(|manner| manner != Manner::Packed) {
            let confirmed = ids.iter().filter(|&&id| self.ledger.entry(id).outcome() == Some(Outcome::Confirmed));
            let undelayed = confirmed.map(|&id| self.scenario.message(id)).filter(|message| message.delay.is_none());
            let arrivals = undelayed.filter_map(|message| self.arrivals(message).next());
            if !arrivals.is_sorted_by_key(|arrival| arrival.index) {
                return Some(Check::OutOfOrder.because(format!("{ids:?} did not arrive in the order of their sends")));
            }
        }
        None
    }

    pub(super) fn handled_out_of_order(&self) -> Option<Failure> {
        let mut messages: Vec<_> = self.scenario.messages.iter().filter(|it| self.keeps_its_place(it)).collect();
        messages.sort_by_key(|message| self.arrivals(message).next().map(|arrival| arrival.index));

        for (place, earlier) in messages.iter().enumerate() {
            let Some(handled) = self.ledger.entry(earlier.id).ends(Ending::Success).min() else { continue };
            for later in messages[place + 1..].iter().filter(|later| self.are_ordered(earlier, later)) {
                if self.ledger.entry(later.id).runs.first().is_some_and(|run| run.began < handled) {
                    let detail = format!("{} began before {} was handled", later.id, earlier.id);
                    return Some(Check::OutOfOrder.because(detail));
                }
            }
        }
        None
    }

    /// A renewal, a retry through the broker, a replay and a repeated send all put a copy at the back of the queue.
    fn keeps_its_place(&self, message: &MessagePlan) -> bool {
        message.behaviour == Behaviour::Succeeds
            && self.promises_order(message.queue)
            && self.arrivals(message).count() == 1
            && !self.ledger.has_failed(message, &self.scenario.setting)
            && !self.came_back_twice(message)
            && !self.was_put_first_by_a_cancel(message)
    }

    /// When the broker cancels a consumer, a busy quorum queue takes back what it has not sent, ahead of all that it has.
    fn was_put_first_by_a_cancel(&self, message: &MessagePlan) -> bool {
        let cancel = Fault::CancelConsumers { queue: message.queue };
        let has_cancel = self.scenario.has_action(|it| matches!(*it, Action::Fault { fault, .. } if fault == cancel));
        let mut steps = self.journey(message).iter();
        let first = steps.find(|event| matches!(event.step, Step::Delivered { .. } | Step::Requeued));
        has_cancel && first.is_some_and(|it| it.step == Step::Requeued && self.ledger.is_disrupted(&(it.at..=it.at)))
    }

    /// A quorum queue puts a message that comes back again behind those that have come back once.
    fn came_back_twice(&self, message: &MessagePlan) -> bool {
        let returns = self.journey(message).iter().filter(|event| event.step == Step::Requeued);
        self.scenario.queues[message.queue].kind == QueueKind::Quorum && returns.count() > 1
    }

    fn are_ordered(&self, one: &MessagePlan, other: &MessagePlan) -> bool {
        let is_by_key = self.scenario.queues[one.queue].style == Style::OrderedByKey;
        one.queue == other.queue && (!is_by_key || one.key == other.key)
    }

    fn promises_order(&self, number: usize) -> bool {
        let scenario = self.scenario;
        let queue = &scenario.queues[number];
        let has_call = |is_wanted: fn(ListenerCall) -> bool| {
            scenario.has_action(|action| matches!(*action, Action::Listener { call, .. } if is_wanted(call)))
        };
        let runs_in_order = match queue.style {
            Style::OrderedByKey => true,
            Style::Batch => false,
            _ => queue.concurrency == 1 && !has_call(|call| matches!(call, ListenerCall::Resize(2..))),
        };

        // A listener that is added while its namesake is still being removed is a second consumer.
        let has_rivals = scenario.setting.instances > 1 || has_call(|call| call == ListenerCall::Remove);
        // The broker keeps the deliveries of a silent connection, while its successor gets later ones.
        let has_silence = scenario.has_action(|action| {
            matches!(
                action,
                Action::Fault { fault: Fault::MuteConnection(_), .. }
                    | Action::Instance(_, InstanceAction::LoseMachine)
            )
        });
        if !has_rivals && !has_silence {
            return runs_in_order;
        }

        // When the broker cancels a single active consumer, as a time-out may too, a standby takes over at once.
        let may_be_cancelled = scenario.setting.theme == Theme::LongJobs
            || scenario.has_action(|it| matches!(it, Action::Fault { fault: Fault::CancelConsumers { .. }, .. }));
        runs_in_order && queue.has_single_active_consumer && queue.is_declared_by_app && !may_be_cancelled
    }
}
