//! Ending a consumer without losing or reordering what it holds: for a new prefetch, a pause or a stop.

use amqp_core::BrokerError;
use amqp_transport::{Consumer, Delivery};

use super::Session;
use crate::container::{
    Phase,
    subscription::{Status, Subscription},
};

#[derive(PartialEq)]
pub(super) enum Drained {
    Wholly,
    /// The listener is to go on, and handlers still hold deliveries of this channel.
    Resumed,
}

impl Session {
    /// A prefetch holds only for consumers that start after it, so this replaces the consumer.
    pub(super) async fn set_prefetch(&mut self, prefetch: u16, subscription: &Subscription) -> Result<(), BrokerError> {
        let may_vanish = self.auto_delete != Some(false);
        if prefetch == self.prefetch || self.stream.is_some() || (self.container.plan.exclusive && may_vanish) {
            return Ok(());
        }
        tracing::info!(
            listener = self.container.plan.id,
            queue = &*self.queue,
            from = self.prefetch,
            to = prefetch,
            "changing the prefetch"
        );
        let lowers = prefetch < self.prefetch;
        self.prefetch = prefetch;
        self.channel.set_prefetch(prefetch).await?;
        let mut early = if may_vanish { Some(subscription.consume(&self.channel).await?) } else { None };
        self.consumer.cancel().await?;

        let mut arrived = arrived(&mut self.consumer);
        arrived.extend(early.as_mut().map(self::arrived).unwrap_or_default());
        arrived.sort_by_key(|delivery| delivery.tag);
        if lowers {
            self.hand_back(arrived);
        } else {
            let mut jobs = Vec::new();
            let now = self.container.plan.clock.now();
            arrived.into_iter().for_each(|delivery| self.admit(delivery, now, &mut jobs));
            self.container.enqueue(jobs);
        }
        self.flush();
        self.consumer = match early {
            Some(consumer) => consumer,
            None => subscription.consume(&self.channel).await?,
        };
        Ok(())
    }

    /// Hands back all that no handler has started on.
    fn hand_back(&mut self, arrived: Vec<Delivery>) {
        self.hand_back_waiting();
        arrived.iter().for_each(|delivery| drop(self.ledger.receive(delivery.tag)));
    }

    /// Stops deliveries, and settles those that handlers have started on. A single active consumer keeps its place
    /// until then, and leaves by closing its channel, so that its successor gets the rest in order.
    pub(super) async fn drain(&mut self, subscription: &Subscription) -> Result<Drained, BrokerError> {
        self.ledger.hands_back_by_closing = self.single_active;
        self.flush();
        if !self.single_active {
            self.consumer.cancel().await?;
        }
        let mut phase = self.container.phase.subscribe();
        phase.mark_changed();
        let arrived = arrived(&mut self.consumer);
        self.hand_back(arrived);
        loop {
            self.flush();
            if self.in_flight == 0 {
                return Ok(Drained::Wholly);
            }
            tokio::select! {
                () = self.ledger.inbox.changed.notified() => {}
                _ = phase.changed() => match *phase.borrow() {
                    Phase::Running if self.single_active => {}
                    Phase::Running => return Ok(Drained::Resumed),
                    _ => subscription.report(Status::Idle),
                },
                reason = self.connection.ended() => return Err(reason),
            }
        }
    }
}

fn arrived(consumer: &mut Consumer) -> Vec<Delivery> {
    std::iter::from_fn(|| consumer.try_next()).collect()
}
