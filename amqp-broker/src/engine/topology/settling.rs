//! What becomes of a channel's deliveries: settled by the client, timed out, or given up when the channel closes.

use slotmap::Key;

use super::Topology;
use crate::Step;
use crate::engine::clients::{Settlement, Waiter};
use crate::engine::clock::{Micros, NEVER, RealTimer, Timer};
use crate::engine::context::Context;
use crate::engine::queue::{Outcome, Unacked};
use crate::engine::{ChannelId, QueueId};
use crate::wire::method::{self, Method};
use crate::wire::{Close, Failure, Writer};

impl Topology {
    /// Settles one delivery. `is_new_command` is false if it goes to its queue together with the one before it.
    #[inline]
    pub(crate) fn settle(
        &mut self,
        channel: ChannelId,
        settlement: Settlement,
        is_new_command: bool,
        cx: &mut Context,
    ) {
        self.return_credit(channel, &settlement.delivery, cx);
        let id = settlement.delivery.queue;
        let Some(queue) = self.queues.get_mut(id) else { return };
        let Some(write_time) = queue.typed.write_time() else {
            return queue.settle(settlement.delivery.entry, settlement.outcome, cx);
        };
        start_writing(channel, write_time, cx);
        let released = cx.clients.channels[channel].unsent.note_seen(id, settlement.tag);
        self.send_held(released, cx);

        let channel = &mut cx.clients.channels[channel];
        let Some(held) = channel.unsent.count(id, is_new_command, channel.last_delivery_tag) else {
            return self.queues[id].settle(settlement.delivery.entry, settlement.outcome, cx);
        };
        let ack = (settlement.outcome == Outcome::Ack).then(|| settlement.delivery.entry.clone());
        held.push(settlement);
        // Nobody can tell a held ack from one that has arrived, unless it is lost. So it counts at once.
        if let Some(entry) = ack {
            self.queues[id].settle(entry, Outcome::Ack, cx);
        }
    }

    /// Settles deliveries as RabbitMQ does: in groups by queue and consumer tag, with the queues running in between.
    pub(crate) fn settle_all(&mut self, channel: ChannelId, mut all: Vec<Settlement>, cx: &mut Context) {
        let queue = |it: &Settlement| self.queues.get(it.delivery.queue);
        // An ack touches no other queue, so acks are spared the comparing of names.
        let name = |it: &Settlement| queue(it).filter(|_| it.outcome != Outcome::Ack).map(|it| &it.common.spec.name);
        let rank = |it: &Settlement| match queue(it) {
            Some(queue) if it.outcome == Outcome::Discard && it.delivery.consumer.is_some() => {
                queue.typed.rejection_rank(&it.delivery.entry)
            }
            _ => 0,
        };
        all.sort_by(|a, b| {
            if a.delivery.queue != b.delivery.queue {
                return name(a).cmp(&name(b)).then(a.delivery.queue.cmp(&b.delivery.queue));
            }
            a.delivery.consumer_tag().cmp(&b.delivery.consumer_tag()).then_with(|| rank(a).cmp(&rank(b)))
        });
        let mut last_group = None;
        for settlement in all {
            let group = settlement.delivery.group();
            let is_new_command = group.is_none() || group != last_group;
            if is_new_command {
                self.run(cx);
            }
            self.settle(channel, settlement, is_new_command, cx);
            last_group = group;
        }
    }

    #[inline]
    fn return_credit(&mut self, id: ChannelId, delivery: &Unacked, cx: &mut Context) {
        let Some(consumer) = &delivery.consumer else { return };
        let channel = &mut cx.clients.channels[id];
        channel.consumed -= 1;
        if !channel.waiting.is_empty() {
            self.resume(std::mem::take(&mut channel.waiting), cx);
        }
        // It lines up behind those that waited for the channel.
        if let Some(queue) = self.queues.get_mut(delivery.queue) {
            queue.common.return_credit(consumer.id, cx);
        }
    }

    /// Lets consumers go on that their channel or connection held up.
    pub(crate) fn resume(&mut self, waiters: impl IntoIterator<Item = Waiter>, cx: &mut Context) {
        for Waiter { queue, consumer, .. } in waiters {
            if let Some(queue) = self.queues.get_mut(queue) {
                queue.common.resume(consumer, cx);
            }
        }
    }

    /// Holds back the confirm of the channel's next publish until a slow quorum queue has written it.
    pub(crate) fn confirm_when_written(channel: ChannelId, write_time: Micros, cx: &mut Context) {
        if let Some(confirms) = &mut cx.clients.channels[channel].confirms {
            confirms.note_unwritten();
            start_writing(channel, write_time, cx);
        }
    }

    pub(crate) fn on_written(&mut self, id: ChannelId, cx: &mut Context) {
        let unsent = &mut cx.clients.channels[id].unsent;
        unsent.timer = None;
        let held = unsent.take_all();
        self.send_held(held, cx);
        cx.clients.confirm_written(id);
    }

    /// A get, a consume and a cancel wait for the queue's log, so all that the channel held back gets there too.
    pub(crate) fn wait_for_queue(&mut self, channel: ChannelId, queue: QueueId, cx: &mut Context) {
        let held = cx.clients.channels[channel].unsent.take_for(queue);
        if !held.is_empty() {
            self.send_held(held, cx);
            self.run(cx);
        }
    }

    /// A consumer's settlements keep their order. Those of gets arrive in none.
    fn send_held(&mut self, mut held: Vec<Settlement>, cx: &mut Context) {
        held.retain(|settlement| settlement.outcome != Outcome::Ack);
        held.sort_by_cached_key(|it| it.delivery.group().map_or_else(|| cx.random.u64(..), |(_, serial)| serial));
        for Settlement { delivery, outcome, .. } in held {
            if let Some(queue) = self.queues.get_mut(delivery.queue) {
                queue.settle(delivery.entry, outcome, cx);
            }
        }
    }

