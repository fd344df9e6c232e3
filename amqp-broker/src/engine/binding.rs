//! Bindings, known to both of their ends.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use foldhash::HashSet;

use super::exchange::check_not_default;
use super::vhost::strip_line_ends;
use super::{ConnectionId, Engine, ExchangeId, QueueId, VhostId};
use crate::wire::{Result, table};
use crate::{Destination, Table};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Target {
    Queue(QueueId),
    Exchange(ExchangeId),
}

pub(super) struct Binding {
    pub(super) source: ExchangeId,
    pub(super) target: Target,
    pub(super) key: String,
    pub(super) arguments: Table,
    /// The arguments in a form that can be hashed.
    encoded: Vec<u8>,
}

pub(super) type Bindings = HashSet<Rc<Binding>>;

impl Binding {
    fn identity(&self) -> impl Eq + Hash {
        (self.source, self.target, &self.key, &self.encoded)
    }
}

impl PartialEq for Binding {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Binding {}

impl Hash for Binding {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl Engine {
    /// `client` is `None` for the broker's own controls, which may touch exclusive queues.
    pub(crate) fn bind(&mut self, vhost: VhostId, client: Option<ConnectionId>, binding: crate::Binding) -> Result {
        let binding = Rc::new(self.resolve_binding(vhost, binding)??);
        self.check_target_owner(&binding, client)?;
        self.check_local_random_binding(&binding)?;
        let source = &mut self.exchanges[binding.source];
        if !source.outbound.contains(&binding) {
            source.router.add(&binding)?;
            source.outbound.insert(binding.clone());
            if let Some(inbound) = self.inbound(binding.target) {
                inbound.insert(binding);
            }
        }
        Ok(())
    }

    pub(crate) fn unbind(&mut self, vhost: VhostId, client: Option<ConnectionId>, binding: crate::Binding) -> Result {
        if let Ok(binding) = self.resolve_binding(vhost, binding)?
            && self.exchanges[binding.source].outbound.contains(&binding)
        {
            self.check_target_owner(&binding, client)?;
            self.remove_bindings(vec![Rc::new(binding)]);
        }
        Ok(())
    }

    /// The inner error says that an end is missing, which an unbind ignores.
    fn resolve_binding(&self, vhost: VhostId, binding: crate::Binding) -> Result<Result<Binding>> {
        let host = &self.vhosts[vhost];
        let source = strip_line_ends(&binding.source);
        check_not_default(&source)?;
        let target = match &binding.destination {
            Destination::Queue(name) => host.find_queue(&strip_line_ends(name)).map(Target::Queue),
            Destination::Exchange(name) => {
                let name = strip_line_ends(name);
                check_not_default(&name)?;
                host.find_exchange(name.as_bytes()).map(Target::Exchange)
            }
        };
        let (source, target) = match (host.find_exchange(source.as_bytes()), target) {
            (Ok(source), Ok(target)) => (source, target),
            (Err(missing), _) | (_, Err(missing)) => return Ok(Err(missing)),
        };

        let arguments = binding.arguments.sorted();
        let mut encoded = Vec::new();
        table::encode(&arguments, &mut encoded);
        Ok(Ok(Binding { source, target, key: binding.routing_key, arguments, encoded }))
    }

    fn check_target_owner(&self, binding: &Binding, client: Option<ConnectionId>) -> Result {
        match binding.target {
            Target::Queue(queue) => self.check_owner(queue, client),
            Target::Exchange(_) => Ok(()),
        }
    }

    fn inbound(&mut self, target: Target) -> Option<&mut Bindings> {
        match target {
            Target::Queue(id) => self.queues.get_mut(id).map(|queue| &mut queue.inbound),
            Target::Exchange(id) => self.exchanges.get_mut(id).map(|exchange| &mut exchange.inbound),
        }
    }

    /// Removes bindings from whichever ends remain, and with them each auto-delete exchange that loses its last.
    pub(super) fn remove_bindings(&mut self, mut bindings: Vec<Rc<Binding>>) {
        while let Some(binding) = bindings.pop() {
            if let Some(inbound) = self.inbound(binding.target) {
                inbound.remove(&binding);
            }
            if let Some(source) = self.exchanges.get_mut(binding.source)
                && source.outbound.remove(&binding)
            {
                source.router.remove(&binding);
                if source.spec.auto_delete && source.outbound.is_empty() {
                    bindings.extend(self.detach_exchange(binding.source));
                }
            }
        }
    }
}
