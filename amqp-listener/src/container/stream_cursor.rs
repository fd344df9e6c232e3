//! A stream keeps its messages whatever a consumer says, so the listener has to know where to go on.

use std::collections::BTreeMap;

use amqp_core::internal::Settlement;

use super::ledger::Frame;

#[derive(Default)]
pub(super) struct StreamCursor {
    /// The offsets of the unsettled deliveries, by tag.
    unsettled: BTreeMap<u64, i64>,
    first_handed_back: Option<i64>,
    last_received: Option<i64>,
}

impl StreamCursor {
    pub(super) fn received(&mut self, tag: u64, offset: Option<i64>) {
        self.unsettled.extend(offset.map(|offset| (tag, offset)));
        self.last_received = offset.or(self.last_received);
    }

    /// The frame to write instead. A stream takes only acks, which give the consumer credit for more.
    pub(super) fn settled(&mut self, frame: Frame) -> Frame {
        match frame {
            Frame::AckThrough(tag) => self.unsettled = self.unsettled.split_off(&(tag + 1)),
            Frame::One(tag, settlement) => {
                let handed_back = self.unsettled.remove(&tag).filter(|_| settlement == Settlement::HandBack);
                self.first_handed_back = self.first_handed_back.into_iter().chain(handed_back).min();
                return Frame::One(tag, Settlement::Ack);
            }
        }
        frame
    }

    /// The offset of the first message that may be unfinished.
    pub(super) fn resume_at(&self) -> Option<i64> {
        let next = self.last_received.map(|last| last.saturating_add(1));
        [self.unsettled.values().next().copied(), self.first_handed_back, next].into_iter().flatten().min()
    }
}
