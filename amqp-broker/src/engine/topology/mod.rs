//! Virtual hosts, exchanges and queues, and what happens between them. Nothing here asks who the caller is.

mod cascade;
mod routing;
mod settling;
mod vhosts;

use std::rc::Rc;

use slotmap::SlotMap;

use self::cascade::Cascade;
use self::routing::Routes;
pub(crate) use self::routing::{REPLY_TO, Route};
use super::binding::{Binding, Bindings, Target};
use super::context::Context;
use super::exchange::Exchange;
use super::policy::Subject;
use super::queue::{Queue, QueueTimer};
use super::vhost::Vhosts;
use super::{ConnectionId, ConsumerId, ExchangeId, QueueId, VhostId};
use crate::wire::{Result, Writer, method};
use crate::{ExchangeSpec, QueueKind, QueueSpec};

#[derive(Default)]
pub(crate) struct Topology {
    pub(crate) vhosts: Vhosts,
    pub(crate) exchanges: SlotMap<ExchangeId, Exchange>,
    pub(crate) queues: SlotMap<QueueId, Queue>,
    routes: Routes,
    cascade: Cascade,
}

impl Topology {
    /// Routes dead letters and delivers messages until no queue has more to do.
    #[inline]
    pub(crate) fn run(&mut self, cx: &mut Context) {
        loop {
            if !cx.work.dead_letters.is_empty() {
                self.route_dead_letters(cx);
            } else if let Some(id) = cx.work.runnable.pop_front() {
                if let Some(Queue { common, typed }) = self.queues.get_mut(id) {
                    common.is_runnable = false;
                    typed.dispatch(common, cx);
                }
            } else if let Some((channel, tag)) = cx.work.cancelled.pop_front() {
                if cx.clients.channels.get(channel).is_some_and(|channel| !channel.is_closing) {
                    cx.clients.send(channel, method::BASIC_CANCEL, |out| out.short(&*tag).u8(1));
                }
            } else {
                return;
            }
        }
    }

    pub(crate) fn on_queue_timer(&mut self, id: QueueId, timer: QueueTimer, cx: &mut Context) {
        if let Some(Queue { common, typed }) = self.queues.get_mut(id) {
            typed.on_timer(common, timer, cx);
        }
    }

    pub(crate) fn add_exchange(&mut self, vhost: VhostId, spec: ExchangeSpec) -> Result {
        let host = &mut self.vhosts[vhost];
        let name = spec.name.as_bytes().into();
        let policies = host.policies.matching(Subject::Exchange(&spec.name));
        let id = self.exchanges.insert(Exchange::new(vhost, spec, policies)?);
        host.exchanges.insert(name, id);
        Ok(())
    }

    pub(crate) fn remove_exchange(&mut self, id: ExchangeId) {
        let bindings = self.detach_exchange(id);
        self.remove_bindings(bindings);
    }

    /// Removes the exchange and the topic permissions on it, and gives the bindings that must follow it.
    fn detach_exchange(&mut self, id: ExchangeId) -> Vec<Rc<Binding>> {
        let Some(exchange) = self.exchanges.remove(id) else { return Vec::new() };
        let host = &mut self.vhosts[exchange.vhost];
        host.exchanges.remove(exchange.spec.name.as_bytes());
        host.topic_grants.clear_exchange(&exchange.spec.name);
        exchange.outbound.into_iter().chain(exchange.inbound).collect()
    }

    pub(crate) fn add_queue(
        &mut self,
        vhost: VhostId,
        owner: Option<ConnectionId>,
        kind: QueueKind,
        spec: QueueSpec,
        cx: &mut Context,
    ) -> QueueId {
        let host = &mut self.vhosts[vhost];
        let name = spec.name.as_bytes().into();
        let is_reply_queue = spec.name.starts_with(REPLY_TO);
        let policies =
            if is_reply_queue { Default::default() } else { host.policies.matching(Subject::Queue(&spec.name, kind)) };
        let id = self.queues.insert_with_key(|id| Queue::new(id, host, owner, kind, spec, &cx.config));
        self.queues[id].common.is_reply_queue = is_reply_queue;
        self.queues[id].configure(policies, cx);
        host.queues.insert(name, id);
        if let Some(owner) = owner {
            cx.clients.connections[owner].exclusive_queues.insert(id);
        }
        id
    }

