//! Messages that have been held in crashes. A crash ends every listener of the app, so they take turns across all.

use std::sync::Arc;

use tokio::sync::{Mutex, MutexGuard};

/// One for each app.
#[derive(Default)]
pub(crate) struct Suspects {
    turn: Mutex<()>,
    /// Each [`Suspect`] holds a clone.
    held: Arc<()>,
}

/// Marks a delivery as a suspect's, for as long as a listener holds it.
#[derive(Clone)]
pub(crate) struct Suspect {
    _held: Arc<()>,
}

impl Suspects {
    pub(super) fn add(&self) -> Suspect {
        Suspect { _held: self.held.clone() }
    }

    pub(super) fn is_any_held(&self) -> bool {
        Arc::strong_count(&self.held) > 1
    }

    pub(super) async fn take_turn(&self) -> MutexGuard<'_, ()> {
        self.turn.lock().await
    }
}
