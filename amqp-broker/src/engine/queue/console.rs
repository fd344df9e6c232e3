//! Settling for the console, which has no channel.

use super::{Entry, Outcome, Unacked};
use crate::engine::{ChannelId, Engine, QueueId};

impl Engine {
    pub(in crate::engine) fn settle_taken(&mut self, id: QueueId, entry: Entry, outcome: Outcome) {
        // The channel is looked up only for a consumer's delivery.
        self.settle(ChannelId::default(), Unacked::new(id, None, entry), outcome);
    }
}
