//! The settlement of one channel's deliveries. Handlers only record outcomes; the subscription writes them in batches.

use std::{
    mem::discriminant,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicIsize, AtomicUsize, Ordering},
    },
    time::Duration,
};

use amqp_transport::{ChannelStatus, Settlement};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::open_tags::OpenTags;

/// The side of the ledger that handlers write to.
#[derive(Default)]
pub(super) struct Inbox {
    settled: Mutex<Batch>,
    /// Told of the first settlement of a batch, and of the one that makes it due.
    pub(super) changed: Notify,
    full_batch: AtomicUsize,
    channel: Option<ChannelStatus>,
    closed: watch::Sender<bool>,
    /// Whether `changed` is told of every settlement.
    tells_of_each: AtomicBool,
    /// Whether `changed` is told of a handler that has nothing to do.
    watches_handlers: AtomicBool,
    set_aside: AtomicIsize,
    /// How many deliveries wait for a token that has outlived its handler.
    with_tokens: AtomicIsize,
    time_out: OnceLock<TimeOut>,
}

/// The broker has taken the channel's deliveries back because one was too old.
struct TimeOut {
    oldest_tag: Option<u64>,
    /// Otherwise the broker only cancelled the consumer, which it also does for other reasons.
    is_certain: bool,
}

impl Inbox {
    pub(super) fn watch_handlers(&self, watches: bool) {
        self.watches_handlers.store(watches, Ordering::SeqCst);
    }

    /// A handler has nothing to do, perhaps because open deliveries use up the consumer's credit.
    pub(super) fn note_free_handler(&self) {
        if self.watches_handlers.load(Ordering::SeqCst) {
            self.changed.notify_one();
        }
    }

    pub(super) fn set_aside(&self) -> usize {
        self.set_aside.load(Ordering::Relaxed).unsigned_abs()
    }

    /// How many deliveries may stay open for any length of time, with no handler running.
    pub(super) fn left_open(&self) -> usize {
        self.set_aside() + self.with_tokens.load(Ordering::Relaxed).unsigned_abs()
    }

    pub(super) fn count_tokens(&self, change: isize) {
        self.with_tokens.fetch_add(change, Ordering::Relaxed);
        if self.tells_of_each.load(Ordering::Relaxed) {
            self.changed.notify_one();
        }
    }

    pub(super) fn count_set_aside(&self, change: isize) {
        self.set_aside.fetch_add(change, Ordering::Relaxed);
        self.changed.notify_one();
    }
}

#[derive(Default)]
struct Batch {
    settlements: Vec<(u64, Settlement)>,
    /// A message that is to go back or be dead-lettered makes the batch due at once.
    moves_a_message: bool,
}

/// What is settled and not yet written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Unwritten {
    Nothing,
    /// This many, which may wait for more.
    Acks(usize),
    Due,
}

impl Batch {
    fn unwritten(&self, full: &AtomicUsize) -> Unwritten {
        match self.settlements.len() {
            0 => Unwritten::Nothing,
            count if self.moves_a_message || count >= full.load(Ordering::Relaxed) => Unwritten::Due,
            count => Unwritten::Acks(count),
        }
    }
}

/// The duty to settle one delivery, or one part of a batch message. Dropping it hands the delivery back.
pub(crate) struct Receipt {
    inbox: Arc<Inbox>,
    tag: u64,
    parts: Option<Arc<Mutex<Parts>>>,
    settled: AtomicBool,
    has_late_ack: AtomicBool,
}

/// What the parts of one batch message share.
struct Parts {
    count: usize,
    unsettled: usize,
    gravest: Settlement,
    copied: bool,
}

impl Receipt {
    fn new(inbox: Arc<Inbox>, tag: u64, parts: Option<Arc<Mutex<Parts>>>) -> Arc<Self> {
        Arc::new(Self { inbox, tag, parts, settled: AtomicBool::new(false), has_late_ack: AtomicBool::new(false) })
    }

    /// One receipt for each part. The delivery is settled when all are.
    pub(super) fn split(self: Arc<Self>, count: usize) -> impl Iterator<Item = Arc<Self>> {
        self.settled.store(count > 0, Ordering::Relaxed);
        let parts =
            Some(Arc::new(Mutex::new(Parts { count, unsettled: count, gravest: Settlement::Ack, copied: false })));
        (0..count).map(move |_| Self::new(self.inbox.clone(), self.tag, parts.clone()))
    }