    /// Closes a channel from the broker's side.
    pub(crate) fn close_channel(&mut self, id: ChannelId, close: Close<'_>, cause: Method, cx: &mut Context) {
        let channel = &mut cx.clients.channels[id];
        if channel.is_closing {
            return;
        }
        channel.is_closing = true;
        tracing::debug!(channel = channel.number, "closing a channel: {close}");
        cx.send_confirms();
        cx.clients.send(id, method::CHANNEL_CLOSE, |out| out.u16(close.code).short(close.reply_text()).u32(cause));
        self.release_channels(&[id], cx);
    }

    /// Gives up what the channels hold. Consumers go first, so that none of them gets a requeued message.
    pub(crate) fn release_channels(&mut self, ids: &[ChannelId], cx: &mut Context) {
        let mut consumers: Vec<_> =
            ids.iter().flat_map(|&id| cx.clients.channels[id].consumers.values()).copied().collect();
        consumers.sort_unstable();
        for (queue, consumer) in consumers {
            self.remove_consumer(queue, consumer, cx);
        }
        for &id in ids {
            self.abandon_deliveries(id, cx);
            let channel = &mut cx.clients.channels[id];
            cx.clock.timers.cancel(&mut channel.timeout_timer);
            cx.clock.real_timers.cancel(&mut channel.unsent.timer);
            cx.clients.connections[channel.connection].unfinished -= channel.incoming.reserved();
            channel.incoming = Default::default();
            channel.confirms = None;
        }
    }

    fn abandon_deliveries(&mut self, id: ChannelId, cx: &mut Context) {
        let channel = &mut cx.clients.channels[id];
        channel.roll_back();
        let mut abandoned = channel.unsent.take_all();
        while let Some((tag, delivery)) = channel.unacked.pop_through(u64::MAX) {
            abandoned.push(Settlement { tag, delivery, outcome: Outcome::Abandon });
        }
        // A quorum queue takes back one consumer's after another's, and then the gets by their tags as text: 1, 10, 2.
        abandoned.sort_by_cached_key(|it| match it.delivery.group() {
            Some((_, serial)) => (None, serial, it.tag),
            None => (Some(it.tag.to_string()), 0, 0),
        });
        for Settlement { delivery, outcome, .. } in abandoned {
            let Some(queue) = self.queues.get_mut(delivery.queue) else { continue };
            if outcome == Outcome::Ack {
                queue.common.unacked += 1;
                queue.common.counters.acked -= 1;
                queue.common.record(&delivery.entry.message, || Step::AckLost, cx);
            }
            queue.settle(delivery.entry, Outcome::Abandon, cx);
        }
    }

    /// Deals with deliveries that have been unsettled too long, and sets the timer for the next.
    pub(crate) fn check_consumer_timeouts(&mut self, id: ChannelId, cx: &mut Context) {
        let can_cancel = cx.config.rules_4_3 && cx.clients.connection_of(id).supports("consumer_cancel_notify");
        let channel = &mut cx.clients.channels[id];
        let mut overdue = Vec::new();
        let mut next = NEVER;
        for delivery in channel.unacked.values_mut() {
            match self.queues.get(delivery.queue).map(|queue| queue.common.deadline(delivery)) {
                Some(deadline) if deadline <= cx.clock.now => overdue.push(delivery),
                deadline => next = next.min(deadline.unwrap_or(NEVER)),
            }
        }
        cx.clock.timers.cancel(&mut channel.timeout_timer);
        cx.clock.timers.hasten(&mut channel.timeout_timer, next, || Timer::ConsumerTimeout(id));
        let Some(first) = overdue.first() else { return };

        if can_cancel && overdue.iter().all(|delivery| delivery.consumer.is_some()) {
            let taken_back: Vec<_> = overdue.into_iter().map(take_back).collect();
            return self.cancel_for_timeout(id, taken_back, cx);
        }
        let millis = self.queues[first.queue].common.consumer_timeout / 1000;
        let failure = Failure::precondition(format!(
            "delivery acknowledgement on channel {} timed out. Timeout value used: {millis} ms. \
             This timeout value can be configured, see consumers doc guide to learn more",
            channel.number
        ));
        self.close_channel(id, failure.to_close(), method::NONE, cx);
    }

    /// What RabbitMQ 4.3 does in place of closing the channel.
    fn cancel_for_timeout(&mut self, channel: ChannelId, overdue: Vec<Unacked>, cx: &mut Context) {
        for delivery in overdue {
            if let Some(consumer) = &delivery.consumer {
                self.revoke_consumer(delivery.queue, consumer.id, cx);
            }
            self.return_credit(channel, &delivery, cx);
            if let Some(queue) = self.queues.get_mut(delivery.queue) {
                queue.settle(delivery.entry, Outcome::Requeue { failed: false }, cx);
            }
        }
    }
}

/// Takes a delivery from its channel. The tag stays valid, and settling it later does nothing.
fn take_back(delivery: &mut Unacked) -> Unacked {
    let taken = delivery.clone();
    delivery.queue = QueueId::null();
    delivery.consumer = None;
    taken
}

#[inline]
fn start_writing(channel: ChannelId, write_time: Micros, cx: &mut Context) {
    let timer = &mut cx.clients.channels[channel].unsent.timer;
    cx.clock.real_timers.hasten(timer, cx.clock.real + write_time, || RealTimer::Written(channel));
}
