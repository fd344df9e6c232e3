//! The messages that wait in a queue, in the order of their delivery.

use std::collections::{BTreeMap, VecDeque};

use super::Entry;
use crate::engine::message::Message;

#[derive(Clone, Copy)]
pub(super) enum Priorities {
    Strict {
        highest: u8,
        default: u8,
    },
    /// A 4.2 quorum queue: priorities above 4 get two turns for each that the rest get.
    TwoToOne,
}

#[derive(Clone, Default)]
struct Lane {
    /// By position. Each was at the head once, so all of them precede `fresh`.
    returned: BTreeMap<u64, Entry>,
    fresh: VecDeque<Entry>,
}

impl Lane {
    #[inline]
    fn front(&self) -> Option<&Entry> {
        if self.returned.is_empty() { self.fresh.front() } else { self.returned.values().next() }
    }

    #[inline]
    fn pop(&mut self) -> Option<Entry> {
        if !self.returned.is_empty() {
            return self.returned.pop_first().map(|(_, entry)| entry);
        }
        if self.fresh.capacity() > 4096 && self.fresh.len() < self.fresh.capacity() / 8 {
            self.fresh.shrink_to(self.fresh.capacity() / 2);
        }
        self.fresh.pop_front()
    }
}

#[derive(Clone)]
pub(super) struct Ready {
    priorities: Priorities,
    /// From the lowest priority up.
    lanes: Vec<Lane>,
    /// Messages that go before all priorities, in the order they came back.
    first: VecDeque<Entry>,
    turn: u8,
    last_position: u64,
    len: usize,
    bytes: usize,
}

impl Ready {
    pub(super) fn new(priorities: Priorities) -> Self {
        let levels = match priorities {
            Priorities::Strict { highest, .. } => usize::from(highest) + 1,
            Priorities::TwoToOne => 2,
        };
        let lanes = vec![Lane::default(); levels];
        Self { priorities, lanes, first: VecDeque::new(), turn: 0, last_position: 0, len: 0, bytes: 0 }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub(super) fn next_position(&mut self) -> u64 {
        self.last_position += 1;
        self.last_position
    }

    /// Counts the entry in, and gives the index of the lane for its priority.
    #[inline]
    fn admit(&mut self, entry: &Entry) -> usize {
        self.len += 1;
        self.bytes += entry.message.body.len();
        self.lane_of(entry)
    }

    #[inline]
    pub(super) fn lane_of(&self, entry: &Entry) -> usize {
        match (self.priorities, entry.message.traits.priority) {
            (Priorities::Strict { highest, default }, priority) => priority.unwrap_or(default).min(highest).into(),
            (Priorities::TwoToOne, priority) => (priority > Some(4)).into(),
        }
    }

    #[inline]
    pub(super) fn push(&mut self, entry: Entry) {
        let lane = self.admit(&entry);
        self.lanes[lane].fresh.push_back(entry);
    }

    /// Puts a message back where it was.
    pub(super) fn put_in_place(&mut self, entry: Entry) {
        let lane = self.admit(&entry);
        self.lanes[lane].returned.insert(entry.position, entry);
    }

    /// Puts a message back as a new one of the lowest priority.
    pub(super) fn put_last(&mut self, mut entry: Entry) {
        entry.position = self.next_position();
        self.admit(&entry);
        self.lanes[0].fresh.push_back(entry);
    }

    /// Puts a message back behind others that came back, and ahead of the rest.
    pub(super) fn put_first(&mut self, entry: Entry) {
        self.admit(&entry);
        self.first.push_back(entry);
    }

    #[inline]
    fn next_lane(&self) -> Option<usize> {
        let highest = self.lanes.iter().rposition(|lane| lane.front().is_some())?;
        let position = |lane: usize| self.lanes[lane].front().map_or(u64::MAX, |entry| entry.position);
        let yields = highest == 1 && self.turn == 2 && position(0) < position(1);
        Some(if yields { 0 } else { highest })
    }

    #[inline]
    pub(super) fn front(&self) -> Option<&Entry> {
        self.first.front().or_else(|| self.lanes[self.next_lane()?].front())
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<Entry> {
        let entry = match self.first.pop_front() {
            Some(entry) => entry,
            None => {
                let lane = self.next_lane()?;
                self.take_turn();
                self.lanes[lane].pop()?
            }
        };
        self.len -= 1;
        self.bytes -= entry.message.body.len();
        Some(entry)
    }

    /// Counts a delivery in the two-to-one rhythm.
    #[inline]
    pub(super) fn take_turn(&mut self) {
        if matches!(self.priorities, Priorities::TwoToOne) {
            self.turn = (self.turn + 1) % 3;
        }
    }

    pub(super) fn reset_turns(&mut self) {
        self.turn = 0;
    }

    /// The first `count` entries, in the order they would be delivered.
    pub(super) fn peek(&self, count: usize) -> Vec<Entry> {
        let lanes = self.lanes.iter().map(|lane| Lane {
            returned: lane.returned.iter().take(count).map(|(position, entry)| (*position, entry.clone())).collect(),
            fresh: lane.fresh.iter().take(count).cloned().collect(),
        });
        let mut heads =
            Self { lanes: lanes.collect(), first: self.first.iter().take(count).cloned().collect(), ..*self };
        std::iter::from_fn(|| heads.pop()).take(count).collect()
    }

    pub(super) fn retain(&mut self, keep: impl Fn(&Message) -> bool) {
        let mut keep = |entry: &Entry| {
            let kept = keep(&entry.message);
            if !kept {
                self.len -= 1;
                self.bytes -= entry.message.body.len();
            }
            kept
        };
        for lane in &mut self.lanes {
            lane.returned.retain(|_, entry| keep(entry));
            lane.fresh.retain(&mut keep);
        }
    }
}
