//! What every type of queue has and does: its name, consumers and counts, and sending to a client or a dead-letter exchange.

use std::rc::{Rc, Weak};

use super::consumers::{Consumer, Consumers, Identity, Subscription, Terms};
use super::settings::Settings;
use super::{Delivery, Entry, QueueTimer, Unacked};
use crate::engine::binding::Bindings;
use crate::engine::clock::{Micros, Timer, TimerKey, micros};
use crate::engine::context::Context;
use crate::engine::dead_letter::{DeadLetter, DeadLetterRoute};
use crate::engine::journey::Place;
use crate::engine::message::Message;
use crate::engine::policy::Matched;
use crate::engine::vhost::{Resource, Vhost};
use crate::engine::{ChannelId, ConnectionId, ConsumerId, QueueId, VhostId};
use crate::wire::{ConnectionError, Result, Writer, method};
use crate::{Counters, DeathReason, QueueKind, QueueSpec, Step};

pub(crate) struct Common {
    pub(crate) id: QueueId,
    pub(crate) vhost: VhostId,
    vhost_name: Rc<str>,
    pub(crate) spec: QueueSpec,
    pub(crate) kind: QueueKind,
    pub(crate) owner: Option<ConnectionId>,
    /// It stands behind a direct reply-to consumer, and only replies can reach it.
    pub(crate) is_reply_queue: bool,

    pub(crate) policies: Matched,
    pub(super) settings: Settings,
    pub(crate) consumer_timeout: Micros,
    pub(super) dead_letter_route: Option<DeadLetterRoute>,
    /// How long it may go unused.
    expires: Option<Micros>,
    expiry_timer: Option<TimerKey>,

    pub(crate) consumers: Consumers,
    /// Each unsettled delivery holds a share of its consumer's identity, or for a get of this token.
    cancelled: Vec<Weak<Identity>>,
    gets: Rc<()>,
    pub(crate) unacked: usize,
    pub(crate) counters: Counters,
    pub(crate) inbound: Bindings,
    /// Whether it is in the list of queues to run.
    pub(crate) is_runnable: bool,
    /// The last routing that reached it.
    pub(crate) reached_in: u64,
}

impl Common {
    pub(super) fn new(
        id: QueueId,
        vhost: &Vhost,
        owner: Option<ConnectionId>,
        kind: QueueKind,
        spec: QueueSpec,
    ) -> Self {
        Self {
            id,
            vhost: vhost.id,
            vhost_name: vhost.name.clone(),
            consumers: Consumers::new(spec.arguments.is_true("x-single-active-consumer")),
            spec,
            kind,
            owner,
            is_reply_queue: false,
            policies: Matched::default(),
            settings: Settings::default(),
            consumer_timeout: 0,
            dead_letter_route: None,
            expires: None,
            expiry_timer: None,
            cancelled: Vec::new(),
            gets: Rc::default(),
            unacked: 0,
            counters: Counters::default(),
            inbound: Bindings::default(),
            is_runnable: false,
            reached_in: 0,
        }
    }

    pub(super) fn configure(&mut self, policies: Matched, settings: Settings, cx: &mut Context) {
        self.consumer_timeout = settings.span("consumer-timeout").unwrap_or(micros(cx.config.consumer_timeout));
        self.dead_letter_route = settings.text("dead-letter-exchange").map(|exchange| DeadLetterRoute {
            exchange: exchange.into(),
            routing_key: settings.text("dead-letter-routing-key").map(String::from),
        });
        self.expires = settings.span("expires");
        self.policies = policies;
        self.settings = settings;
        self.restart_expiry(cx);
    }

