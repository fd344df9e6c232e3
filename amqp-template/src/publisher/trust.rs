//! What the broker is known to accept.
//!
//! A publish that the broker refuses closes its channel, and every confirm pending there is lost. So a send that is
//! unlike any accepted before goes on trial: it has a channel to itself until the broker has accepted it.

use std::collections::HashSet;

use amqp_core::internal::Publication;

/// No broker sets its size limit lower.
const ALWAYS_ACCEPTED_SIZE: usize = 512;
const MAX_EXCHANGES: usize = 10_000;

#[derive(Default)]
pub(super) struct Trust {
    /// Apart from the others, since the C library can take as long to compare empty strings as the rest of a publish.
    default_exchange: bool,
    exchanges: HashSet<String>,
    user_id: Option<String>,
    body_size: usize,
}

impl Trust {
    pub(super) fn covers(&self, publication: &Publication) -> bool {
        publication.body_size() <= self.body_size.max(ALWAYS_ACCEPTED_SIZE)
            && publication.user_id().is_none_or(|user_id| self.user_id.as_deref() == Some(user_id))
            && match publication.exchange() {
                "" => self.default_exchange,
                name => self.exchanges.contains(name),
            }
    }

    pub(super) fn extend_to(&mut self, accepted: &Publication) {
        if self.exchanges.len() >= MAX_EXCHANGES {
            self.exchanges.clear();
        }
        match accepted.exchange() {
            "" => self.default_exchange = true,
            name => drop(self.exchanges.insert(name.to_owned())),
        }
        self.user_id = accepted.user_id().map(str::to_owned).or(self.user_id.take());
        self.body_size = self.body_size.max(accepted.body_size());
    }
}
