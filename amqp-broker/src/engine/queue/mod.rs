//! Queues: declaring, purging and deleting them.

mod arguments;
#[cfg(feature = "console")]
mod console;
mod consumers;
mod dispatch;
mod ready;
mod rules;
mod settle;

use std::rc::Rc;

use self::consumers::Subscribers;
pub(super) use self::consumers::{Consumer, Waiting};
pub(super) use self::ready::Entry;
use self::ready::Ready;
use self::rules::Rules;
pub(super) use self::settle::{Outcome, Unacked};
use super::binding::Bindings;
use super::clock::{Timer, TimerKey};
use super::equivalence::{check_field, check_names_exchange};
use super::message::Message;
use super::vhost::{Resource, strip_line_ends};
use super::{ConnectionId, Engine, QueueId, VhostId};
use crate::wire::{Code, Failure, Result};
use crate::{Counters, QueueKind, QueueSpec, Step};

pub(super) struct Queue {
    pub(super) vhost: VhostId,
    pub(super) spec: QueueSpec,
    pub(super) rules: Rules,
    pub(super) owner: Option<ConnectionId>,
    /// It stands behind a direct reply-to consumer, and only replies can reach it.
    pub(super) is_reply_queue: bool,
    pub(super) ready: Ready,
    pub(super) unacked: usize,
    pub(super) subscribers: Subscribers,
    pub(super) inbound: Bindings,
    pub(super) counters: Counters,
    /// Dead letters that the at-least-once strategy has yet to place.
    pub(super) undelivered: Vec<Rc<Message>>,
    /// A quorum queue that has gone over its limit refuses publishes until it is well under.
    refusing: bool,
    head_timer: Option<TimerKey>,
    expiry_timer: Option<TimerKey>,
    pub(super) retry_timer: Option<TimerKey>,
    pub(super) runnable: bool,
    pub(super) reached_in: u64,
}

impl Queue {
    pub(super) fn is_quorum(&self) -> bool {
        self.rules.kind == QueueKind::Quorum
    }
}

fn locked(queue: Resource<'_>) -> Failure {
    Code::RESOURCE_LOCKED.because(format!(
        "cannot obtain exclusive access to locked {queue}. It could be originally declared on another connection \
         or the exclusive property value does not match that of the original declaration."
    ))
}

