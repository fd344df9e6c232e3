//! The settlement of one channel's deliveries. Handlers only record outcomes; the subscription writes them in batches.

use std::{
    mem::discriminant,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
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
}

/// What the parts of one batch message share.
struct Parts {
    unsettled: usize,
    gravest: Settlement,
    copied: bool,
}

impl Receipt {
    /// One receipt for each part. The delivery is settled when all are.
    pub(super) fn split(self: Arc<Self>, count: usize) -> impl Iterator<Item = Arc<Self>> {
        self.settled.store(count > 0, Ordering::Relaxed);
        let parts = Some(Arc::new(Mutex::new(Parts { unsettled: count, gravest: Settlement::Ack, copied: false })));
        (0..count).map(move |_| {
            Arc::new(Self { inbox: self.inbox.clone(), tag: self.tag, parts: parts.clone(), settled: false.into() })
        })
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
        if discriminant(&batch.unwritten(&self.inbox.full_batch)) != before {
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

pub(super) struct Ledger {
    pub(super) inbox: Arc<Inbox>,
    open: OpenTags,
    /// What is handed back stays unsettled, and goes back when the channel closes.
    pub(super) hands_back_by_closing: bool,
}

impl Ledger {
    pub(super) fn new(channel: Option<ChannelStatus>) -> Self {
        Self {
            inbox: Arc::new(Inbox { channel, ..Inbox::default() }),
            open: OpenTags::default(),
            hands_back_by_closing: false,
        }
    }

    /// Tags must come in order.
    pub(super) fn receive(&mut self, tag: u64) -> Arc<Receipt> {
        self.open.push(tag);
        Arc::new(Receipt { inbox: self.inbox.clone(), tag, parts: None, settled: AtomicBool::new(false) })
    }

    pub(super) fn set_full_batch(&self, settlements: usize) {
        self.inbox.full_batch.store(settlements, Ordering::Relaxed);
    }

    pub(super) fn unwritten(&self) -> Unwritten {
        self.inbox.settled.lock().unwritten(&self.inbox.full_batch)
    }

    pub(super) fn open_count(&self) -> usize {
        self.open.len()
    }

    /// The frames for all that was settled since the last call. One ack covers those that nothing open precedes.
    pub(super) fn take_frames(&mut self) -> Frames {
        let mut each = std::mem::take(&mut *self.inbox.settled.lock()).settlements;
        each.sort_unstable();
        each.iter().for_each(|&(tag, _)| self.open.remove(tag));
        if self.hands_back_by_closing {
            each.retain(|(_, settlement)| *settlement != Settlement::HandBack);
            return Frames { each, ack_through: None };
        }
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
                let frames = ledger.take_frames();
                for (tag, how) in frames.each {
                    assert_eq!(unacked.remove(&tag), Some(Some(how)));
                }
                if let Some(tag) = frames.ack_through {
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
            ledger.take_frames();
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
        assert_eq!(ledger.take_frames(), Frames::default());
        parts[1].settle(Settlement::Ack);
        assert_eq!(ledger.take_frames(), Frames { each: vec![(1, Settlement::HandBack)], ack_through: None });
    }
}
