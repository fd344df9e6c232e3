//! What the broker is known to accept.
//!
//! A publish that the broker refuses closes its channel, and every confirm pending there is lost. So a send that is
//! unlike any accepted before is *unproven*: it has a channel to itself until the broker has accepted it.

use std::collections::HashSet;

use super::Entry;

/// No broker sets its size limit lower.
const ALWAYS_ACCEPTED_SIZE: usize = 512;
const MAX_EXCHANGES: usize = 10_000;

#[derive(Default)]
pub(super) struct Accepted {
    /// Apart from the others, since the C library can take as long to compare empty strings as the rest of a publish.
    default_exchange: bool,
    exchanges: HashSet<String>,
    user_id: Option<Box<str>>,
    body_size: usize,
}

impl Accepted {
    pub(super) fn covers(&self, entry: &Entry) -> bool {
        let size_fits = entry.publication.body().len() <= self.body_size.max(ALWAYS_ACCEPTED_SIZE);
        let user_fits = entry.user_id.is_none() || entry.user_id == self.user_id;
        let exchange_fits = match entry.publication.exchange() {
            "" => self.default_exchange,
            name => self.exchanges.contains(name),
        };
        size_fits && user_fits && exchange_fits
    }

    pub(super) fn add(&mut self, entry: &Entry) {
        if self.exchanges.len() >= MAX_EXCHANGES {
            self.exchanges.clear();
        }
        match entry.publication.exchange() {
            "" => self.default_exchange = true,
            name => drop(self.exchanges.insert(name.to_owned())),
        }
        if entry.user_id.is_some() {
            self.user_id.clone_from(&entry.user_id);
        }
        self.body_size = self.body_size.max(entry.publication.body().len());
    }
}
