//! The consumers of one queue, and whose turn it is.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::ops::{Index, IndexMut};
use std::rc::Rc;

use slotmap::SlotMap;

use crate::Table;
use crate::engine::clients::{Clients, Waiter};
use crate::engine::clock::Micros;
use crate::engine::{ChannelId, ConsumerId, QueueId};

/// What a `basic.consume` asks for.
pub(crate) struct Subscription {
    pub(crate) channel: ChannelId,
    pub(crate) tag: Rc<str>,
    pub(crate) no_ack: bool,
    pub(crate) exclusive: bool,
    pub(crate) prefetch: u16,
    pub(crate) arguments: Table,
}

/// How a type of queue treats a consumer.
#[derive(Clone, Copy, Default)]
pub(super) struct Terms {
    /// Whether its channel's global prefetch holds it up.
    pub(super) obeys_global_prefetch: bool,
    /// Whether it leaves the line with its last credit, and not only at its next turn.
    pub(super) leaves_line_early: bool,
    /// Whether it takes over from a single active consumer of lower priority.
    pub(super) unseats: bool,
    /// Takes the place of the queue's consumer time-out.
    pub(super) timeout: Option<Micros>,
}

/// What a delivery remembers of its consumer, which may be gone before it is settled.
pub(crate) struct Identity {
    pub(crate) id: ConsumerId,
    pub(crate) tag: Rc<str>,
    /// Orders all consumers of the broker by age.
    pub(crate) serial: u64,
    pub(crate) timeout: Option<Micros>,
}

pub(crate) struct Consumer {
    pub(crate) identity: Rc<Identity>,
    pub(crate) subscription: Subscription,
    pub(crate) unacked: usize,
    /// When it subscribed or last got a message, as a count that all consumers share.
    pub(super) last_turn: u64,
    terms: Terms,
    priority: i64,
    is_in_line: bool,
}

impl Consumer {
    /// How many more deliveries its prefetch allows.
    #[inline]
    fn credit(&self) -> usize {
        match self.subscription.prefetch {
            0 => usize::MAX,
            prefetch => usize::from(prefetch).saturating_sub(self.unacked),
        }
    }

    /// Whether an advance of the clock waits for it to settle its deliveries.
    pub(crate) fn is_awaited(&self) -> bool {
        self.subscription.arguments.get("x-awaited-by-advance").is_some()
    }

    pub(super) fn waiter(&self, queue: QueueId) -> Waiter {
        Waiter { last_turn: self.last_turn, queue, consumer: self.identity.id }
    }

    /// Whether it can be sent a message now. If its channel or connection has no room, it waits there.
    #[inline]
    pub(super) fn is_ready(&self, queue: QueueId, clients: &mut Clients) -> bool {
        if self.credit() == 0 {
            return false;
        }
        let channel = &mut clients.channels[self.subscription.channel];
        let connection = &mut clients.connections[channel.connection];
        if self.terms.obeys_global_prefetch && !channel.has_credit() {
            channel.waiting.insert(self.waiter(queue));
            return false;
        }
        // No socket drains during an advance, so an awaited consumer's messages would expire while it waits for room.
        if connection.is_congested() && !(clients.is_advancing && self.is_awaited()) {
            connection.waiting.insert(self.waiter(queue));
            return false;
        }
        true
    }
}

#[derive(Default)]
pub(crate) struct Consumers {
    by_id: SlotMap<ConsumerId, Consumer>,
    /// In the order they came.
    order: Vec<ConsumerId>,
    /// One line for each priority, highest first. A consumer that cannot take a message leaves its line until it can,
    /// so full consumers cost a delivery nothing.
    lines: Vec<(i64, VecDeque<ConsumerId>)>,
    has_single_active: bool,
    active: Option<ConsumerId>,
    /// A consumer of higher priority takes over once the active one has settled its deliveries.
    is_handing_over: bool,
}

impl Consumers {
    pub(super) fn new(has_single_active: bool) -> Self {
        Self { has_single_active, ..Self::default() }
    }

    pub(crate) fn len(&self) -> usize {
        self.order.len()
    }

    pub(super) fn has_single_active(&self) -> bool {
        self.has_single_active
    }

    pub(crate) fn is_active(&self, id: ConsumerId) -> bool {
        self.active.is_none_or(|active| active == id)
    }

