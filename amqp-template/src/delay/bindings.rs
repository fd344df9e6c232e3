//! The bindings from the ladder to destinations. Each is made once, and renewed away from the path of any send.

use std::{collections::BTreeMap, sync::Arc};

use amqp_core::{AdminError, Binding, Destination, connection::Connections};
use futures::StreamExt;
use parking_lot::Mutex;

/// How many renewals are under way at once.
const RENEWALS_AT_ONCE: usize = 2;

pub(super) struct Bindings {
    connections: Connections,
    /// By source and destination.
    known: Mutex<BTreeMap<(String, Destination), Known>>,
}

struct Known {
    binding: Arc<Made>,
    /// Whether a send has needed it since the last [`Bindings::forget_unused`].
    is_used: bool,
}

struct Made {
    binding: Binding,
    /// The epoch of the connections in which it was made. Sends to one destination wait here for the first of them.
    epoch: tokio::sync::Mutex<Option<u64>>,
}

impl Bindings {
    pub(super) fn new(connections: Connections) -> Self {
        Self { connections, known: Mutex::default() }
    }

    pub(super) async fn ensure(&self, binding: Binding) -> Result<(), AdminError> {
        let made = {
            let mut known = self.known.lock();
            let known = known.entry(key(&binding)).or_insert_with(|| Known {
                binding: Arc::new(Made { binding, epoch: tokio::sync::Mutex::default() }),
                is_used: true,
            });
            known.is_used = true;
            known.binding.clone()
        };
        let mut made_in = made.epoch.lock().await;
        let epoch = self.connections.epoch();
        if *made_in != Some(epoch) {
            self.connections.bind(&made.binding).await?;
            *made_in = Some(epoch);
        }
        Ok(())
    }

    /// Has the next [`ensure`](Self::ensure) of it ask the broker.
    pub(super) fn forget(&self, binding: &Binding) {
        self.known.lock().remove(&key(binding));
    }

    /// Forgets those that no send has needed since the last call, which keeps memory flat.
    pub(super) fn forget_unused(&self) {
        self.known.lock().retain(|_, known| std::mem::take(&mut known.is_used));
    }

    /// Makes all again: a destination that was deleted and declared anew has lost its binding.
    pub(super) async fn renew(&self) {
        let all: Vec<_> = self.known.lock().values().map(|known| known.binding.clone()).collect();
        let renew = |made: Arc<Made>| async move {
            if self.connections.bind(&made.binding).await.is_err() {
                self.forget(&made.binding);
            }
        };
        futures::stream::iter(all).for_each_concurrent(RENEWALS_AT_ONCE, renew).await;
    }
}

fn key(binding: &Binding) -> (String, Destination) {
    (binding.source.clone(), binding.destination.clone())
}
