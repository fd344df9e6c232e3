//! Declaring, opening, purging and deleting queues.

use super::{On, Scope};
use crate::engine::accounts::Right;
use crate::engine::equivalence::{check_field, check_names_exchange};
use crate::engine::queue::{self, Conditions, Queue};
use crate::engine::vhost::{Resource, strip_line_ends};
use crate::engine::{ConnectionId, QueueId, limits};
use crate::wire::properties::check_short;
use crate::wire::{ChannelError, ConnectionError, Failure, Result};
use crate::{QueueSpec, VhostLimit};

const DEAD_LETTER_EXCHANGE: &str = "x-dead-letter-exchange";

fn locked(queue: Resource<'_>) -> Failure {
    ChannelError::ResourceLocked.because(format!(
        "cannot obtain exclusive access to locked {queue}. It could be originally declared on another connection \
         or the exclusive property value does not match that of the original declaration."
    ))
}

impl Scope<'_> {
    pub(in crate::engine) fn check_owner(&self, id: QueueId) -> Result {
        let queue = &self.topology.queues[id].common;
        match (queue.owner, self.caller.connection) {
            _ if queue.is_reply_queue => Err(queue.resource().not_found()),
            (Some(owner), Some(caller)) if owner != caller => Err(locked(queue.resource())),
            _ => Ok(()),
        }
    }

    /// Finds a queue as a passive declare does, which needs no right.
    pub(crate) fn open_queue(&self, name: &str) -> Result<QueueId> {
        let id = self.host().find_queue(name)?;
        self.check_owner(id).map(|()| id)
    }

    /// Finds a queue that the caller may read, whoever owns it.
    pub(in crate::engine) fn find_readable(&mut self, name: &str) -> Result<QueueId> {
        self.check(Right::Read, On::Queue(name))?;
        self.host().find_queue(name)
    }

    pub(super) fn open_readable(&mut self, name: &str) -> Result<QueueId> {
        let id = self.find_readable(name)?;
        self.check_owner(id).map(|()| id)
    }

    /// Declares a queue that no connection owns, and gives its name.
    pub(crate) fn declare_shared_queue(&mut self, spec: QueueSpec) -> Result<String> {
        check_short("the queue name", &spec.name)?;
        spec.arguments.check()?;
        self.declare_queue(spec, None).map(|id| self.topology.queues[id].common.spec.name.clone())
    }

    pub(in crate::engine) fn declare_queue(&mut self, spec: QueueSpec, owner: Option<ConnectionId>) -> Result<QueueId> {
        let mut spec = queue::with_default_type(spec, owner.is_some(), self.host().default_queue_type);
        spec.durable &= owner.is_none();
        spec.name = self.choose_name(&spec)?;
        self.check(Right::Configure, On::Queue(&spec.name))?;
        let Some(&id) = self.host().queues.get(spec.name.as_bytes()) else { return self.create_queue(spec, owner) };

        let current = &mut self.topology.queues[id].common;
        let resource = current.resource();
        if current.owner != owner {
            return Err(locked(resource));
        }
        check_field(resource, "durable", current.spec.durable, spec.durable)?;
        check_field(resource, "auto_delete", current.spec.auto_delete, spec.auto_delete)?;
        queue::check_equivalent(resource, current.kind, &current.spec.arguments, &spec.arguments)?;
        current.on_redeclare(self.cx);
        Ok(id)
    }

    fn choose_name(&mut self, spec: &QueueSpec) -> Result<String> {
        let name = strip_line_ends(&spec.name);
        if !name.is_empty() {
            return self.host().queue(&name).check_not_reserved().map(|()| name);
        }
        let kind = queue::describe(queue::kind_named_in(&spec.arguments).unwrap_or_default());
        if kind.is_replicated {
            return Err(Failure::precondition(format!("Cannot declare a server-named queue for type {}", kind.module)));
        }
        Ok(self.cx.random_name("amq.gen-"))
    }

    fn create_queue(&mut self, spec: QueueSpec, owner: Option<ConnectionId>) -> Result<QueueId> {
        check_names_exchange(self.host().queue(&spec.name), &spec.arguments, DEAD_LETTER_EXCHANGE)?;
        if let Some(exchange) = spec.arguments.text(DEAD_LETTER_EXCHANGE) {
            self.check(Right::Read, On::Queue(&spec.name))?;
            self.check(Right::Write, On::Exchange(exchange))?;
        }
        let host = self.host();
        let kind = queue::check_new(host.queue(&spec.name), &spec, owner.is_some(), host.default_queue_type)?;
        if self.cx.config.rules_4_3 && !spec.durable && owner.is_none() {
            return Err(ConnectionError::Internal.because(
                "Feature `transient_nonexcl_queues` is deprecated.\nBy default, this feature is not permitted anymore.",
            ));
        }
        // The quick count takes in the queues of direct replies, so it can only be too high.
        let is_reached = |count: &dyn Fn() -> usize| limits::reached(&host.limits, VhostLimit::Queues, count);
        if is_reached(&|| host.queues.len()).is_some()
            && let Some(limit) = is_reached(&|| self.topology.queues_in(host.id).count())
        {
            return Err(Failure::precondition(format!(
                "cannot declare queue '{}': queue limit in vhost '{}' ({limit}) is reached",
                spec.name, host.name
            )));
        }
        Ok(self.topology.add_queue(self.caller.vhost, owner, kind, spec, self.cx))
    }

    pub(crate) fn purge_queue(&mut self, name: &str) -> Result<usize> {
        let id = self.open_readable(name)?;
        let Queue { common, typed } = &mut self.topology.queues[id];
        typed.purge(common, self.cx)
    }

    /// Gives the number of messages that were ready; `None` if there was no such queue.
    pub(crate) fn delete_queue(&mut self, name: &str, conditions: Conditions) -> Result<Option<usize>> {
        let name = strip_line_ends(name);
        self.check(Right::Configure, On::Queue(&name))?;
        let Ok(id) = self.host().find_queue(&name) else { return Ok(None) };
        self.check_owner(id)?;
        let queue = &self.topology.queues[id];
        queue.typed.check_delete(&queue.common, conditions)?;
        Ok(Some(self.topology.remove_queue(id, self.cx)))
    }
}
