//! What only the console does to the engine.

use crate::QueuedMessage;
use crate::engine::connection::Phase;
use crate::engine::queue::Outcome;
use crate::engine::{Engine, VhostId};
use crate::wire::Result;

/// What becomes of messages that the management API has got.
#[derive(Clone, Copy)]
pub(crate) enum AfterGet {
    Ack,
    Requeue,
    Reject,
}

impl Engine {
    /// Gets up to `count` messages and then settles them. Gives each with the number that were left behind it.
    pub(crate) fn get_and(
        &mut self,
        vhost: VhostId,
        queue: &str,
        count: usize,
        after: AfterGet,
    ) -> Result<Vec<(QueuedMessage, usize)>> {
        let id = self.open_queue(vhost, None, queue)?;
        let take = || self.take(id, false).map(|entry| (self.decode(id, &entry), self.queues[id].ready.len(), entry));
        let taken: Vec<_> = std::iter::from_fn(take).take(count).collect();
        let outcome = match after {
            AfterGet::Ack => Outcome::Ack,
            AfterGet::Requeue => Outcome::Requeue { failed: false },
            AfterGet::Reject => Outcome::Discard,
        };
        let settled = taken.into_iter().map(|(message, left, entry)| {
            self.settle_taken(id, entry, outcome);
            (message, left)
        });
        Ok(settled.collect())
    }

    /// The emptied virtual host keeps its slot, because connections that are still closing refer to it.
    pub(crate) fn delete_vhost(&mut self, vhost: VhostId) {
        let name = self.vhosts[vhost].name.clone();
        let clients =
            self.connections.values().filter(|client| client.phase == Phase::Running && client.vhost == vhost);
        for serial in clients.map(|client| client.serial).collect::<Vec<_>>() {
            self.close_connections(Some(serial), 320, &format!("vhost '{name}' is down"));
        }
        for id in self.vhosts[vhost].queues.values().copied().collect::<Vec<_>>() {
            self.remove_queue(id);
        }
        for id in self.vhosts[vhost].exchanges.values().copied().collect::<Vec<_>>() {
            self.remove_exchange(id);
        }
        self.vhost_names.remove(&*name);
    }

    pub(crate) fn has_exchange(&self, vhost: VhostId, name: &str) -> bool {
        self.vhosts[vhost].find_exchange(name.as_bytes()).is_ok()
    }

    pub(crate) fn ensure_journeys(&mut self, capacity: usize) {
        if !self.journeys.is_on() {
            self.record_journeys(capacity);
        }
    }
}
