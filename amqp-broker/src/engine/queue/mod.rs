//! Queues. What all of them have is in [`Common`], and each type's own state and rules are in a [`QueueType`].

mod arguments;
mod backlog;
mod classic;
mod common;
mod consumers;
mod delivery;
mod quorum;
mod ready;
mod settings;
mod stream;

use std::rc::Rc;

pub(crate) use self::arguments::{check_equivalent, check_new, kind_named_in, with_default_type};
pub(crate) use self::common::Common;
pub(crate) use self::consumers::{Consumer, Subscription};
pub(crate) use self::delivery::{Delivery, Entry, Outcome, Unacked};
pub(crate) use self::quorum::KeptDeadLetters;
pub(crate) use self::settings::Combine;
use self::settings::Settings;
pub(crate) use self::stream::{MAX_SEGMENT_BYTES, check_fits_stream, parse_age};
use super::clock::Micros;
use super::context::Context;
use super::message::Message;
use super::policy::{Level, Matched};
use super::vhost::Vhost;
use super::{ChannelId, ConnectionId, ConsumerId, QueueId};
use crate::config::Config;
use crate::wire::Result;
use crate::{QueueInfo, QueueKind, QueueSpec, Table};

/// The facts about a type of queue that are needed before one exists.
pub(crate) struct Description {
    /// What RabbitMQ's errors call it.
    pub(crate) module: &'static str,
    /// Such a queue is durable, shared, and named by its client.
    pub(crate) is_replicated: bool,
    /// A policy with one of these keys does not match such a queue.
    pub(crate) unsupported_policy_keys: &'static [&'static str],
    /// Its settings, and how a policy's value for each meets the argument's.
    settings: &'static [(&'static str, Combine)],
    create: fn(&Table, &Config) -> Box<dyn QueueType>,
}

pub(crate) fn describe(kind: QueueKind) -> &'static Description {
    match kind {
        QueueKind::Classic => &classic::DESCRIPTION,
        QueueKind::Quorum => &quorum::DESCRIPTION,
        QueueKind::Stream => &stream::DESCRIPTION,
    }
}

/// Who sends a message to a queue, and so whether anyone would hear of a refusal.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sender {
    Channel(ChannelId),
    /// A control, or a quorum queue that keeps its dead letters until they arrive.
    Listening,
    /// Any other dead-letter route, or a delayed exchange.
    Gone,
}

/// The conditions on a delete.
#[derive(Clone, Copy, Default)]
pub(crate) struct Conditions {
    pub(crate) if_unused: bool,
    pub(crate) if_empty: bool,
}

pub(crate) enum QueueTimer {
    HeadExpiry,
    DeadLetterRetry,
    DelayedRetry(Entry),
    Written,
    Retention,
}

/// What differs between classic queues, quorum queues and streams.
pub(crate) trait QueueType {
    /// Takes the settings that are in force, at the start and whenever its policies change.
    fn configure(&mut self, queue: &mut Common, cx: &mut Context);

    /// How many messages wait, and the size of their bodies.
    fn ready(&self) -> (usize, usize);

    /// The next `count` deliveries, which stay where they are.
    fn peek(&self, count: usize) -> Vec<Delivery>;

    /// False if the queue is full and refuses the message.
    fn enqueue(&mut self, queue: &mut Common, message: &Rc<Message>, sender: Sender, cx: &mut Context) -> bool;

    /// Delivers, expires and drops messages until the rest have to wait.
    fn dispatch(&mut self, queue: &mut Common, cx: &mut Context);

    fn subscribe(&mut self, queue: &mut Common, wanted: Subscription, cx: &mut Context) -> Result<ConsumerId>;

    /// Takes the next message, for a get.
    fn take(&mut self, queue: &mut Common, cx: &mut Context) -> Result<Option<Delivery>>;

    /// Deals with a delivery that was not acknowledged.
    fn take_back(&mut self, queue: &mut Common, entry: Entry, outcome: Outcome, cx: &mut Context);

    /// Gives the number of messages that were ready.
    fn purge(&mut self, queue: &mut Common, cx: &mut Context) -> Result<usize>;

    fn check_delete(&self, queue: &Common, conditions: Conditions) -> Result;

    /// Gives up its messages and timers. Gives the count for `delete-ok`.
    fn delete(&mut self, queue: &mut Common, cx: &mut Context) -> usize;

    fn on_timer(&mut self, queue: &mut Common, timer: QueueTimer, cx: &mut Context);

    fn on_unsubscribe(&mut self, _consumer: ConsumerId) {}

