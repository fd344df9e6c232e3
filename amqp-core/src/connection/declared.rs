//! The record of what is declared again after each reconnect, and declarations that are not recorded.

use super::Connections;
use crate::{AdminError, Binding, Queue, Topology, TopologyMode};

impl Connections {
    /// The queue as this app declared it.
    pub fn declared_queue(&self, name: &str) -> Option<Queue> {
        self.context().declared.lock().queue(name).cloned()
    }

    /// All that this app has declared.
    pub fn declared_topology(&self) -> Topology {
        self.context().declared.lock().clone()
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

    /// Whether the broker has an exchange of this name. Cancelling this is harmless.
    pub async fn has_exchange(&self, name: &str) -> Result<bool, AdminError> {
        self.admin().has_exchange(name).await
    }

    /// Declares a queue of the app's again, with its bindings. An auto-delete exchange may have gone with it.
    pub async fn redeclare_queue(&self, name: &str) -> Result<(), AdminError> {
        let mut topology = Topology::new();
        {
            let declared = self.context().declared.lock();
            let Some(queue) = declared.queue(name) else { return Ok(()) };
            topology.merge(queue.into());
            for binding in declared.bindings_to(name) {
                topology.merge(declared.exchange(&binding.source).map(Topology::from).unwrap_or_default());
                topology.merge(binding.into());
            }
        }
        self.admin().apply(&topology, self.config().topology_mode).await
    }
}
