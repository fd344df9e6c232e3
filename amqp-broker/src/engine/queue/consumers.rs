//! Consumers, and whose turn it is.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::rc::Rc;

use super::{arguments, rules};
use crate::Table;
use crate::engine::clock::Micros;
use crate::engine::{ChannelId, ConsumerId, Engine, QueueId};
use crate::wire::{Code, Result, Writer, method};

pub(in crate::engine) struct Consumer {
    pub(in crate::engine) tag: Rc<str>,
    pub(in crate::engine) queue: QueueId,
    pub(in crate::engine) channel: ChannelId,
    pub(in crate::engine) no_ack: bool,
    pub(in crate::engine) exclusive: bool,
    pub(in crate::engine) arguments: Table,
    pub(in crate::engine) prefetch: u16,
    pub(in crate::engine) unacked: usize,
    priority: i64,
    pub(super) timeout: Micros,
    in_line: bool,
}

impl Consumer {
    #[inline]
    pub(super) fn has_credit(&self) -> bool {
        self.prefetch == 0 || self.unacked < self.prefetch.into()
    }
}

#[derive(Default)]
pub(in crate::engine) struct Subscribers {
    /// In the order they came.
    pub(in crate::engine) all: Vec<ConsumerId>,
    /// The single active consumer.
    pub(in crate::engine) active: Option<ConsumerId>,
    /// A consumer of higher priority takes over once the active one has settled its deliveries.
    handing_over: bool,
    /// One line for each priority, highest first. A consumer that cannot take a message leaves its line until it can,
    /// so full consumers cost a delivery nothing.
    lines: Vec<(i64, VecDeque<ConsumerId>)>,
}

impl Subscribers {
    #[inline]
    fn line_up(&mut self, id: ConsumerId, consumer: &mut Consumer) {
        if std::mem::replace(&mut consumer.in_line, true) {
            return;
        }
        match self.lines.binary_search_by_key(&Reverse(consumer.priority), |(priority, _)| Reverse(*priority)) {
            Ok(line) => self.lines[line].1.push_back(id),
            Err(line) => self.lines.insert(line, (consumer.priority, [id].into())),
        }
    }

    fn remove(&mut self, id: ConsumerId) {
        self.all.retain(|&other| other != id);
        self.active.take_if(|active| *active == id);
        self.lines.retain_mut(|(_, line)| {
            line.retain(|&other| other != id);
            !line.is_empty()
        });
    }
}

impl Engine {
    pub(in crate::engine) fn add_consumer(
        &mut self,
        channel: ChannelId,
        queue: QueueId,
        tag: Rc<str>,
        [no_ack, exclusive]: [bool; 2],
        arguments: Table,
    ) -> Result {
        let (target, resource) = (&self.queues[queue], self.queue_resource(queue));
        let priority = arguments::check_consumer(resource, target.rules.kind, &arguments)?;
        let first = target.subscribers.all.first().map(|&first| &self.consumers[first]);
        if target.is_quorum() {
            if self.channels[channel].global_prefetch > 0 {
                return Err(Code::NOT_IMPLEMENTED.because(format!("{resource} does not support global qos")));
            }
        } else if first.is_some_and(|first| first.exclusive)
            || exclusive && (first.is_some() || target.rules.single_active_consumer)
        {
            return Err(Code::ACCESS_REFUSED.because(format!("{resource} in exclusive use")));
        }
        let own_timeout = rules::span(&arguments, "x-consumer-timeout").filter(|_| self.config.rules_4_3);
        let id = self.consumers.insert(Consumer {
            tag: tag.clone(),
            queue,
            channel,
            no_ack,
            exclusive,
            prefetch: self.channels[channel].prefetch,
            unacked: 0,
            priority,
            timeout: own_timeout.filter(|_| target.is_quorum()).unwrap_or(target.rules.consumer_timeout),
            in_line: false,
            arguments,
        });
        self.channels[channel].consumers.insert(tag, id);
        self.queues[queue].subscribers.all.push(id);
        self.restart_expiry(queue);
        self.elect(queue);
        self.resume_consumer(id);
        Ok(())
    }

