//! A stream keeps its messages whatever a consumer says, so the listener has to know where to go on.

use std::collections::BTreeMap;

use amqp_transport::Settlement;

use crate::container::ledger::Frames;

#[derive(Default)]
pub(super) struct StreamCursor {
    /// The offsets of the unsettled deliveries, by tag.
    unsettled: BTreeMap<u64, i64>,
    first_handed_back: Option<i64>,
    next: Option<i64>,
}

impl StreamCursor {
    pub(super) fn received(&mut self, tag: u64, offset: Option<i64>) {
        self.unsettled.extend(offset.map(|offset| (tag, offset)));
        self.next = offset.map(|offset| offset.saturating_add(1)).or(self.next);
    }

    /// Makes acks of all. A stream takes only those, and they give the consumer credit for more.
    pub(super) fn settled(&mut self, frames: &mut Frames) {
        for (tag, settlement) in &mut frames.each {
            let offset = self.unsettled.remove(tag);
            if *settlement >= Settlement::HandBack {
                self.first_handed_back = self.first_handed_back.into_iter().chain(offset).min();
            }
            *settlement = Settlement::Ack;
        }
        if let Some(tag) = frames.ack_through {
            self.unsettled = self.unsettled.split_off(&(tag + 1));
        }
    }

    pub(super) fn must_rewind(&self) -> bool {
        self.first_handed_back.is_some()
    }

    /// Where a new consumer on the same channel goes on. What is unsettled stays with its handler.
    pub(super) fn rewind(&mut self) -> Option<i64> {
        self.next = self.first_handed_back.take().into_iter().chain(self.next).min();
        self.next
    }

    /// The offset of the first message that may be unfinished.
    pub(super) fn resume_at(&self) -> Option<i64> {
        self.unsettled.values().copied().chain(self.first_handed_back).chain(self.next).min()
    }
}