    /// Only the first call counts.
    pub(crate) fn settle(&self, mut settlement: Settlement) {
        if self.settled.swap(true, Ordering::Relaxed) {
            return;
        }
        if let Some(parts) = &self.parts {
            let Parts { unsettled, gravest, .. } = &mut *parts.lock();
            (*unsettled, *gravest) = (*unsettled - 1, settlement.max(*gravest));
            if *unsettled > 0 {
                return;
            }
            settlement = *gravest;
        }
        let mut batch = self.inbox.settled.lock();
        let before = discriminant(&batch.unwritten(&self.inbox.full_batch));
        batch.settlements.push((self.tag, settlement));
        batch.moves_a_message |= settlement != Settlement::Ack;
        let has_changed = discriminant(&batch.unwritten(&self.inbox.full_batch)) != before;
        if has_changed || self.inbox.tells_of_each.load(Ordering::Relaxed) {
            self.inbox.changed.notify_one();
        }
    }

    /// Takes on the duty to copy the whole delivery. `false` if another of its parts has.
    pub(super) fn claim_copy(&self) -> bool {
        self.parts.as_ref().is_none_or(|parts| !std::mem::replace(&mut parts.lock().copied, true))
    }

    /// Whether a settlement can still reach the broker. If not, the broker has taken the delivery back.
    pub(crate) fn is_live(&self) -> bool {
        self.inbox.channel.as_ref().is_none_or(ChannelStatus::is_open)
    }

    pub(super) async fn died(&self) {
        drop(self.inbox.closed.subscribe().wait_for(|closed| *closed).await);
    }

    /// If the consumer time-out took it back: whether it was the delivery that had been open for too long.
    pub(super) fn was_timed_out(&self, age: Duration) -> Option<bool> {
        const SHORTEST_TIME_OUT: Duration = Duration::from_secs(60);
        let time_out = self.inbox.time_out.get()?;
        let is_plausible = time_out.is_certain || age >= SHORTEST_TIME_OUT;
        is_plausible.then_some(time_out.oldest_tag == Some(self.tag))
    }

    /// Its token was to ack it, after the channel had gone.
    pub(crate) fn note_late_ack(&self) {
        self.has_late_ack.store(true, Ordering::Relaxed);
    }

    pub(super) fn has_late_ack(&self) -> bool {
        self.has_late_ack.load(Ordering::Relaxed)
    }

    pub(super) fn is_settled(&self) -> bool {
        self.settled.load(Ordering::Relaxed)
    }

    pub(super) fn part_count(&self) -> usize {
        self.parts.as_ref().map_or(1, |parts| parts.lock().count)
    }

    pub(super) fn is_part(&self) -> bool {
        self.parts.is_some()
    }

    pub(super) fn inbox(&self) -> &Arc<Inbox> {
        &self.inbox
    }

    pub(super) fn tag(&self) -> u64 {
        self.tag
    }

    pub(super) fn belongs_to(&self, ledger: &Ledger) -> bool {
        Arc::ptr_eq(&self.inbox, &ledger.inbox)
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        self.settle(Settlement::HandBack);
    }
}

/// What to write to the broker.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Frames {
    pub(super) each: Vec<(u64, Settlement)>,
    /// One ack for this tag and all before it. It is written last, so that it cannot swallow a reject.
    pub(super) ack_through: Option<u64>,
}

impl Frames {
    pub(super) fn is_empty(&self) -> bool {
        self.each.is_empty() && self.ack_through.is_none()
    }
}

pub(super) struct Ledger {
    pub(super) inbox: Arc<Inbox>,
    open: OpenTags,
    /// The settlements that the next frames will carry.
    decided: Vec<(u64, Settlement)>,
}

impl Ledger {
    pub(super) fn new(channel: Option<ChannelStatus>) -> Self {
        Self { inbox: Arc::new(Inbox { channel, ..Inbox::default() }), open: OpenTags::default(), decided: Vec::new() }
    }

    /// Tags must come in order.
    pub(super) fn receive(&mut self, tag: u64) -> Arc<Receipt> {
        self.open.push(tag);
        self.reissue(tag)
    }

    /// A new receipt for a delivery whose settlement was taken over, and is not to be written.
    pub(super) fn reissue(&self, tag: u64) -> Arc<Receipt> {
        Receipt::new(self.inbox.clone(), tag, None)
    }

    pub(super) fn set_full_batch(&self, settlements: usize) {
        self.inbox.full_batch.store(settlements, Ordering::Relaxed);
        self.inbox.tells_of_each.store(false, Ordering::Relaxed);
    }

    /// It holds until the next [`Self::set_full_batch`].
    pub(super) fn tell_of_each_settlement(&self) {
        self.inbox.tells_of_each.store(true, Ordering::Relaxed);
    }

    pub(super) fn note_time_out(&self, is_certain: bool) {
        let _ = self.inbox.time_out.set(TimeOut { oldest_tag: self.open.first(), is_certain });
    }

