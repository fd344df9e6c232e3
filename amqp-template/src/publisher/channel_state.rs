//! The sends that await their confirms on one channel. This does no I/O.

use std::{collections::BTreeMap, ops::RangeInclusive};

use amqp_core::{BrokerError, Refusal};
use tokio::time::Instant;

use super::{Entry, accepted::Accepted};
use crate::Returned;

/// Names one of a publisher's channels. It is never used twice.
pub(super) type ChannelId = u64;

/// What became of the sends that were unconfirmed when their channel closed.
#[derive(Default)]
#[expect(clippy::vec_box, reason = "entries are boxed once, and moved from list to list")]
pub(super) struct Aftermath {
    /// The broker refused these.
    pub(super) refused: Vec<Box<Entry>>,
    /// The broker discarded these unread, behind a refused one. They can be written again.
    pub(super) discarded: Vec<Box<Entry>>,
    /// These may or may not have arrived.
    pub(super) unknown: Vec<Box<Entry>>,
}

pub(super) struct ChannelState {
    pub(super) id: ChannelId,
    /// By publish number.
    unconfirmed: BTreeMap<u64, Box<Entry>>,
    published: u64,
    /// The broker is known to have accepted the publishes up to this number.
    accepted: u64,
    /// The number of the unproven send. Nothing is written behind it.
    unproven: Option<u64>,
    /// Something was deleted after the unproven send was written, so its acceptance says nothing of later sends.
    pub(super) is_proof_stale: bool,
    /// Returns come in publish order, so the next one belongs to a later publish than this.
    last_returned: u64,
    /// It takes no more sends, and is closed once it has none left.
    pub(super) is_retired: bool,
    /// Its confirms have stopped coming, so nobody waits for them to keep the order.
    pub(super) is_slow: bool,
}

impl ChannelState {
    pub(super) fn new(id: ChannelId) -> Self {
        Self {
            id,
            unconfirmed: BTreeMap::new(),
            published: 0,
            accepted: 0,
            unproven: None,
            is_proof_stale: false,
            last_returned: 0,
            is_retired: false,
            is_slow: false,
        }
    }

    pub(super) fn unconfirmed(&self) -> usize {
        self.unconfirmed.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.unconfirmed.is_empty()
    }

    pub(super) fn has_unproven(&self) -> bool {
        self.unproven.is_some()
    }

    /// Whether the broker may still refuse one of its sends, and a send on another channel could overtake one.
    pub(super) fn has_unaccepted(&self) -> bool {
        self.has_unproven() || (self.accepted < self.published && !self.is_empty())
    }

    pub(super) fn on_written(&mut self, entry: Box<Entry>, is_proven: bool) {
        if self.is_empty() {
            self.is_slow = false;
        }
        self.published += 1;
        if !is_proven {
            self.unproven = Some(self.published);
            self.is_proof_stale = false;
        }
        self.unconfirmed.insert(self.published, entry);
    }

    /// A call that was made behind all its publishes has been answered, so none of them was refused.
    pub(super) fn on_round_trip(&mut self, accepted: &mut Accepted) {
        self.accepted = self.published;
        self.prove(accepted);
    }

    /// The broker has accepted the unproven send, if there is one.
    fn prove(&mut self, accepted: &mut Accepted) {
        if let Some(number) = self.unproven.take()
            && let Some(entry) = self.unconfirmed.get(&number)
            && !self.is_proof_stale
        {
            accepted.add(entry);
        }
    }

    /// Takes out the sends that an ack or a nack is for. Either shows that the broker did not refuse them.
    pub(super) fn on_confirm(
        &mut self,
        numbers: RangeInclusive<u64>,
        accepted: &mut Accepted,
    ) -> impl Iterator<Item = Box<Entry>> + use<'_> {
        if self.unproven.is_some_and(|number| numbers.contains(&number)) {
            self.prove(accepted);
        }
        self.unconfirmed.extract_if(numbers, |_, _| true).map(|(_, entry)| entry)
    }

    /// Keeps a returned message with its send, until that send's confirm comes.
    pub(super) fn on_return(&mut self, returned: Returned) {
        let later = || self.unconfirmed.range(self.last_returned + 1..);
        let exact = later().find(|(_, entry)| returned.is_exactly(&entry.publication));
        let owner = exact.or_else(|| later().find(|(_, entry)| returned.may_be(&entry.publication)));
        // A return without an owner belongs to a send that has passed its deadline.
        let Some((&number, _)) = owner else { return };
        self.last_returned = number;
        if let Some(entry) = self.unconfirmed.get_mut(&number) {
            entry.returned = Some(Box::new(returned));
        }
    }

    pub(super) fn on_closed(&mut self, cause: &BrokerError, accepted: &mut Accepted) -> Aftermath {
        self.is_retired = true;
        let blames_a_publish = matches!(cause.code(), Some(403 | 404 | 406));
        let refused_number = self.unproven.take().filter(|_| blames_a_publish);
        if refused_number.is_none() {
            // Something that was accepted before is not any more, or the broker is another one.
            *accepted = Accepted::default();
        }

        let is_blamed = |number: u64, entry: &Entry| {
            let publication = &entry.publication;
            refused_number == Some(number) || cause.is_about(publication.exchange(), publication.routing_key())
        };
        let unconfirmed = std::mem::take(&mut self.unconfirmed);
        let mut blamed = unconfirmed.iter().filter(|(number, entry)| is_blamed(**number, entry));
        // A login can expire between any two sends, so only the last that fits is sure not to have been accepted. That
        // is no fault of the send, which will do on the next connection.
        let has_expired = cause.refusal() == Some(Refusal::LoginExpired);
        let first_unread = if has_expired { blamed.next_back() } else { blamed.next() }.map(|(number, _)| *number);

        let mut aftermath = Aftermath::default();
        for (number, entry) in unconfirmed {
            if first_unread.is_none_or(|first| number < first) {
                aftermath.unknown.push(entry);
            } else if is_blamed(number, &entry) && !has_expired {
                aftermath.refused.push(entry);
            } else {
                aftermath.discarded.push(entry);
            }
        }
        aftermath
    }

    /// Takes out the sends that are past their deadline.
    #[expect(clippy::vec_box, reason = "entries are boxed once, and moved from list to list")]
    pub(super) fn take_overdue(&mut self, now: Instant) -> Vec<Box<Entry>> {
        let overdue = self.unconfirmed.extract_if(.., |_, entry| entry.deadline <= now);
        let overdue: Vec<_> = overdue.map(|(_, entry)| entry).collect();
        // Whatever holds up their confirms may be this channel's alone.
        self.is_retired |= !overdue.is_empty();
        overdue
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.unconfirmed.values().map(|entry| entry.deadline).min()
    }
}