    /// Oldest first.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Consumer> {
        self.order.iter().map(|&id| &self.by_id[id])
    }

    pub(crate) fn ids(&self) -> Vec<ConsumerId> {
        self.order.clone()
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, id: ConsumerId) -> Option<&mut Consumer> {
        self.by_id.get_mut(id)
    }

    pub(super) fn add(&mut self, subscription: Subscription, terms: Terms, serial: u64) -> ConsumerId {
        let id = self.by_id.insert_with_key(|id| Consumer {
            identity: Rc::new(Identity { id, tag: subscription.tag.clone(), serial, timeout: terms.timeout }),
            priority: subscription.arguments.integer("x-priority").unwrap_or(0),
            subscription,
            unacked: 0,
            last_turn: serial,
            terms,
            is_in_line: false,
        });
        self.order.push(id);
        self.elect();
        self.resume(id);
        id
    }

    pub(super) fn remove(&mut self, id: ConsumerId) -> Option<Consumer> {
        let consumer = self.by_id.remove(id)?;
        self.order.retain(|&other| other != id);
        self.active.take_if(|active| *active == id);
        self.lines.retain_mut(|(_, line)| {
            line.retain(|&other| other != id);
            !line.is_empty()
        });
        self.elect();
        Some(consumer)
    }

    /// Chooses the single active consumer: the oldest of the highest priority.
    fn elect(&mut self) {
        if !self.has_single_active {
            return;
        }
        let best = self.iter().min_by_key(|consumer| Reverse(consumer.priority));
        let active = self.active.map(|id| &self.by_id[id]);
        let is_outranked = best.zip(active).is_some_and(|(best, it)| best.terms.unseats && best.priority > it.priority);
        let is_busy = active.is_some_and(|active| active.unacked > 0);
        let best = best.map(|consumer| consumer.identity.id);
        self.is_handing_over = is_outranked && is_busy;
        if self.active.is_none() || is_outranked && !is_busy {
            self.active = best;
        }
        if let Some(active) = self.active {
            self.line_up(active);
        }
    }

    /// Puts a consumer back in line, now that what held it up may be over. True if the queue may deliver again.
    #[inline]
    pub(super) fn resume(&mut self, id: ConsumerId) -> bool {
        if self.is_handing_over {
            self.elect();
            return true;
        }
        self.line_up(id)
    }

    /// False if it is in line already, or gone.
    #[inline]
    fn line_up(&mut self, id: ConsumerId) -> bool {
        let Some(consumer) = self.by_id.get_mut(id).filter(|consumer| !consumer.is_in_line) else { return false };
        consumer.is_in_line = true;
        match self.lines.binary_search_by_key(&Reverse(consumer.priority), |(priority, _)| Reverse(*priority)) {
            Ok(line) => self.lines[line].1.push_back(id),
            Err(line) => self.lines.insert(line, (consumer.priority, [id].into())),
        }
        true
    }

    /// For a stream, whose consumers do not take turns.
    pub(super) fn empty_lines(&mut self) {
        for id in self.lines.iter_mut().flat_map(|(_, line)| line.drain(..)) {
            self.by_id[id].is_in_line = false;
        }
    }

    /// The consumer whose turn it is, which then goes to the back of its line.
    #[inline]
    pub(super) fn next(&mut self, queue: QueueId, clients: &mut Clients) -> Option<ConsumerId> {
        for (_, line) in &mut self.lines {
            while let Some(id) = line.pop_front() {
                let consumer = &mut self.by_id[id];
                consumer.is_in_line = false;
                let is_standing_by = self.has_single_active && (self.active != Some(id) || self.is_handing_over);
                if is_standing_by || !consumer.is_ready(queue, clients) {
                    continue;
                }
                let is_last_credit = consumer.credit() == 1 && !consumer.subscription.no_ack;
                if !(consumer.terms.leaves_line_early && is_last_credit) {
                    consumer.is_in_line = true;
                    line.push_back(id);
                }
                return Some(id);
            }
        }
        None
    }
}

impl Index<ConsumerId> for Consumers {
    type Output = Consumer;

    #[inline]
    fn index(&self, id: ConsumerId) -> &Consumer {
        &self.by_id[id]
    }
}

impl IndexMut<ConsumerId> for Consumers {
    #[inline]
    fn index_mut(&mut self, id: ConsumerId) -> &mut Consumer {
        &mut self.by_id[id]
    }
}
