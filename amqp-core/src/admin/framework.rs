//! Declarations that the other crates of the framework make for themselves.

use super::{AdminError, RabbitAdmin};
use crate::{Binding, Connections, Topology, TopologyMode};

const MAX_KEPT_DESTINATIONS: usize = 1000;

impl Connections {
    pub fn admin(&self) -> RabbitAdmin {
        RabbitAdmin { connections: self.clone() }
    }

    /// Makes sure of the framework's own exchanges and queues. Where the app may not declare, an operator can have.
    pub async fn ensure(&self, topology: &Topology) -> Result<(), AdminError> {
        let admin = self.admin();
        if self.config().topology_mode != TopologyMode::Declare
            && admin.apply(topology, TopologyMode::Verify).await.is_ok()
        {
            return Ok(());
        }
        admin.apply(topology, TopologyMode::Declare).await
    }

    pub async fn bind(&self, binding: &Binding) -> Result<(), AdminError> {
        self.admin().apply(&binding.into(), TopologyMode::Declare).await
    }

    /// Has `topology` declared again after each reconnect, as far as that works.
    pub fn keep(&self, topology: impl Into<Topology>) {
        let kept = &mut self.context().declared.lock().best_effort;
        // A reconnect must not replay years of dead destinations. Those in use are kept again within a second.
        if kept.destination_count() >= MAX_KEPT_DESTINATIONS {
            *kept = Topology::new();
        }
        kept.merge(topology.into());
    }

    /// Declares a queue of the app's again, with its bindings. An auto-delete exchange may have gone with it.
    pub async fn redeclare_queue(&self, name: &str) -> Result<(), AdminError> {
        let mut topology = Topology::new();
        {
            let declared = self.context().declared.lock();
            let Some(queue) = declared.app.queue(name) else { return Ok(()) };
            topology.merge(queue.into());
            for binding in declared.app.bindings_to(name).chain(declared.best_effort.bindings_to(name)) {
                topology.merge(declared.app.exchange(&binding.source).map(Topology::from).unwrap_or_default());
                topology.merge(binding.into());
            }
        }
        self.admin().apply(&topology, self.config().topology_mode).await
    }
}