    /// Gives the count for `delete-ok`.
    pub(crate) fn remove_queue(&mut self, id: QueueId, cx: &mut Context) -> usize {
        let Some(mut queue) = self.queues.remove(id) else { return 0 };
        for consumer in queue.common.consumers.ids() {
            revoke(&mut queue, consumer, cx);
        }
        let Queue { mut common, mut typed } = queue;
        let count = typed.delete(&mut common, cx);
        common.stop_expiry(cx);
        let host = &mut self.vhosts[common.vhost];
        host.queues.remove(common.spec.name.as_bytes());
        host.of_deleted_queues += common.counters;
        if let Some(owner) = common.owner.and_then(|owner| cx.clients.connections.get_mut(owner)) {
            owner.exclusive_queues.remove(&id);
        }
        self.remove_bindings(common.inbound.into_iter().collect());
        count
    }

    /// The queues of a virtual host, without those behind direct reply-to.
    pub(crate) fn queues_in(&self, vhost: VhostId) -> impl Iterator<Item = &Queue> {
        let all = self.vhosts[vhost].queues.values().map(|&id| &self.queues[id]);
        all.filter(|queue| !queue.common.is_reply_queue)
    }

    /// Ends a consumer as its client asks. Its deliveries stay unsettled.
    pub(crate) fn remove_consumer(&mut self, queue: QueueId, consumer: ConsumerId, cx: &mut Context) {
        if self.queues.get_mut(queue).and_then(|queue| queue.unsubscribe(consumer, cx)).is_some() {
            self.remove_if_abandoned(queue, cx);
        }
    }

    /// Ends a consumer from the broker's side.
    pub(crate) fn revoke_consumer(&mut self, queue: QueueId, consumer: ConsumerId, cx: &mut Context) {
        if self.queues.get_mut(queue).is_some_and(|queue| revoke(queue, consumer, cx)) {
            self.remove_if_abandoned(queue, cx);
        }
    }

    fn remove_if_abandoned(&mut self, id: QueueId, cx: &mut Context) {
        let queue = &self.queues[id].common;
        if queue.spec.auto_delete && queue.consumers.len() == 0 {
            self.remove_queue(id, cx);
        }
    }

    pub(crate) fn add_binding(&mut self, binding: Rc<Binding>) -> Result {
        let queue = match binding.target {
            Target::Queue(id) => Some(self.queues[id].common.kind),
            Target::Exchange(_) => None,
        };
        if self.exchanges[binding.source].add_binding(&binding, queue)?
            && let Some(inbound) = self.inbound(binding.target)
        {
            inbound.insert(binding);
        }
        Ok(())
    }

    /// Removes bindings from whichever ends remain, and with them each auto-delete exchange that loses its last.
    pub(crate) fn remove_bindings(&mut self, mut bindings: Vec<Rc<Binding>>) {
        while let Some(binding) = bindings.pop() {
            if let Some(inbound) = self.inbound(binding.target) {
                inbound.remove(&binding);
            }
            if let Some(source) = self.exchanges.get_mut(binding.source)
                && source.remove_binding(&binding)
                && source.spec.auto_delete
                && source.outbound.is_empty()
            {
                bindings.extend(self.detach_exchange(binding.source));
            }
        }
    }

    fn inbound(&mut self, target: Target) -> Option<&mut Bindings> {
        match target {
            Target::Queue(id) => self.queues.get_mut(id).map(|queue| &mut queue.common.inbound),
            Target::Exchange(id) => self.exchanges.get_mut(id).map(|exchange| &mut exchange.inbound),
        }
    }
}

/// Unsubscribes a consumer, and tells a client that can be told. False if it was gone already.
fn revoke(queue: &mut Queue, id: ConsumerId, cx: &mut Context) -> bool {
    let Some(consumer) = queue.unsubscribe(id, cx) else { return false };
    let channel = consumer.subscription.channel;
    if cx.clients.connection_of(channel).supports("consumer_cancel_notify") {
        cx.work.cancelled.push_back((channel, consumer.subscription.tag));
    }
    true
}
