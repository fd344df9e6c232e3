//! The tx class.

use std::rc::Rc;

use crate::engine::message::Message;
use crate::engine::queue::{Outcome, Unacked};
use crate::engine::routing::Route;
use crate::engine::{ChannelId, Engine};
use crate::wire::{Code, Failure, Result, method};

#[derive(Default)]
pub(in crate::engine) struct Transaction {
    /// Each is routed when it is published, and has its `mandatory` flag.
    pub(super) publishes: Vec<(Rc<Message>, Route, bool)>,
    pub(super) settlements: Vec<(u64, Unacked, Outcome)>,
}

fn not_transactional() -> Failure {
    Failure::precondition("channel is not transactional")
}

impl Engine {
    pub(super) fn on_tx_select(&mut self, id: ChannelId) -> Result {
        let channel = &mut self.channels[id];
        if channel.confirms.is_some() {
            return Err(Failure::precondition("cannot switch from confirm to tx mode"));
        }
        channel.transaction.get_or_insert_default();
        self.reply(id, method::TX_SELECT_OK, false)
    }

    pub(super) fn on_tx_commit(&mut self, id: ChannelId) -> Result {
        let transaction = std::mem::take(self.channels[id].transaction.as_mut().ok_or_else(not_transactional)?);
        let mut accepted = true;
        for (message, route, mandatory) in transaction.publishes {
            if !route.queues.iter().all(|&queue| self.queues.contains_key(queue)) {
                // The settlements go back, so that the close requeues their deliveries.
                let settlements = transaction.settlements.into_iter();
                self.channels[id].unacked.restore(settlements.map(|(tag, delivery, _)| (tag, delivery)));
                return Err(Code::RESOURCE_ERROR.because("failed to deliver message: its queue has been deleted"));
            }
            accepted &= self.place(id, &message, route, mandatory);
        }
        let mut settlements = transaction.settlements.into_iter().peekable();
        while let Some(&(_, _, outcome)) = settlements.peek() {
            self.run_queues();
            let mut alike: Vec<_> = std::iter::from_fn(|| settlements.next_if(|next| next.2 == outcome)).collect();
            alike.sort_by_key(|(tag, ..)| *tag);
            self.settle_all(id, alike.into_iter().map(|(_, delivery, _)| delivery).collect(), outcome);
        }
        if !accepted {
            return Err(Failure::precondition("partial tx completion"));
        }
        self.reply(id, method::TX_COMMIT_OK, false)
    }

    pub(super) fn on_tx_rollback(&mut self, id: ChannelId) -> Result {
        self.channels[id].transaction.as_ref().ok_or_else(not_transactional)?;
        self.roll_back(id);
        self.reply(id, method::TX_ROLLBACK_OK, false)
    }

    /// Forgets the publishes of any open transaction, and leaves its deliveries unsettled again.
    pub(super) fn roll_back(&mut self, id: ChannelId) {
        let channel = &mut self.channels[id];
        if let Some(transaction) = channel.transaction.as_mut().map(std::mem::take) {
            channel.unacked.restore(transaction.settlements.into_iter().map(|(tag, delivery, _)| (tag, delivery)));
        }
    }
}
