//! Ending a consumer without losing or reordering what it holds: for a pause, a stop or a new start.

use std::{collections::BTreeMap, sync::atomic::Ordering};

use amqp_core::BrokerError;
use amqp_transport::Settlement;
use tokio::time::Instant;

use super::{Session, await_deliveries, giving_back::ReturnBy};
use crate::{
    container::{
        Phase,
        ledger::Frames,
        subscription::{Status, Subscription},
    },
    delivery::Job,
};

/// RabbitMQ holds back a channel's settlements for a quorum queue while this many are unanswered, and forgets them if
/// the channel closes.
const SETTLEMENTS_SENT_ON_AT_ONCE: usize = 32;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Drained {
    Wholly,
    /// The listener is to go on, and handlers still hold deliveries of this channel.
    Resumed,
}

/// The settlements that have been written since the drain began.
#[derive(Default)]
pub(super) struct Written {
    frames: usize,
    /// Whether a close could lose one that matters. A lost hand-back does not, since the close does the same.
    may_be_held_back: bool,
}

impl Written {
    pub(super) fn count(&mut self, frames: &Frames) {
        self.frames = self.frames.saturating_add(frames.each.len() + usize::from(frames.ack_through.is_some()));
        let matters = frames.ack_through.is_some() || frames.each.iter().any(|(_, it)| *it <= Settlement::Reject);
        self.may_be_held_back |= matters && self.frames > SETTLEMENTS_SENT_ON_AT_ONCE;
    }
}

impl Session {
    /// Stops deliveries, and waits for those that handlers have started on.
    pub(super) async fn drain(&mut self, subscription: &mut Subscription) -> Result<Drained, BrokerError> {
        let mut waiting =
            if self.must_hand_back { self.withdraw_unstarted() } else { self.container.withdraw(&self.ledger) };
        let keeps_place = self.keeps_place(&waiting, subscription).await;
        if !keeps_place {
            self.cancel().await?;
        }
        self.written = Written::default();

        let how = if keeps_place { ReturnBy::Close } else { self.choose_hand_back(&waiting, subscription).await };
        // Whole messages are kept at hand, in case the listener is resumed. A part's fate hangs on its neighbours'.
        let can_resume = !self.must_hand_back && !waiting.iter().any(|job| job.receipt.is_part());
        if how == ReturnBy::Nack || !can_resume {
            waiting.clear();
            self.release_arrived(subscription);
        }

        let mut phase = self.container.phase.subscribe();
        self.ledger.tell_of_each_settlement();
        loop {
            let is_running = *phase.borrow_and_update() == Phase::Running;
            if !is_running {
                // What is left of a batch message, or has come back from a token, will not run now.
                drop(self.container.withdraw(&self.ledger));
            }
            self.collect_settlements();
            // An ack would bring the consumer that keeps its place another delivery, only to be returned.
            if !keeps_place {
                self.settle_all(how).await;
            }
            self.leaving = waiting.len() + self.packed.len() + self.returns.pending_count() + self.left_to_close;
            self.count_in_flight();
            // A listener that is to go on must not wait for what may never end.
            let not_awaited = if is_running { self.ledger.inbox.left_open() } else { 0 };
            let is_done = self.leaving + not_awaited + self.ledger.unwritten_count() >= self.in_flight;
            let is_all_at_hand = can_resume && self.left_to_close + self.returns.pending_count() == 0;
            let is_in_order = how == ReturnBy::Nack || is_all_at_hand;
            if is_running && is_in_order {
                self.resume(waiting, keeps_place, subscription).await?;
                return Ok(Drained::Resumed);
            }
            if is_done || self.container.is_past_deadline.load(Ordering::Relaxed) {
                break;
            }
            subscription.report(if is_running { Status::Consuming } else { Status::Idle });
            tokio::select! {
                biased;
                () = self.ledger.inbox.changed.notified() => {}
                _ = phase.changed() => {}
                // It is to go back, so its body need not be kept until then.
                Ok(Some(delivery)) = self.consumer.next(), if !can_resume => {
                    self.receive(delivery, subscription);
                    self.release_arrived(subscription);
                }
                reason = self.channel.ended() => return Err(reason),
            }
        }
        self.leave(waiting, keeps_place, subscription).await?;
        Ok(Drained::Wholly)
    }

