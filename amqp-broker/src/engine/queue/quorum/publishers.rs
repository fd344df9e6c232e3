//! Which channels a full quorum queue refuses.
//!
//! The queue itself takes everything. It tells the channels that publish to it when it is over its limit and when it is
//! well under again, and they refuse in between. So a new channel may get through while older ones are refused.

use foldhash::HashSet;

use crate::engine::ChannelId;
use crate::engine::clients::Clients;

/// How full a queue is.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Fill {
    pub(super) has_limit: bool,
    pub(super) rejects: bool,
    pub(super) is_over: bool,
    /// At most four fifths of each limit.
    pub(super) is_low: bool,
}

#[derive(Default)]
pub(super) struct Publishers {
    /// What they were last told.
    pub(super) fill: Fill,
    allowed: HashSet<ChannelId>,
    refused: HashSet<ChannelId>,
    /// Closed channels are forgotten when there are this many entries.
    prune_at: usize,
}

impl Publishers {
    /// A queue that changes from rejecting to dropping its head tells nobody, so those that were refused still are.
    pub(super) fn tell(&mut self, fill: Fill) {
        if fill.rejects && fill.is_over {
            self.refused.extend(self.allowed.drain());
        } else if !fill.has_limit || fill.rejects && fill.is_low && !self.fill.is_low {
            self.allowed.extend(self.refused.drain());
        }
        self.fill = fill;
    }

    /// `channel` is `None` for a sender that is new each time.
    #[inline]
    pub(super) fn refuses(&mut self, channel: Option<ChannelId>, clients: &Clients) -> bool {
        let is_full = self.fill.rejects && self.fill.is_over;
        let Some(channel) = channel else { return is_full };
        if self.allowed.contains(&channel) {
            return false;
        }
        if self.refused.contains(&channel) {
            return true;
        }
        self.prune(clients);
        if is_full { &mut self.refused } else { &mut self.allowed }.insert(channel);
        is_full
    }

    fn prune(&mut self, clients: &Clients) {
        if self.allowed.len() + self.refused.len() >= self.prune_at {
            self.allowed.retain(|&channel| clients.channels.contains_key(channel));
            self.refused.retain(|&channel| clients.channels.contains_key(channel));
            self.prune_at = 2 * (self.allowed.len() + self.refused.len()) + 16;
        }
    }
}
