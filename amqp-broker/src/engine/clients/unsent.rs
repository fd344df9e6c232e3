//! Settlements that a channel holds back from a quorum queue.
//!
//! RabbitMQ's channel sends a quorum queue only so many commands before it waits for the queue to write them. It keeps
//! later acks, nacks and rejections to itself meanwhile, and loses them if it closes.

use std::collections::{BTreeMap, VecDeque};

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
    /// For each command that the queue may not have written, the channel's last delivery tag when it was sent.
    commands: VecDeque<u64>,
    held: Vec<Settlement>,
}

#[derive(Default)]
pub(crate) struct Unsent {
    by_queue: BTreeMap<QueueId, Burst>,
    /// Fires when the queues have written what they were sent.
    pub(crate) timer: Option<TimerKey>,
}

impl Unsent {
    /// The client has seen the delivery `tag`, so the queue has written all that was sent to it before that delivery.
    /// Gives the settlements that need not be held back any longer.
    pub(crate) fn note_seen(&mut self, queue: QueueId, tag: u64) -> Vec<Settlement> {
        let burst = self.by_queue.entry(queue).or_default();
        let written = burst.commands.partition_point(|&last_tag| last_tag < tag);
        burst.commands.drain(..written);
        if written == 0 { Vec::new() } else { std::mem::take(&mut burst.held) }
    }

    /// Counts a settlement, which is either a new command or a part of the last one. Gives the list to put it on if it
    /// has to be held back.
    pub(crate) fn count(
        &mut self,
        queue: QueueId,
        is_new_command: bool,
        last_tag: u64,
    ) -> Option<&mut Vec<Settlement>> {
        let burst = self.by_queue.entry(queue).or_default();
        let is_full = burst.commands.len() >= MAX_UNWRITTEN_COMMANDS;
        if !burst.held.is_empty() || (is_new_command && is_full) {
            return Some(&mut burst.held);
        }
        burst.commands.extend(is_new_command.then_some(last_tag));
        None
    }

    pub(crate) fn take_for(&mut self, queue: QueueId) -> Vec<Settlement> {
        self.by_queue.remove(&queue).unwrap_or_default().held
    }

    pub(crate) fn take_all(&mut self) -> Vec<Settlement> {
        std::mem::take(&mut self.by_queue).into_values().flat_map(|burst| burst.held).collect()
    }
}
