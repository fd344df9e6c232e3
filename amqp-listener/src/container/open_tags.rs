//! The delivery tags that were received and are not yet settled.

use std::collections::{BTreeSet, VecDeque};

/// Most tags leave in the order they came, which costs one pop. Removing one from the middle of a deque would move
/// its neighbours, so those that get overtaken move to a tree.
#[derive(Default)]
pub(super) struct OpenTags {
    /// Each is lower than all of `queued`.
    overtaken: BTreeSet<u64>,
    queued: VecDeque<u64>,
}

impl OpenTags {
    /// Tags must come in order.
    pub(super) fn push(&mut self, tag: u64) {
        self.queued.push_back(tag);
    }

    /// Returns whether it was open.
    pub(super) fn remove(&mut self, tag: u64) -> bool {
        while let Some(first) = self.queued.front().copied().filter(|&first| first <= tag) {
            self.queued.pop_front();
            if first == tag {
                return true;
            }
            self.overtaken.insert(first);
        }
        self.overtaken.remove(&tag)
    }

    pub(super) fn first(&self) -> Option<u64> {
        self.overtaken.first().or(self.queued.front()).copied()
    }

    pub(super) fn count_before(&self, tag: u64) -> usize {
        self.overtaken.range(..tag).count() + self.queued.partition_point(|&open| open < tag)
    }

    pub(super) fn len(&self) -> usize {
        self.overtaken.len() + self.queued.len()
    }
}