    pub(super) fn unwritten_count(&self) -> usize {
        self.decided.len() + self.inbox.settled.lock().settlements.len()
    }

    pub(super) fn unwritten(&self) -> Unwritten {
        if !self.decided.is_empty() {
            return Unwritten::Due;
        }
        self.inbox.settled.lock().unwritten(&self.inbox.full_batch)
    }

    pub(super) fn open_count(&self) -> usize {
        self.open.len()
    }

    pub(super) fn open_before(&self, tag: u64) -> usize {
        self.open.count_before(tag)
    }

    /// Takes what handlers have settled. Those that `intercept` takes over stay open until they are [decided](Self::decide).
    pub(super) fn collect(&mut self, mut intercept: impl FnMut(u64, Settlement) -> bool) {
        let settled = std::mem::take(&mut *self.inbox.settled.lock()).settlements;
        self.decided.extend(settled.into_iter().filter(|&(tag, settlement)| !intercept(tag, settlement)));
    }

    pub(super) fn decide(&mut self, tag: u64, settlement: Settlement) {
        self.decided.push((tag, settlement));
    }

    /// The frames for all that was collected or decided. One ack covers those that nothing open precedes.
    pub(super) fn take_frames(&mut self) -> Frames {
        let mut each = std::mem::take(&mut self.decided);
        each.sort_unstable();
        // A delivery that was given up on can still be settled by its handler, and a second frame would be an error.
        each.retain(|&(tag, _)| self.open.remove(tag));
        let first_open = self.open.first().unwrap_or(u64::MAX);
        let is_covered = |&(tag, settlement): &(u64, Settlement)| tag < first_open && settlement == Settlement::Ack;
        let ack_through = each.iter().rev().find(|entry| is_covered(entry)).map(|&(tag, _)| tag);
        each.retain(|entry| !is_covered(entry));
        Frames { each, ack_through }
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.inbox.closed.send_replace(true);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn frames(ledger: &mut Ledger) -> Frames {
        ledger.collect(|_, _| false);
        ledger.take_frames()
    }

    /// Plays the broker: every tag gets exactly the settlement that was recorded for it, and none gets one early.
    #[test]
    fn frames_settle_each_tag_as_recorded() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut ledger = Ledger::new(None);
            let mut held: Vec<_> = (1..=60).map(|tag| ledger.receive(tag)).collect();
            let mut unacked: BTreeMap<u64, Option<Settlement>> = (1..=60).map(|tag| (tag, None)).collect();
            while !held.is_empty() {
                for _ in 0..rng.usize(1..=8).min(held.len()) {
                    let receipt = held.remove(rng.usize(..held.len().min(5)));
                    let how = [Settlement::Reject, Settlement::Requeue].get(rng.usize(..8)).copied();
                    receipt.settle(*unacked.get_mut(&receipt.tag).unwrap().insert(how.unwrap_or(Settlement::Ack)));
                }
                let written = frames(&mut ledger);
                for (tag, how) in written.each {
                    assert_eq!(unacked.remove(&tag), Some(Some(how)));
                }
                if let Some(tag) = written.ack_through {
                    assert!(unacked.contains_key(&tag), "a multiple ack must name an unacked tag");
                    assert!(unacked.extract_if(..=tag, |_, _| true).all(|(_, how)| how == Some(Settlement::Ack)));
                }
                assert_eq!(unacked.len(), held.len());
            }
        }
    }

    #[test]
    fn only_acks_that_do_not_fill_a_batch_may_wait() {
        let mut ledger = Ledger::new(None);
        ledger.set_full_batch(3);
        let mut tags = 1..;
        let mut settle = |ledger: &mut Ledger, how| {
            ledger.receive(tags.next().unwrap()).settle(how);
            ledger.unwritten()
        };
        let states = [Settlement::Ack; 3].map(|how| settle(&mut ledger, how));
        assert_eq!(states, [Unwritten::Acks(1), Unwritten::Acks(2), Unwritten::Due]);
        for how in [Settlement::Reject, Settlement::Requeue, Settlement::HandBack] {
            frames(&mut ledger);
            assert_eq!(ledger.unwritten(), Unwritten::Nothing);
            assert_eq!(settle(&mut ledger, how), Unwritten::Due);
        }
    }

    #[test]
    fn a_batch_message_goes_back_if_any_part_does() {
        let mut ledger = Ledger::new(None);
        let mut parts: Vec<_> = ledger.receive(1).split(3).collect();
        drop(parts.pop());
        parts[0].settle(Settlement::Ack);
        assert_eq!(frames(&mut ledger), Frames::default());
        parts[1].settle(Settlement::Ack);
        assert_eq!(frames(&mut ledger), Frames { each: vec![(1, Settlement::HandBack)], ack_through: None });
    }
}