    /// Forgets what a restart of the broker loses.
    fn restart(&mut self) {}

    /// Whether a consumer has been sent all that there is for it.
    fn is_drained(&self) -> bool {
        self.ready().0 == 0
    }

    /// The consumer count of `declare-ok`.
    fn reported_consumers(&self, queue: &Common) -> usize {
        queue.consumers.len()
    }

    /// How long a command takes to reach its log, if a channel has to wait for that.
    fn write_time(&self) -> Option<Micros> {
        None
    }

    /// The order in which deliveries that are rejected together reach it, lowest first.
    fn rejection_rank(&self, _entry: &Entry) -> usize {
        0
    }

    fn kept_count(&self) -> usize {
        0
    }

    /// The dead letters that it keeps until they have arrived, if it does that.
    fn kept_dead_letters(&mut self) -> Option<&mut KeptDeadLetters> {
        None
    }
}

pub(crate) struct Queue {
    pub(crate) common: Common,
    pub(crate) typed: Box<dyn QueueType>,
}

impl Queue {
    /// The arguments have been checked for this kind of queue. It works once it has been [configured](Self::configure).
    pub(crate) fn new(
        id: QueueId,
        vhost: &Vhost,
        owner: Option<ConnectionId>,
        kind: QueueKind,
        spec: QueueSpec,
        config: &Config,
    ) -> Self {
        let typed = (describe(kind).create)(&spec.arguments, config);
        Self { common: Common::new(id, vhost, owner, kind, spec), typed }
    }

    pub(crate) fn configure(&mut self, policies: Matched, cx: &mut Context) {
        let common = &mut self.common;
        let settings = Settings::combine(describe(common.kind).settings, &common.spec.arguments, &policies);
        common.configure(policies, settings, cx);
        self.typed.configure(common, cx);
        common.wake(cx);
    }

    pub(crate) fn subscribe(&mut self, wanted: Subscription, cx: &mut Context) -> Result<ConsumerId> {
        arguments::check_consumer(self.common.resource(), self.common.kind, &wanted.arguments)?;
        self.typed.subscribe(&mut self.common, wanted, cx)
    }

    /// Takes a consumer off the queue and its channel. Its deliveries stay unsettled.
    pub(crate) fn unsubscribe(&mut self, id: ConsumerId, cx: &mut Context) -> Option<Consumer> {
        self.typed.on_unsubscribe(id);
        self.common.remove_consumer(id, cx)
    }

    /// Takes the next message, and counts it as delivered.
    pub(crate) fn take(&mut self, no_ack: bool, cx: &mut Context) -> Result<Option<Delivery>> {
        let delivery = self.typed.take(&mut self.common, cx)?;
        self.common.restart_expiry(cx);
        self.common.wake(cx);
        Ok(delivery.inspect(|delivery| self.common.count_delivery(None, delivery, no_ack, cx)))
    }

    /// Answers a `basic.get`.
    pub(crate) fn get(&mut self, channel: ChannelId, no_ack: bool, cx: &mut Context) -> Result {
        let delivery = self.take(no_ack, cx)?;
        let (remaining, _) = self.typed.ready();
        self.common.answer_get(channel, delivery, remaining, no_ack, cx);
        Ok(())
    }

    #[inline]
    pub(crate) fn settle(&mut self, entry: Entry, outcome: Outcome, cx: &mut Context) {
        self.common.unacked -= 1;
        if outcome == Outcome::Ack {
            self.common.count_ack(&entry.message, cx);
        } else {
            self.typed.take_back(&mut self.common, entry, outcome, cx);
        }
    }

    /// Whether it has no consumer, or nothing left for one.
    pub(crate) fn is_idle(&self) -> bool {
        self.common.consumers.len() == 0 || self.common.unacked == 0 && self.typed.is_drained()
    }

    pub(crate) fn describe(&self, cx: &Context) -> QueueInfo {
        let common = &self.common;
        let (ready, ready_bytes) = self.typed.ready();
        QueueInfo {
            spec: common.spec.clone(),
            kind: common.kind,
            owner: common.owner.map(|owner| cx.clients.connections[owner].serial),
            policy: common.policies.name(Level::Regular).map(String::from),
            operator_policy: common.policies.name(Level::Operator).map(String::from),
            effective_policy: common.policies.effective(),
            settings: common.settings.list(),
            ready,
            ready_bytes,
            unacked: common.unacked,
            kept_dead_letters: self.typed.kept_count(),
            consumers: common.consumers.len(),
            counters: common.counters,
        }
    }
}
