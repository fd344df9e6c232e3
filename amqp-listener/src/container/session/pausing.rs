//! A pause on an auto-delete queue. The broker deletes such a queue with its last consumer, so the consumer stays.
//!
//! What it is sent cannot simply be held, since the consumer time-out would close the channel. So each delivery is
//! handed back in a transaction that is committed only at the end of the pause. The time-out does not count those.

use amqp_core::BrokerError;

use super::{Session, await_deliveries, giving_back::ReturnBy};
use crate::container::{
    Phase,
    subscription::{Status, Subscription},
};

impl Session {
    pub(super) async fn sit_out_pause(&mut self, subscription: &mut Subscription) -> Result<(), BrokerError> {
        if !self.is_transactional {
            self.channel.begin_transactions().await?;
            self.is_transactional = true;
        }
        let mut phase = self.container.phase.subscribe();
        self.ledger.tell_of_each_settlement();
        while *phase.borrow_and_update() == Phase::Paused {
            self.release_waiting();
            // The commit of a running handler's ack brings the others again, to be handed back once more.
            self.write_settlements();
            self.give_back_all(ReturnBy::Nack).await;
            self.write_uncommitted();
            subscription.report(Status::Idle);
            tokio::select! {
                biased;
                _ = phase.changed() => {}
                () = self.ledger.inbox.changed.notified() => {}
                next = self.consumer.next() => self.receive(next?.ok_or(BrokerError::Cancelled)?, subscription),
            }
        }

        self.channel.commit().await?;
        await_deliveries(&self.channel, &self.queue).await?;
        self.receive_arrived(subscription);
        // A new message may have come just before those that were handed back.
        self.packed.make_contiguous().sort_by_key(|packed| !packed.incoming.info.redelivered);
        Ok(())
    }
}
