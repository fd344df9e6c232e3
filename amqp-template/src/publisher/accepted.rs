//! What the broker is known to accept.
//!
//! A publish that the broker refuses closes its channel, and every confirm pending there is lost. So a send that is
//! unlike any accepted before is *unproven*, and shares no channel. Either a [dry run](super::dry_run) proves it first,
//! or it has a channel to itself until the broker has accepted it.

use std::collections::{BTreeMap, HashSet};

use amqp_core::{BrokerError, Refusal};
use amqp_transport::Publication;

/// No broker sets its size limit lower.
const ALWAYS_ACCEPTED_SIZE: usize = 512;
/// A set of names starts again when it has this many.
const MAX_NAMES: usize = 10_000;

#[derive(Default)]
pub(super) struct Accepted {
    /// Apart from the others, since the C library can take as long to compare empty strings as the rest of a publish.
    default_exchange: bool,
    exchanges: HashSet<String>,
    /// The routing keys, but only for the exchanges on which a topic permission has refused one.
    keys: BTreeMap<String, HashSet<String>>,
    user_ids: HashSet<String>,
    body_size: usize,
}

impl Accepted {
    pub(super) fn covers(&self, publication: &Publication, user_id: Option<&str>) -> bool {
        self.covers_size(publication.body().len()) && self.covers_route(publication, user_id)
    }

    pub(super) fn covers_size(&self, size: usize) -> bool {
        size <= self.body_size.max(ALWAYS_ACCEPTED_SIZE)
    }

    /// Whether all but the size is known to be accepted.
    pub(super) fn covers_route(&self, publication: &Publication, user_id: Option<&str>) -> bool {
        if user_id.is_some_and(|user_id| !self.user_ids.contains(user_id)) {
            return false;
        }
        match publication.exchange() {
            "" => self.default_exchange,
            name => match self.keys.get(name) {
                Some(keys) => keys.contains(publication.routing_key()),
                None => self.exchanges.contains(name),
            },
        }
    }

    /// Whether each routing key of this exchange needs a proof of its own.
    pub(super) fn depends_on_key(&self, exchange: &str) -> bool {
        self.keys.contains_key(exchange)
    }

    pub(super) fn add(&mut self, publication: &Publication, user_id: Option<&str>) {
        match publication.exchange() {
            "" => self.default_exchange = true,
            name => match self.keys.get_mut(name) {
                Some(keys) => remember(keys, publication.routing_key()),
                None => remember(&mut self.exchanges, name),
            },
        }
        if let Some(user_id) = user_id {
            remember(&mut self.user_ids, user_id);
        }
        self.body_size = self.body_size.max(publication.body().len());
    }

    /// Learns what it can from the broker's reason for refusing a publish to `exchange`.
    pub(super) fn on_refusal(&mut self, exchange: &str, cause: &BrokerError) {
        if let Some(Refusal::TooLarge { limit }) = cause.refusal() {
            self.body_size = limit;
        } else if cause.is_about_a_topic() {
            self.keys.entry(exchange.to_owned()).or_default();
        }
    }

    /// Everything has to be proven again.
    pub(super) fn forget(&mut self) {
        let mut keys = std::mem::take(&mut self.keys);
        keys.values_mut().for_each(HashSet::clear);
        *self = Self { keys, ..Self::default() };
    }
}

fn remember(names: &mut HashSet<String>, name: &str) {
    if names.len() >= MAX_NAMES {
        names.clear();
    }
    names.insert(name.to_owned());
}