    /// Chooses the single active consumer: the oldest of the highest priority. Only a quorum queue unseats one.
    fn elect(&mut self, id: QueueId) {
        let queue = &mut self.queues[id];
        if !queue.rules.single_active_consumer {
            return;
        }
        let unseats = queue.is_quorum();
        let rank = |id: ConsumerId| self.consumers[id].priority;
        let subscribers = &mut queue.subscribers;
        let best = subscribers.all.iter().copied().min_by_key(|&id| Reverse(rank(id)));
        let outranked =
            subscribers.active.filter(|&active| unseats && best.is_some_and(|best| rank(best) > rank(active)));
        subscribers.handing_over = outranked.is_some_and(|active| self.consumers[active].unacked > 0);
        if subscribers.active.is_none() || outranked.is_some() && !subscribers.handing_over {
            subscribers.active = best;
        }
        if let Some(active) = subscribers.active {
            subscribers.line_up(active, &mut self.consumers[active]);
            self.wake_queue(id);
        }
    }

    /// Puts a consumer back in line, now that what held it up may be over.
    #[inline]
    pub(in crate::engine) fn resume_consumer(&mut self, id: ConsumerId) {
        let Some(consumer) = self.consumers.get_mut(id) else { return };
        let queue = consumer.queue;
        let subscribers = &mut self.queues[queue].subscribers;
        if subscribers.handing_over {
            self.elect(queue);
        } else if !consumer.in_line {
            subscribers.line_up(id, consumer);
            self.wake_queue(queue);
        }
    }

    /// The consumer whose turn it is, which then goes to the back of its line.
    #[inline]
    pub(super) fn next_consumer(&mut self, id: QueueId) -> Option<ConsumerId> {
        let queue = &mut self.queues[id];
        let (single, quorum) = (queue.rules.single_active_consumer, queue.is_quorum());
        let Subscribers { lines, active, handing_over, .. } = &mut queue.subscribers;
        for (_, line) in lines {
            while let Some(id) = line.pop_front() {
                let consumer = &mut self.consumers[id];
                consumer.in_line = false;
                if !consumer.has_credit() || single && (*active != Some(id) || *handing_over) {
                    continue;
                }
                let channel = &mut self.channels[consumer.channel];
                let connection = &mut self.connections[channel.connection];
                if !consumer.no_ack && !quorum && !channel.has_credit() {
                    channel.waiting.add(id);
                } else if connection.is_congested() {
                    connection.waiting.add(id);
                } else {
                    // A quorum queue drops a consumer with its last credit; a classic one at its next turn.
                    consumer.in_line =
                        !(quorum && !consumer.no_ack && consumer.unacked + 1 == usize::from(consumer.prefetch));
                    line.extend(consumer.in_line.then_some(id));
                    return Some(id);
                }
            }
        }
        None
    }

    /// Takes a consumer off its channel and its queue. Its deliveries stay unsettled.
    pub(in crate::engine) fn remove_consumer(&mut self, id: ConsumerId) {
        let Some(consumer) = self.consumers.remove(id) else { return };
        let channel = &mut self.channels[consumer.channel];
        channel.consumers.remove(&consumer.tag);
        channel.reply_queue.take_if(|queue| *queue == consumer.queue);
        channel.waiting.remove(id);
        self.connections[channel.connection].waiting.remove(id);
        let Some(queue) = self.queues.get_mut(consumer.queue) else { return };
        queue.subscribers.remove(id);
        if queue.spec.auto_delete && queue.subscribers.all.is_empty() {
            self.remove_queue(consumer.queue);
        } else {
            self.elect(consumer.queue);
            self.restart_expiry(consumer.queue);
        }
    }

    /// Ends a consumer from the broker's side, and tells a client that can be told.
    pub(in crate::engine) fn revoke_consumer(&mut self, id: ConsumerId) {
        let Some(Consumer { tag, channel, .. }) = self.consumers.get(id) else { return };
        let (tag, channel) = (tag.clone(), *channel);
        if self.connections[self.channels[channel].connection].supports("consumer_cancel_notify") {
            self.send(channel, method::BASIC_CANCEL, |out| out.short(&*tag).u8(1));
        }
        self.remove_consumer(id);
    }
}

/// Consumers that wait for room on a channel or connection, oldest first, each at most once.
#[derive(Default)]
pub(in crate::engine) struct Waiting {
    order: Vec<ConsumerId>,
    members: foldhash::HashSet<ConsumerId>,
}

impl Waiting {
    fn add(&mut self, id: ConsumerId) {
        if self.members.insert(id) {
            self.order.push(id);
        }
    }

    fn remove(&mut self, id: ConsumerId) {
        if self.members.remove(&id) {
            self.order.retain(|&other| other != id);
        }
    }

    /// Empties the list. The first goes last, since it is the one that has just had a turn.
    #[inline]
    pub(in crate::engine) fn take(&mut self) -> Vec<ConsumerId> {
        if !self.order.is_empty() {
            self.members.clear();
            self.order.rotate_left(1);
        }
        std::mem::take(&mut self.order)
    }
}