    pub(crate) fn resource(&self) -> Resource<'_> {
        Resource::queue(&self.spec.name, &self.vhost_name)
    }

    pub(super) fn timer(&self, timer: QueueTimer) -> Timer {
        Timer::Queue(self.id, timer)
    }

    /// Asks for a dispatch.
    #[inline]
    pub(crate) fn wake(&mut self, cx: &mut Context) {
        if !self.is_runnable {
            self.is_runnable = true;
            cx.work.runnable.push_back(self.id);
        }
    }

    /// Starts the count of `expires` afresh. It does not run while the queue has a consumer.
    pub(crate) fn restart_expiry(&mut self, cx: &mut Context) {
        self.stop_expiry(cx);
        if let Some(expires) = self.expires
            && self.consumers.len() == 0
        {
            self.expiry_timer = Some(cx.clock.timers.set(cx.clock.after(expires), Timer::QueueExpiry(self.id)));
        }
    }

    /// On a quorum queue only a get or a consumer counts as use.
    pub(crate) fn on_redeclare(&mut self, cx: &mut Context) {
        if self.kind != QueueKind::Quorum {
            self.restart_expiry(cx);
        }
    }

    pub(crate) fn stop_expiry(&mut self, cx: &mut Context) {
        cx.clock.timers.cancel(&mut self.expiry_timer);
    }

    #[inline]
    pub(crate) fn record(&self, message: &Message, step: impl FnOnce() -> Step, cx: &mut Context) {
        if cx.journeys.is_on() {
            let place = Place { vhost: Some(self.vhost), queue: Some(&self.spec.name), head: Some(&message.head) };
            cx.journeys.push(cx.clock.now, message.serial, place, step());
        }
    }

    #[inline]
    pub(super) fn count_arrival(&mut self, message: &Message, cx: &mut Context) {
        self.counters.enqueued += 1;
        message.charge(size_of::<Entry>());
        self.record(message, || Step::Routed, cx);
    }

    #[inline]
    pub(crate) fn count_ack(&mut self, message: &Message, cx: &mut Context) {
        self.counters.acked += 1;
        self.record(message, || Step::Acked, cx);
    }

    pub(super) fn count_requeue(&mut self, message: &Message, cx: &mut Context) {
        self.counters.requeued += 1;
        self.record(message, || Step::Requeued, cx);
    }

    pub(super) fn count_rejection(&mut self, message: &Message, cx: &mut Context) {
        self.counters.rejected += 1;
        self.record(message, || Step::Rejected, cx);
    }

    #[inline]
    pub(super) fn count_delivery(
        &mut self,
        to: Option<ConsumerId>,
        delivery: &Delivery,
        no_ack: bool,
        cx: &mut Context,
    ) {
        let Delivery { entry, redelivered, .. } = delivery;
        self.counters.delivered += 1;
        self.counters.redelivered += u64::from(*redelivered);
        let consumer = || to.map(|id| self.consumers[id].identity.tag.to_string());
        self.record(&entry.message, || Step::Delivered { consumer: consumer(), redelivered: *redelivered }, cx);
        if no_ack {
            self.count_ack(&entry.message, cx);
        } else {
            self.unacked += 1;
        }
    }

    /// Sends a message that has left the queue on its way to the dead-letter exchange, or drops it.
    pub(super) fn dead_letter(&mut self, message: &Message, reason: DeathReason, cx: &mut Context) {
        let Some(route) = &self.dead_letter_route else {
            self.counters.dropped += 1;
            return self.record(message, || Step::Dropped(reason), cx);
        };
        let own_key = route.routing_key.is_some().then(|| message.head.routing_key().into());
        let message = route.readdress(message, &self.spec.name, reason, cx.clock.unix_seconds());
        self.counters.dead_lettered += 1;
        self.record(&message, || Step::DeadLettered(reason), cx);
        let letter = DeadLetter { vhost: self.vhost, source: self.id, message, own_key, taken_by: Vec::new() };
        cx.work.dead_letters.push_back(letter);
    }

    /// For the types of queue that cannot serve a channel with a global prefetch.
    pub(super) fn check_no_global_prefetch(&self, channel: ChannelId, cx: &Context) -> Result {
        if cx.clients.channels[channel].global_prefetch > 0 {
            return Err(
                ConnectionError::NotImplemented.because(format!("{} does not support global qos", self.resource()))
            );
        }
        Ok(())
    }

    pub(super) fn add_consumer(&mut self, wanted: Subscription, terms: Terms, cx: &mut Context) -> ConsumerId {
        let channel = wanted.channel;
        let id = self.consumers.add(wanted, terms, cx.clients.next_turn());
        let identity = self.consumers[id].identity.clone();
        cx.clients.channels[channel].consumers.insert(identity.tag.clone(), (self.id, id));
        self.restart_expiry(cx);
        self.wake(cx);
        id
    }

    pub(super) fn remove_consumer(&mut self, id: ConsumerId, cx: &mut Context) -> Option<Consumer> {
        let consumer = self.consumers.remove(id)?;
        self.cancelled.retain(|identity| identity.strong_count() > 0);
        self.cancelled.push(Rc::downgrade(&consumer.identity));
        let channel = &mut cx.clients.channels[consumer.subscription.channel];
        channel.consumers.remove(&consumer.identity.tag);
        channel.reply_queue.take_if(|queue| *queue == self.id);
        channel.waiting.remove(&consumer.waiter(self.id));
        cx.clients.connections[channel.connection].waiting.remove(&consumer.waiter(self.id));
        self.restart_expiry(cx);
        self.wake(cx);
        Some(consumer)
    }

    /// How many gets and cancelled consumers still hold a delivery.
    pub(super) fn other_holders(&self) -> usize {
        let cancelled = self.cancelled.iter().filter(|identity| identity.strong_count() > 0);
        cancelled.count() + Rc::strong_count(&self.gets) - 1
    }

    /// Lets a consumer go on, now that what held it up may be over.
    #[inline]
    pub(crate) fn resume(&mut self, consumer: ConsumerId, cx: &mut Context) {
        if self.consumers.resume(consumer) {
            self.wake(cx);
        }
    }

    /// Gives a consumer back the credit that one delivery took.
    #[inline]
    pub(crate) fn return_credit(&mut self, id: ConsumerId, cx: &mut Context) {
        if let Some(consumer) = self.consumers.get_mut(id) {
            consumer.unacked -= 1;
            self.resume(id, cx);
        }
    }

    #[inline]
    pub(super) fn deliver(&mut self, id: ConsumerId, delivery: Delivery, cx: &mut Context) {
        let consumer = &mut self.consumers[id];
        let Subscription { channel, no_ack, .. } = consumer.subscription;
        consumer.last_turn = cx.clients.next_turn();
        consumer.unacked += usize::from(!no_ack);

        let state = &mut cx.clients.channels[channel];
        state.consumed += usize::from(!no_ack);
        let tag = state.next_delivery_tag();
        let head = delivery.head();
        cx.clients.send_message(channel, method::BASIC_DELIVER, head, &delivery.entry.message.body, |out| {
            out.short(&*consumer.identity.tag).u64(tag).u8(delivery.redelivered.into()).raw(head.address())
        });
        self.count_delivery(Some(id), &delivery, no_ack, cx);
        if !no_ack {
            self.await_ack(channel, tag, Some(id), delivery.entry, cx);
        }
    }

    pub(super) fn answer_get(
        &self,
        channel: ChannelId,
        delivery: Option<Delivery>,
        remaining: usize,
        no_ack: bool,
        cx: &mut Context,
    ) {
        let Some(delivery) = delivery else {
            return cx.clients.send(channel, method::BASIC_GET_EMPTY, |out| out.short(""));
        };
        let tag = cx.clients.channels[channel].next_delivery_tag();
        let head = delivery.head();
        cx.clients.send_message(channel, method::BASIC_GET_OK, head, &delivery.entry.message.body, |out| {
            out.u64(tag).u8(delivery.redelivered.into()).raw(head.address()).count(remaining)
        });
        if !no_ack {
            self.await_ack(channel, tag, None, delivery.entry, cx);
        }
    }

    #[inline]
    fn await_ack(&self, id: ChannelId, tag: u64, consumer: Option<ConsumerId>, entry: Entry, cx: &mut Context) {
        let consumer = consumer.map(|consumer| self.consumers[consumer].identity.clone());
        // No client can answer while the clock is being advanced, so its time starts when that ends.
        let since = cx.clock.horizon();
        let delivery =
            Unacked { queue: self.id, _get: consumer.is_none().then(|| self.gets.clone()), consumer, entry, since };
        let channel = &mut cx.clients.channels[id];
        cx.clock.timers.hasten(&mut channel.timeout_timer, self.deadline(&delivery), || Timer::ConsumerTimeout(id));
        channel.unacked.push(tag, delivery);
    }

    /// When a delivery times out, under the settings of the moment.
    #[inline]
    pub(crate) fn deadline(&self, delivery: &Unacked) -> Micros {
        let own = delivery.consumer.as_ref().and_then(|consumer| consumer.timeout);
        delivery.since.saturating_add(own.unwrap_or(self.consumer_timeout).max(1))
    }
}
