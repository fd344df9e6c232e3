//! The consumers of one channel, and the deliveries that wait for them.

use std::collections::VecDeque;

use crate::Delivery;

/// Each delivery carries its consumer's tag, so tags are short: one of these letters, and a number. The letter tells
/// whether a delivery for a consumer that is already gone has to be settled.
const ACKS: char = 'c';
const NO_ACK: char = 'n';

/// Names one consumer of a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ConsumerId(u64);

pub(super) struct ConsumerState {
    id: ConsumerId,
    pub(super) tag: String,
    pub(super) arrived: VecDeque<Delivery>,
    /// We have asked the broker to cancel it. Deliveries still come until the broker agrees.
    pub(super) cancelling: bool,
    /// The broker has agreed to cancel it, or has done so by itself.
    pub(super) cancelled: bool,
}

#[derive(Default)]
pub(super) struct Consumers {
    all: Vec<ConsumerState>,
    count: u64,
}

impl Consumers {
    /// Returns its id and its tag.
    pub(super) fn add(&mut self, no_ack: bool) -> (ConsumerId, String) {
        self.count += 1;
        let id = ConsumerId(self.count);
        let tag = format!("{}{}", if no_ack { NO_ACK } else { ACKS }, self.count);
        let arrived = VecDeque::new();
        self.all.push(ConsumerState { id, tag: tag.clone(), arrived, cancelling: false, cancelled: false });
        (id, tag)
    }

    pub(super) fn get(&mut self, id: ConsumerId) -> Option<&mut ConsumerState> {
        self.all.iter_mut().find(|consumer| consumer.id == id)
    }

    pub(super) fn with_tag(&mut self, tag: &[u8]) -> Option<&mut ConsumerState> {
        self.all.iter_mut().find(|consumer| consumer.tag.as_bytes() == tag)
    }

    pub(super) fn remove(&mut self, id: ConsumerId) -> Option<ConsumerState> {
        let index = self.all.iter().position(|consumer| consumer.id == id)?;
        Some(self.all.swap_remove(index))
    }
}

/// Whether the broker keeps the deliveries for this consumer tag until they are settled.
pub(super) fn needs_acks(tag: &[u8]) -> bool {
    tag.first() != Some(&(NO_ACK as u8))
}
