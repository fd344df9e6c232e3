//! Putting deliveries back in their queue: as they are, or as renewed copies where a return would count too much.

use std::time::Duration;

use amqp_core::wire::Incoming;
use amqp_template::{Event, FailedMessage, History, LOWEST_LIMIT, SendError, renew};
use amqp_transport::Settlement;
use futures::future::join_all;
use tokio::time::{Instant, timeout};

use super::{Session, arrivals::Packed};
use crate::container::{
    crash_guard::blocked,
    returns::{Arrival, Departure, MOST_STRIKES, Return},
    subscription::Subscription,
};

/// The session waits for its renewals, so one that is slower than this counts as failed.
const LONGEST_RENEWAL: Duration = Duration::from_secs(5);

/// How deliveries that no handler has failed on go back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ReturnBy {
    Nack,
    /// They stay unsettled until the channel closes. Only that keeps their order on a quorum queue.
    Close,
}

#[derive(Debug, thiserror::Error)]
enum NotRenewed {
    #[error("the queue is full")]
    QueueIsFull,
    #[error("{0}")]
    Other(String),
}

impl Session {
    /// Gives back all that is to go back, as the consumer ends. The settlements still have to be written.
    pub(super) async fn give_back_all(&mut self, how: ReturnBy) {
        for (it, _not_renewed) in self.prepare_returns(None).await {
            if it.settlement == Settlement::HandBack && how == ReturnBy::Close {
                self.left_to_close += 1;
            } else {
                self.ledger.decide(it.tag, it.settlement);
            }
        }
    }

    /// Gives back what is due. A message that can be neither returned nor renewed safely runs again right here.
    pub(super) async fn give_back_due(&mut self, subscription: &mut Subscription) {
        for (Return { tag, settlement, counted, .. }, not_renewed) in self.prepare_returns(Some(Instant::now())).await {
            let (Some(incoming), Some(failure)) = (counted, not_renewed) else {
                self.ledger.decide(tag, settlement);
                continue;
            };
            let history = History::of(&incoming);
            self.returns.note_counted(incoming.clone());
            let receipt = self.ledger.reissue(tag);
            self.packed.push_back(Packed { incoming, history, arrival: Arrival::Run, suspect: None, receipt });
            subscription.note_failed_renewal(failure.to_string());
        }
        self.write_settlements();
        self.unpack(subscription);
    }

    /// Renews those that call for it, and changes their settlements to match.
    async fn prepare_returns(&mut self, due_by: Option<Instant>) -> Vec<(Return, Option<NotRenewed>)> {
        let returns = self.returns.take_due(due_by);
        let prepared = join_all(returns.into_iter().map(|it| self.prepare_return(it))).await;
        self.log_renewals(prepared.iter().filter(|(it, _)| it.settlement == Settlement::Ack).count());
        prepared
    }

    async fn prepare_return(&self, mut it: Return) -> (Return, Option<NotRenewed>) {
        let Some(incoming) = &it.counted else { return (it, None) };
        match Departure::judge(History::of(incoming), it.settlement, self.facts.most_requeues) {
            Departure::AsItIs => {}
            Departure::DeadLetter => it.settlement = Settlement::Reject,
            Departure::Renew(history) => match self.renew(incoming.clone(), history).await {
                Ok(()) => it.settlement = Settlement::Ack,
                Err(failure) => return (it, Some(failure)),
            },
        }
        (it, None)
    }

    /// Replaces deliveries with copies that have these histories. One that cannot be replaced has to run after all.
    pub(super) async fn renew_arrivals(&mut self, arrivals: Vec<(Packed, History)>, subscription: &mut Subscription) {
        // A crash would return them once more, so no handler starts until they are safe.
        let container = self.container.clone();
        let _held = container.crash_guard.hold_all();
        let renewals = arrivals.iter().map(|(packed, copy)| self.renew(packed.incoming.clone(), *copy));
        let renewals = join_all(renewals).await;
        self.log_renewals(renewals.iter().flatten().count());

        for ((mut packed, copy), renewal) in arrivals.into_iter().zip(renewals) {
            let Err(failure) = renewal else {
                packed.receipt.settle(Settlement::Ack);
                continue;
            };
            // A parking queue can take what a full queue cannot, and running it might be the end of it.
            let is_at_limit = packed.history.returns >= LOWEST_LIMIT && matches!(failure, NotRenewed::QueueIsFull);
            if is_at_limit && self.park_at_limit(packed.incoming.clone()).await {
                packed.receipt.settle(Settlement::Ack);
                continue;
            }
            packed.arrival = if copy.strikes >= MOST_STRIKES { Arrival::Park } else { Arrival::RunAlone };
            packed.suspect = Some(container.crash_guard.new_suspect(packed.history, true));
            self.packed.push_back(packed);
            subscription.note_failed_renewal(failure.to_string());
        }
        self.write_settlements();
    }

    async fn renew(&self, incoming: Incoming, history: History) -> Result<(), NotRenewed> {
        let template = &self.container.plan.template;
        let renewed = tokio::select! {
            biased;
            // Only consuming can end an alarm, so nothing waits for one.
            alarm = blocked(template) => return Err(NotRenewed::Other(alarm.to_string())),
            renewed = timeout(LONGEST_RENEWAL, renew(template, incoming, history)) => renewed,
        };
        match renewed {
            Ok(Ok(())) => Ok(()),
            Ok(Err(SendError::Nacked { .. })) => Err(NotRenewed::QueueIsFull),
            Ok(Err(SendError::Refused { code: 403, .. })) => {
                Err(NotRenewed::Other("the user may not write to amq.default. Grant that right".into()))
            }
            Ok(Err(error)) => Err(NotRenewed::Other(error.to_string())),
            Err(_) => Err(NotRenewed::Other(format!("the copy had no confirm within {LONGEST_RENEWAL:?}"))),
        }
    }

    /// Returns whether it has. The recoverer is not asked, since it may discard, and this message has not failed.
    async fn park_at_limit(&self, Incoming { message, info, .. }: Incoming) -> bool {
        let reason = "it has gone back to its queue three times, so the delivery limit could drop it, and the queue is \
                      full, so no copy could take its place. Replay it once the queue has room";
        let plan = &self.container.plan;
        let failed = FailedMessage::new(message, info, reason);
        let is_parked = matches!(timeout(LONGEST_RENEWAL, failed.park(&plan.template)).await, Ok(Ok(())));
        if is_parked {
            let (listener, queue) = (plan.id.clone(), self.queue.to_string());
            let message_id = failed.message.properties.message_id;
            tracing::warn!(listener, queue, message_id, reason, "parked a message that has not failed");
            self.container.meters.parked.increment(1);
            self.container.emit(Event::Parked { listener, queue, message_id, reason: reason.into() });
        }
        is_parked
    }

    fn log_renewals(&self, messages: usize) {
        if messages > 0 {
            tracing::warn!(
                listener = self.container.plan.id,
                queue = &*self.queue,
                messages,
                "moved messages to the back of their queue, out of order, before its delivery limit could drop them"
            );
        }
    }
}