    /// Whether to stay subscribed until the channel closes, so that whoever comes next gets all in order.
    async fn keeps_place(&mut self, waiting: &[Job], subscription: &Subscription) -> bool {
        if self.is_the_active_one() {
            return true;
        }
        if !self.is_ordered() {
            return false;
        }
        // The queue may have a standby, which a cancel would start at once.
        if self.facts.single_active.is_none() && *self.container.phase.borrow() == Phase::Stopped {
            return true;
        }
        // A quorum queue takes back a delivery that a cancel overtakes, ahead of those that came before it.
        if self.is_full(subscription.window.size) {
            return false;
        }
        if self.has_handler_at_work(waiting) {
            self.learn_queue_type().await;
        }
        self.facts.may_be_quorum()
    }

    /// Leaves the rest of a batch message that handlers have begun, since all its parts would come again.
    pub(super) fn withdraw_unstarted(&self) -> Vec<Job> {
        let jobs = self.container.withdraw(&self.ledger);
        let mut waiting_parts = BTreeMap::<u64, usize>::new();
        jobs.iter().for_each(|job| *waiting_parts.entry(job.receipt.tag()).or_default() += 1);
        let is_unstarted = |job: &Job| waiting_parts[&job.receipt.tag()] == job.receipt.part_count();
        let (unstarted, started) = jobs.into_iter().partition(is_unstarted);
        self.container.enqueue(started);
        unstarted
    }

    fn has_handler_at_work(&self, waiting: &[Job]) -> bool {
        let is_with_handler = waiting.len() + self.packed.len() + self.ledger.unwritten_count() < self.in_flight;
        is_with_handler || waiting.iter().any(|job| job.receipt.is_part())
    }

    async fn cancel(&mut self) -> Result<(), BrokerError> {
        // A cancel can overtake a quorum queue's deliveries, which then count as returned though nobody saw them.
        if self.facts.may_be_quorum() {
            self.channel.count_queue(&self.queue).await?;
        }
        self.consumer.cancel().await
    }

    async fn choose_hand_back(&mut self, waiting: &[Job], subscription: &mut Subscription) -> ReturnBy {
        self.receive_arrived(subscription);
        if !self.is_ordered() {
            return ReturnBy::Nack;
        }
        // The type matters only if something would have to wait for a handler to end.
        if waiting.len() + self.packed.len() > 0 && self.has_handler_at_work(waiting) {
            self.learn_queue_type().await;
        }
        if self.facts.may_be_quorum() { ReturnBy::Close } else { ReturnBy::Nack }
    }

    /// Lets go of all that has arrived and is not unpacked.
    fn release_arrived(&mut self, subscription: &mut Subscription) {
        self.receive_arrived(subscription);
        self.packed.clear();
    }

    async fn settle_all(&mut self, how: ReturnBy) {
        self.write_settlements();
        self.give_back_all(how).await;
        self.write_settlements();
    }

    async fn resume(
        &mut self,
        waiting: Vec<Job>,
        has_consumer: bool,
        subscription: &mut Subscription,
    ) -> Result<(), BrokerError> {
        self.must_hand_back = false;
        self.leaving = 0;
        self.container.enqueue(waiting);
        self.admit(Vec::new(), subscription).await;
        if !has_consumer {
            let size = subscription.window.restart(self.container.bounds());
            self.consume_again(size, subscription).await?;
        }
        Ok(())
    }

    /// Gives back all that is left, and makes sure that the close which follows loses no ack.
    async fn leave(
        &mut self,
        waiting: Vec<Job>,
        has_consumer: bool,
        subscription: &mut Subscription,
    ) -> Result<(), BrokerError> {
        if has_consumer && self.facts.may_be_quorum() {
            await_deliveries(&self.channel, &self.queue).await?;
        }
        drop(waiting);
        self.release_arrived(subscription);
        self.collect_settlements();
        self.returns.give_up_on_open(Instant::now());
        self.give_back_all(ReturnBy::Close).await;
        // The acks would bring more deliveries, which the close would return unseen. With nothing to go back and no
        // credit left, a cancel prevents that, and cannot put anything out of order.
        let is_all_settled = self.ledger.unwritten_count() == self.in_flight;
        if has_consumer && is_all_settled && self.is_full(subscription.window.size) {
            self.consumer.cancel().await?;
        }
        self.write_settlements();

        if self.written.may_be_held_back && self.facts.may_be_quorum() {
            self.await_queue(subscription).await?;
            self.release_arrived(subscription);
            self.settle_all(ReturnBy::Close).await;
            self.channel.close().await?;
        }
        Ok(())
    }
}
