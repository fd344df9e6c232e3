//! The sends that await their confirms on one channel. This does no I/O.

use std::{collections::BTreeMap, ops::RangeInclusive, time::Duration};

use amqp_core::{BrokerError, Refusal};
use tokio::time::Instant;

use super::{Entry, accepted::Accepted};
use crate::Returned;

/// Unconfirmed sends that are this old get a round trip between them and the next. The broker does not say which publish
/// it refuses, and the answer to that round trip clears them.
const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(10);

/// Names one of a publisher's channels. It is never used twice.
pub(super) type ChannelId = u64;

/// What became of the sends that were unconfirmed when their channel closed.
#[derive(Default)]
#[expect(clippy::vec_box, reason = "entries are boxed once, and moved from list to list")]
pub(super) struct Aftermath {
    /// The broker refused these.
    pub(super) refused: Vec<Box<Entry>>,
    /// These were behind a refused one, and are to be written again.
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
    /// The number of the last publish before the latest round trip.
    checkpoint: u64,
    /// When the first publish was written that neither a round trip nor a confirm vouches for.
    unchecked_since: Option<Instant>,
    /// The highest number that a confirm has named.
    last_confirmed: u64,
    /// The highest number of a send that passed its deadline here.
    last_overdue: u64,
    /// The number of the unproven send. Nothing is written behind it.
    unproven: Option<u64>,
    /// Something was deleted after the unproven send was written, so its acceptance says nothing of later sends.
    pub(super) is_proof_stale: bool,
    /// Returns come in publish order, so the next one belongs to a later publish than this.
    last_returned: u64,
    /// It takes no more sends, and is closed once it has none left.
    pub(super) is_retired: bool,
    /// When it last took a send, or the broker last answered for one.
    pub(super) active_at: Instant,
    /// Its confirms have stopped coming, so nobody waits for them to keep the order.
    pub(super) is_slow: bool,
}

impl ChannelState {
    pub(super) fn new(id: ChannelId, now: Instant) -> Self {
        Self {
            id,
            unconfirmed: BTreeMap::new(),
            published: 0,
            accepted: 0,
            checkpoint: 0,
            unchecked_since: None,
            last_confirmed: 0,
            last_overdue: 0,
            unproven: None,
            is_proof_stale: false,
            last_returned: 0,
            is_retired: false,
            active_at: now,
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

    pub(super) fn on_written(&mut self, entry: Box<Entry>, is_proven: bool, now: Instant) {
        if self.is_empty() {
            self.is_slow = false;
        }
        self.active_at = now;
        self.unchecked_since.get_or_insert(now);
        self.published += 1;
        if !is_proven {
            self.unproven = Some(self.published);
            self.is_proof_stale = false;
        }
        self.unconfirmed.insert(self.published, entry);
    }

    pub(super) fn is_checkpoint_due(&self, now: Instant) -> bool {
        self.unchecked_since.is_some_and(|since| now >= since + CHECKPOINT_INTERVAL)
    }

    /// Whether a round trip has been asked for behind its last publish.
    pub(super) fn ends_in_checkpoint(&self) -> bool {
        self.checkpoint == self.published
    }

    /// Notes a round trip behind its last publish, and returns the number of that publish.
    pub(super) fn on_checkpoint(&mut self) -> u64 {
        self.checkpoint = self.published;
        self.unchecked_since = None;
        self.published
    }

    /// The broker has dealt with the publishes up to `number`, and the channel is still open. So it refused none.
    pub(super) fn on_accepted(&mut self, number: u64, accepted: &mut Accepted) {
        self.accepted = self.accepted.max(number.min(self.published));
        if self.accepted == self.published {
            self.unchecked_since = None;
        }
        if let Some(unproven) = self.unproven.take_if(|unproven| *unproven <= number)
            && let Some(entry) = self.unconfirmed.get(&unproven)
            && !self.is_proof_stale
        {
            accepted.add(&entry.publication, entry.user_id.as_deref());
        }
    }

    /// Takes out the sends that an ack or a nack is for. Either shows that the broker did not refuse them.
    pub(super) fn on_confirm(
        &mut self,
        numbers: RangeInclusive<u64>,
        accepted: &mut Accepted,
    ) -> impl Iterator<Item = Box<Entry>> + use<'_> {
        self.on_accepted(*numbers.end(), accepted);
        self.last_confirmed = self.last_confirmed.max(self.published.min(*numbers.end()));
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
            accepted.forget();
        }

        let refusal = cause.refusal();
        let fits_cause = |entry: &Entry| match refusal {
            Some(Refusal::TooLarge { limit }) => entry.body_size() > limit,
            _ => cause.is_about(entry.publication.exchange(), entry.publication.routing_key()),
        };
        let unconfirmed = std::mem::take(&mut self.unconfirmed);
        let blamed: Vec<u64> = unconfirmed
            .range(self.accepted.max(self.last_returned) + 1..)
            .filter(|(number, entry)| refused_number == Some(**number) || fits_cause(entry))
            .map(|(number, _)| *number)
            .collect();
        // A login can expire between any two sends, so only the last that fits is sure not to have been accepted. That
        // is no fault of the send, which will do on the next connection.
        let has_expired = refusal == Some(Refusal::LoginExpired);
        let first_unread = if has_expired { blamed.last() } else { blamed.first() };
        // An exchange or a right can go between any two sends too, so the refused one may be as late as this.
        let latest_refused = match refusal {
            Some(Refusal::TooLarge { .. }) => 0,
            _ => self.last_overdue.max(blamed.last().copied().unwrap_or_default()),
        };

        let mut aftermath = Aftermath::default();
        for (number, mut entry) in unconfirmed {
            if first_unread.is_none_or(|first| number < *first) {
                aftermath.unknown.push(entry);
            } else if !has_expired && blamed.binary_search(&number).is_ok() {
                accepted.on_refusal(entry.publication.exchange(), cause);
                aftermath.refused.push(entry);
            } else {
                entry.may_have_arrived |= number < latest_refused;
                aftermath.discarded.push(entry);
            }
        }
        aftermath
    }

    /// Takes out the sends that are past their deadline.
    #[expect(clippy::vec_box, reason = "entries are boxed once, and moved from list to list")]
    pub(super) fn take_overdue(&mut self, now: Instant) -> Vec<Box<Entry>> {
        let mut overdue = Vec::new();
        for (number, entry) in self.unconfirmed.extract_if(.., |_, entry| entry.deadline <= now) {
            self.last_overdue = self.last_overdue.max(number);
            overdue.push(entry);
        }
        // Unless a later send has been confirmed, whatever holds them up may be this channel's alone.
        self.is_retired |= self.last_overdue > self.last_confirmed;
        overdue
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.unconfirmed.values().map(|entry| entry.deadline).min()
    }
}
