//! The local random exchange. On a single node, every queue is local.

use crate::engine::Engine;
use crate::engine::binding::{Binding, Target};
use crate::wire::{Failure, Result};

pub(super) const KIND: &str = "x-local-random";

impl Engine {
    /// Such an exchange binds only classic queues, and with no key.
    pub(in crate::engine) fn check_local_random_binding(&self, binding: &Binding) -> Result {
        Err(Failure::precondition(match binding.target {
            _ if self.exchanges[binding.source].spec.kind != KIND => return Ok(()),
            _ if !binding.key.is_empty() => format!("Non empty binding '{}' key not permitted", binding.key),
            Target::Exchange(_) => "Destination not found".into(),
            Target::Queue(queue) if self.queues[queue].is_quorum() => {
                "Queue type rabbit_quorum_queue not valid for this exchange type".into()
            }
            Target::Queue(_) => return Ok(()),
        }))
    }
}
