//! The local random exchange. On a single node, every queue is local.

use crate::QueueKind;
use crate::engine::queue::describe;
use crate::wire::{Failure, Result};

pub(super) const KIND: &str = "x-local-random";

/// Such an exchange binds only classic queues, and with no key.
pub(super) fn check_binding(key: &str, queue: Option<QueueKind>) -> Result {
    Err(Failure::precondition(match queue {
        _ if !key.is_empty() => format!("Non empty binding '{key}' key not permitted"),
        None => "Destination not found".into(),
        Some(QueueKind::Classic) => return Ok(()),
        Some(kind) => format!("Queue type {} not valid for this exchange type", describe(kind).module),
    }))
}
