//! Settlements that a channel holds back from a quorum queue.
//!
//! RabbitMQ's channel sends a quorum queue only so many commands before it waits for the queue to write them. It keeps
//! later acks, nacks and rejections to itself meanwhile, and loses them if it closes.

use std::collections::BTreeMap;

use crate::engine::QueueId;
use crate::engine::clock::TimerKey;
use crate::engine::queue::{Outcome, Unacked};

const MAX_UNWRITTEN_COMMANDS: usize = 33;

pub(crate) struct Settlement {
    pub(crate) tag: u64,
    pub(crate) delivery: Unacked,
    pub(crate) outcome: Outcome,
}

#[derive(Default)]
struct Burst {
    commands: usize,
    held: Vec<Settlement>,
}

#[derive(Default)]
pub(crate) struct Unsent {
    by_queue: BTreeMap<QueueId, Burst>,
    /// Fires when the queues have written what they were sent.
    pub(crate) timer: Option<TimerKey>,
}

impl Unsent {
    /// Counts a settlement, which is either a new command or a part of the last one. Gives the list to put it on if it
    /// has to be held back.
    pub(crate) fn count(&mut self, queue: QueueId, is_new_command: bool) -> Option<&mut Vec<Settlement>> {
        let burst = self.by_queue.entry(queue).or_default();
        burst.commands += usize::from(is_new_command);
        (burst.commands > MAX_UNWRITTEN_COMMANDS).then_some(&mut burst.held)
    }

    pub(crate) fn take_for(&mut self, queue: QueueId) -> Vec<Settlement> {
        self.by_queue.remove(&queue).unwrap_or_default().held
    }

    pub(crate) fn take_all(&mut self) -> Vec<Settlement> {
        std::mem::take(&mut self.by_queue).into_values().flat_map(|burst| burst.held).collect()
    }
}
