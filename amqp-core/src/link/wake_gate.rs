//! lapin wakes a consumer for each delivery that it parses, and the two threads then take turns over one message at
//! a time. This holds those wake-ups until lapin has parsed all that it has read.

use std::{
    sync::Arc,
    task::{Context, Wake, Waker},
};

use futures::task::AtomicWaker;
use parking_lot::Mutex;

/// `Some` while it is shut, with the consumers that are owed a wake-up.
#[derive(Default)]
pub(super) struct WakeGate(Mutex<Option<Vec<Arc<Gated>>>>);

impl WakeGate {
    pub(super) fn shut(&self) {
        self.0.lock().get_or_insert_default();
    }

    pub(super) fn open(&self) {
        let held = self.0.lock().take();
        held.into_iter().flatten().for_each(|gated| gated.task.wake());
    }
}

struct Gated {
    gate: Arc<WakeGate>,
    task: AtomicWaker,
}

impl Wake for Gated {
    fn wake(self: Arc<Self>) {
        if let Some(held) = &mut *self.gate.0.lock() {
            return held.push(self.clone());
        }
        self.task.wake();
    }
}

/// The waker of one consumer.
pub(super) struct GatedWaker {
    gated: Arc<Gated>,
    waker: Waker,
}

impl GatedWaker {
    pub(super) fn new(gate: Arc<WakeGate>) -> Self {
        let gated = Arc::new(Gated { gate, task: AtomicWaker::new() });
        Self { waker: gated.clone().into(), gated }
    }

    /// A context that wakes `task` through the gate.
    pub(super) fn context(&self, task: &Waker) -> Context<'_> {
        self.gated.task.register(task);
        Context::from_waker(&self.waker)
    }
}
