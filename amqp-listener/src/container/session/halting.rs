//! Before a pause, a stop or a likely crash on a quorum queue: no message is to go back unseen, or with no
//! return to spare.

use std::{sync::atomic::Ordering, time::Duration};

use amqp_core::BrokerError;
use futures::future::try_join;

use super::{Session, arrivals::arrived, await_deliveries};
use crate::container::{Phase, subscription::Subscription, worker};

/// Even a busy queue has sent what some credit allows by this time.
const LONGEST_LAG: Duration = Duration::from_secs(1);
/// A busy queue takes less than this for one write of its log.
const USUAL_LAG: Duration = Duration::from_millis(100);
const BETWEEN_LOOKS: Duration = Duration::from_millis(10);

impl Session {
    pub(super) async fn prepare_to_halt(&mut self, subscription: &mut Subscription) -> Result<(), BrokerError> {
        if self.may_have_unsent(subscription) {
            let has_backlog = await_deliveries(&self.channel, &self.queue).await?.messages > 0;
            self.receive_arrived(subscription);
            let may_get_more = self.may_have_unsent(subscription);
            if may_get_more && has_backlog {
                self.await_queue(subscription).await?;
            } else if may_get_more && self.gets_redeliveries {
                // On an empty queue, the cancel of a second consumer could overtake a new message and reorder it.
                tokio::time::sleep(USUAL_LAG).await;
            }
        }
        self.admit_arrived(subscription).await;
        self.start_what_cannot_go_back().await;
        Ok(())
    }

    /// Takes in deliveries until none is on its way. Each renewal makes room for another.
    pub(super) async fn take_in_all(&mut self, subscription: &mut Subscription) -> Result<(), BrokerError> {
        while self.may_have_unsent(subscription) {
            let last_tag = self.probe.last_tag;
            // With a backlog, more is sure to come, and a second consumer would take a message out of its order.
            let has_backlog = self.channel.count_queue(&self.queue).await?.messages > 0;
            if has_backlog {
                tokio::time::sleep(BETWEEN_LOOKS).await;
            } else {
                self.await_queue(subscription).await?;
            }
            self.admit_arrived(subscription).await;
            if !has_backlog && self.probe.last_tag == last_tag {
                break;
            }
        }
        Ok(())
    }

    /// Whether the queue may have set messages aside for this consumer that have not arrived.
    fn may_have_unsent(&self, subscription: &Subscription) -> bool {
        let has_new_credit = !self.is_full(subscription.window.size) && self.last_credit.elapsed() < LONGEST_LAG;
        has_new_credit && self.facts.needs_renewals()
    }

    /// Waits until a quorum queue has caught up with this channel, and records all that it has sent.
    pub(super) async fn await_queue(&mut self, subscription: &mut Subscription) -> Result<(), BrokerError> {
        // Unlike a count, a consume goes through the queue's log, and behind the settlements that were held back.
        // With its low priority, it gets a message only if the session's own consumer has no credit left.
        let consume = subscription.consume(&self.channel, -1);
        let ((), mut barrier) = try_join(self.channel.set_prefetch(1), consume).await?;
        self.channel.count_queue(&self.queue).await?;
        barrier.cancel().await?;
        // The ledger has to know every delivery, or a multiple ack could cover one that nobody has read.
        let mut deliveries = arrived(&mut barrier);
        if !deliveries.is_empty() {
            self.facts.single_active = Some(false);
        }
        deliveries.extend(arrived(&mut self.consumer));
        deliveries.sort_by_key(|delivery| delivery.tag);
        deliveries.into_iter().for_each(|delivery| self.receive(delivery, subscription));
        self.count_in_flight();
        Ok(())
    }

    /// A message that nears its limit and could not be renewed is safe only once it has been handled.
    async fn start_what_cannot_go_back(&mut self) {
        let container = &self.container;
        while container.backlog.lock().next_suspect().is_some() {
            let phase = *container.phase.borrow();
            if phase == Phase::Running || container.is_past_deadline.load(Ordering::Relaxed) {
                return;
            }
            while self.late_workers.try_join_next().is_some() {}
            if phase == Phase::Paused {
                // It has none if it was paused while it started.
                container.spawn_workers(&mut container.tasks.lock());
            } else if self.late_workers.is_empty() {
                self.late_workers.spawn_on(worker::work(container.clone()), &container.plan.runtime);
            }
            tokio::time::sleep(BETWEEN_LOOKS).await;
        }
    }
}