impl Engine {
    pub(super) fn queue_resource(&self, id: QueueId) -> Resource<'_> {
        let queue = &self.queues[id];
        self.vhosts[queue.vhost].queue(&queue.spec.name)
    }

    /// `client` is `None` for the broker's own controls, which may touch exclusive queues.
    pub(super) fn check_owner(&self, id: QueueId, client: Option<ConnectionId>) -> Result {
        let queue = &self.queues[id];
        match (queue.owner, client) {
            _ if queue.is_reply_queue => Err(self.queue_resource(id).not_found()),
            (Some(owner), Some(client)) if owner != client => Err(locked(self.queue_resource(id))),
            _ => Ok(()),
        }
    }

    pub(super) fn open_queue(&self, vhost: VhostId, client: Option<ConnectionId>, name: &str) -> Result<QueueId> {
        let id = self.vhosts[vhost].find_queue(name)?;
        self.check_owner(id, client).map(|()| id)
    }

    pub(super) fn declare_queue(
        &mut self,
        vhost: VhostId,
        owner: Option<ConnectionId>,
        mut spec: QueueSpec,
    ) -> Result<QueueId> {
        spec.name = strip_line_ends(&spec.name);
        spec.durable &= owner.is_none();
        spec.arguments = arguments::with_default_type(spec.arguments);
        if spec.name.is_empty() {
            arguments::check_may_be_server_named(&spec.arguments)?;
            spec.name = self.random_name("amq.gen-");
        } else {
            self.vhosts[vhost].queue(&spec.name).check_not_reserved()?;
        }
        let host = &self.vhosts[vhost];
        let resource = host.queue(&spec.name);
        let id = if let Some(&id) = host.queues.get(spec.name.as_bytes()) {
            let current = &self.queues[id];
            if current.owner != owner {
                return Err(locked(resource));
            }
            check_field(resource, "durable", current.spec.durable, spec.durable)?;
            check_field(resource, "auto_delete", current.spec.auto_delete, spec.auto_delete)?;
            arguments::check_equivalent(resource, current.rules.kind, &current.spec.arguments, &spec.arguments)?;
            id
        } else {
            check_names_exchange(resource, &spec.arguments, "x-dead-letter-exchange")?;
            let kind = arguments::check(resource, &spec.arguments)?;
            self.check_properties(resource, kind, &spec, owner.is_some())?;
            self.add_queue(vhost, owner, kind, spec)
        };
        self.restart_expiry(id);
        Ok(id)
    }

    fn check_properties(&self, resource: Resource<'_>, kind: QueueKind, spec: &QueueSpec, exclusive: bool) -> Result {
        if self.config.rules_4_3 && !spec.durable && !exclusive {
            return Err(Code::INTERNAL_ERROR.because(
                "Feature `transient_nonexcl_queues` is deprecated.\nBy default, this feature is not permitted anymore.",
            ));
        }
        let properties =
            [("auto-delete", spec.auto_delete), ("exclusive-owner", exclusive), ("non-durable", !spec.durable)];
        match properties.iter().find(|(_, set)| *set && kind == QueueKind::Quorum) {
            Some((name, _)) => Err(Failure::precondition(format!("invalid property '{name}' for {resource}"))),
            None => Ok(()),
        }
    }

    pub(super) fn add_queue(
        &mut self,
        vhost: VhostId,
        owner: Option<ConnectionId>,
        kind: QueueKind,
        spec: QueueSpec,
    ) -> QueueId {
        let rules = Rules::new(kind, &spec.arguments, &self.config);
        let name = spec.name.as_bytes().into();
        let id = self.queues.insert(Queue {
            vhost,
            owner,
            is_reply_queue: false,
            ready: Ready::new(kind, rules.priorities),
            unacked: 0,
            subscribers: Subscribers::default(),
            inbound: Bindings::default(),
            counters: Counters::default(),
            undelivered: Vec::new(),
            refusing: false,
            head_timer: None,
            expiry_timer: None,
            retry_timer: None,
            runnable: false,
            reached_in: 0,
            rules,
            spec,
        });
        self.vhosts[vhost].queues.insert(name, id);
        if let Some(owner) = owner {
            self.connections[owner].exclusive_queues.insert(id);
        }
        id
    }

    /// Starts the `x-expires` count afresh. It does not run while the queue has a consumer.
    pub(super) fn restart_expiry(&mut self, id: QueueId) {
        let queue = &mut self.queues[id];
        self.clock.timers.cancel(&mut queue.expiry_timer);
        if let Some(expires) = queue.rules.expires.filter(|_| queue.subscribers.all.is_empty()) {
            queue.expiry_timer = Some(self.clock.timers.set(self.clock.after(expires), Timer::QueueExpiry(id)));
        }
    }

    pub(crate) fn purge_queue(&mut self, vhost: VhostId, client: Option<ConnectionId>, name: &str) -> Result<usize> {
        let id = self.open_queue(vhost, client, name)?;
        Ok(self.purge(id))
    }

    fn purge(&mut self, id: QueueId) -> usize {
        let queue = &mut self.queues[id];
        let count = queue.ready.len();
        queue.undelivered.clear();
        while let Some(entry) = self.queues[id].ready.pop() {
            self.record_in(id, &entry.message, || Step::Purged);
        }
        self.wake_queue(id);
        count
    }

    pub(crate) fn delete_queue(
        &mut self,
        vhost: VhostId,
        client: Option<ConnectionId>,
        name: &str,
        [if_unused, if_empty]: [bool; 2],
    ) -> Result<usize> {
        let Ok(id) = self.vhosts[vhost].find_queue(&strip_line_ends(name)) else { return Ok(0) };
        self.check_owner(id, client)?;
        let (queue, resource) = (&self.queues[id], self.queue_resource(id));
        if queue.is_quorum() && (if_unused || if_empty) {
            let flag = if if_unused { "if-unused" } else { "if-empty" };
            return Err(Code::NOT_IMPLEMENTED.because(format!(
                "cannot delete {resource}. queue.delete operations with {flag} flag set are not supported by quorum queues"
            )));
        }
        if if_empty && queue.ready.len() > 0 {
            return Err(Failure::precondition(format!("{resource} not empty")));
        }
        if if_unused && !queue.subscribers.all.is_empty() {
            return Err(Failure::precondition(format!("{resource} in use")));
        }
        Ok(self.remove_queue(id))
    }

    /// Gives the number of messages that were ready.
    pub(super) fn remove_queue(&mut self, id: QueueId) -> usize {
        let count = self.purge(id);
        let Some(mut queue) = self.queues.remove(id) else { return 0 };
        let host = &mut self.vhosts[queue.vhost];
        host.queues.remove(queue.spec.name.as_bytes());
        host.of_deleted_queues += queue.counters;
        for timer in [&mut queue.head_timer, &mut queue.expiry_timer, &mut queue.retry_timer] {
            self.clock.timers.cancel(timer);
        }
        if let Some(owner) = queue.owner.and_then(|owner| self.connections.get_mut(owner)) {
            owner.exclusive_queues.remove(&id);
        }
        for consumer in queue.subscribers.all {
            self.revoke_consumer(consumer);
        }
        self.remove_bindings(queue.inbound.into_iter().collect());
        count
    }
}
