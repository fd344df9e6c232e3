//! Chooses what a [dry run](super::dry_run) shows to the broker. This does no I/O.

use std::collections::HashSet;

use amqp_core::{BrokerError, Message, wire};
use amqp_transport::Publication;

use super::{Entry, accepted::Accepted};
use crate::rpc::DIRECT_REPLY_TO;

const MAX_SAMPLES: usize = 1000;

/// Stands in for the sends with one exchange and `user_id`. It has none of their content.
#[derive(Clone, Debug)]
pub(super) struct Sample {
    pub(super) publication: Publication,
    pub(super) user_id: Option<Box<str>>,
}

impl Sample {
    fn of(entry: &Entry, body_size: usize) -> Option<Self> {
        let exchange = entry.publication.exchange();
        let routing_key = match entry.publication.routing_key() {
            // RabbitMQ 3 delivers a direct reply even from a transaction.
            key if key.starts_with(DIRECT_REPLY_TO) => "",
            key => key,
        };
        // The recent-history exchange keeps what it routes, committed or not, unless it is told otherwise.
        let mut message = Message::new(vec![0; body_size]).with_header("x-recent-history-no-store", true);
        message.properties.user_id = entry.user_id.as_deref().map(str::to_owned);
        let publication = wire::encode(exchange, routing_key, &message, false).ok()?;
        Some(Self { publication, user_id: entry.user_id.clone() })
    }

    /// Whether the broker would refuse `entry` for the reason that it has given for this sample.
    pub(super) fn shares_refusal(&self, entry: &Entry, cause: &BrokerError) -> bool {
        let is_alike = entry.publication.exchange() == self.publication.exchange() && entry.user_id == self.user_id;
        is_alike && (!cause.is_about_a_topic() || entry.publication.routing_key() == self.publication.routing_key())
    }
}

/// One sample for each unproven route among `entries`, and one for the largest unproven body of up to `max_size`.
pub(super) fn choose<'a>(
    entries: impl Iterator<Item = &'a Entry>,
    accepted: &Accepted,
    max_size: usize,
) -> Vec<Sample> {
    let mut samples = Vec::new();
    let mut routes = HashSet::new();
    let mut largest: Option<&Entry> = None;
    for entry in entries {
        let user_id = entry.user_id.as_deref();
        if samples.len() < MAX_SAMPLES && !accepted.covers_route(&entry.publication, user_id) {
            let exchange = entry.publication.exchange();
            let key = accepted.depends_on_key(exchange).then(|| entry.publication.routing_key());
            if routes.insert((exchange, key, user_id)) {
                samples.extend(Sample::of(entry, 0));
            }
        }
        let size = entry.body_size();
        if !accepted.covers_size(size) && size <= max_size && largest.is_none_or(|other| size > other.body_size()) {
            largest = Some(entry);
        }
    }
    samples.extend(largest.and_then(|entry| Sample::of(entry, with_room_to_grow(entry.body_size()))));
    samples
}

/// Bodies that keep growing then need few dry runs. If this is too large, the broker's answer gives its limit.
fn with_room_to_grow(size: usize) -> usize {
    size + size / 8 + 4096
}
