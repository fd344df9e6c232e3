//! The record of what is declared again after each reconnect.

use super::Connections;
use crate::{AdminError, Binding, Queue, Topology, TopologyMode};

#[derive(Clone, Default)]
pub(crate) struct Declared {
    /// The user's topology, which follows the configured mode.
    pub(crate) app: Topology,
    /// What is declared as far as that works. A binding is dropped from it once either of its ends is gone.
    pub(crate) optional: Topology,
}

impl Connections {
    /// The queue as this app declared it.
    pub fn declared_queue(&self, name: &str) -> Option<Queue> {
        self.context().declared.lock().app.queue(name).cloned()
    }

    /// All that this app has declared.
    pub fn declared_topology(&self) -> Topology {
        self.context().declared.lock().app.clone()
    }

    /// Makes sure of exchanges and queues that the app did not ask for itself, and keeps no record of them. Where the
    /// app is not to declare, they are first looked for, since an operator may have made them.
    ///
    /// If this is cancelled, they may still be declared.
    pub async fn ensure(&self, topology: &Topology) -> Result<(), AdminError> {
        let admin = self.admin();
        if self.config().topology_mode != TopologyMode::Declare
            && admin.apply(topology, TopologyMode::Verify).await.is_ok()
        {
            return Ok(());
        }
        admin.apply(topology, TopologyMode::Declare).await
    }

    /// Adds a binding whatever the configured mode is, and keeps no record of it. It may be added even if this is
    /// cancelled.
    pub async fn bind(&self, binding: &Binding) -> Result<(), AdminError> {
        self.admin().apply(&binding.into(), TopologyMode::Declare).await
    }

    /// Has `topology` declared after each reconnect, as far as that works. A failure does not count against health.
    pub fn keep_optional(&self, topology: Topology) {
        self.context().declared.lock().optional.merge(topology);
    }

    /// Undoes every [`keep_optional`](Self::keep_optional). Nothing is deleted on the broker.
    pub fn forget_optional(&self) {
        self.context().declared.lock().optional = Topology::new();
    }

    /// Declares a queue of the app's again, with its bindings. An auto-delete exchange may have gone with it.
    pub async fn redeclare_queue(&self, name: &str) -> Result<(), AdminError> {
        let mut topology = Topology::new();
        {
            let declared = self.context().declared.lock();
            let Some(queue) = declared.app.queue(name) else { return Ok(()) };
            topology.merge(queue.into());
            for binding in declared.app.bindings_to(name).chain(declared.optional.bindings_to(name)) {
                topology.merge(declared.app.exchange(&binding.source).map(Topology::from).unwrap_or_default());
                topology.merge(binding.into());
            }
        }
        self.admin().apply(&topology, self.config().topology_mode).await
    }
}
