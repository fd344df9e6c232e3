//! The state of one channel.

use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;

use super::Waiter;
use super::confirms::Confirms;
use super::incoming::Incoming;
use super::unsent::{Settlement, Unsent};
use super::window::Window;
use crate::engine::clock::TimerKey;
use crate::engine::message::Message;
use crate::engine::queue::Unacked;
use crate::engine::topology::Route;
use crate::engine::{ConnectionId, ConsumerId, ExchangeId, QueueId, VhostId};
use crate::wire::{ChannelError, Result};

#[derive(Default)]
pub(crate) struct Transaction {
    /// Each is routed when it is published, and has its `mandatory` flag.
    pub(crate) publishes: Vec<(Rc<Message>, ExchangeId, Route, bool)>,
    pub(crate) settlements: Vec<Settlement>,
}

#[derive(Default)]
pub(crate) struct Channel {
    pub(crate) connection: ConnectionId,
    pub(crate) vhost: VhostId,
    pub(crate) number: u16,
    /// The broker has sent `channel.close`, and ignores all but the answer.
    pub(crate) is_closing: bool,

    pub(crate) incoming: Incoming,
    pub(crate) published: u64,
    pub(crate) confirms: Option<Confirms>,
    pub(crate) transaction: Option<Transaction>,

    pub(crate) consumers: HashMap<Rc<str>, (QueueId, ConsumerId)>,
    pub(crate) prefetch: u16,
    pub(crate) global_prefetch: u16,
    /// Unsettled deliveries to consumers, which is what the global prefetch limits.
    pub(crate) consumed: usize,
    pub(crate) waiting: BTreeSet<Waiter>,
    pub(crate) last_delivery_tag: u64,
    pub(crate) unacked: Window<Unacked>,
    pub(crate) unsent: Unsent,
    pub(crate) timeout_timer: Option<TimerKey>,
    pub(crate) reply_queue: Option<QueueId>,
    /// What an empty queue name stands for.
    pub(crate) last_declared: Option<String>,
}

impl Channel {
    #[inline]
    pub(crate) fn next_delivery_tag(&mut self) -> u64 {
        self.last_delivery_tag += 1;
        self.last_delivery_tag
    }

    #[inline]
    pub(crate) fn has_credit(&self) -> bool {
        self.global_prefetch == 0 || self.consumed < self.global_prefetch.into()
    }

    /// An empty name means the queue that this channel declared last.
    pub(crate) fn queue_name(&self, name: &str) -> Result<String> {
        if !name.is_empty() {
            return Ok(name.into());
        }
        self.last_declared.clone().ok_or_else(|| ChannelError::NotFound.because("no previously declared queue"))
    }

    /// Forgets the publishes of any open transaction, and leaves its deliveries unsettled again.
    pub(crate) fn roll_back(&mut self) {
        if let Some(transaction) = self.transaction.as_mut().map(std::mem::take) {
            self.unacked.restore(transaction.settlements.into_iter().map(|it| (it.tag, it.delivery)));
        }
    }
}
