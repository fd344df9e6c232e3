//! The callers that wait for the sends before them. A marker has a place in the order of sends, and holds up none.

use tokio::sync::oneshot;

/// Numbers the sends, and tells each marker when its time has come.
#[derive(Default)]
pub(super) struct Markers {
    next_number: u64,
    /// How many sends have no outcome yet.
    open: u64,
    flushes: Vec<Flush>,
    /// Each waits until no send below this number is left to write.
    writes: Vec<(u64, oneshot::Sender<u64>)>,
}

struct Flush {
    /// It waits for the sends below this number, of which `open` have no outcome yet.
    before: u64,
    open: u64,
    caller: oneshot::Sender<()>,
}

impl Markers {
    /// Gives a new send its number.
    pub(super) fn on_send(&mut self) -> u64 {
        let number = self.next_number;
        self.next_number += 1;
        self.open += 1;
        number
    }

    pub(super) fn add_flush(&mut self, caller: oneshot::Sender<()>) {
        if self.open == 0 {
            let _ = caller.send(());
            return;
        }
        // Callers that give up and ask again must not pile up behind one slow confirm.
        self.flushes.retain(|flush| !flush.caller.is_closed());
        self.flushes.push(Flush { before: self.next_number, open: self.open, caller });
    }

    pub(super) fn add_write(&mut self, caller: oneshot::Sender<u64>) {
        self.writes.push((self.next_number, caller));
    }

    pub(super) fn on_outcome(&mut self, number: u64) {
        self.open -= 1;
        let complete = self.flushes.extract_if(.., |flush| {
            if number < flush.before {
                flush.open -= 1;
            }
            flush.open == 0
        });
        for flush in complete {
            let _ = flush.caller.send(());
        }
    }

    /// `next` is the number of the next send to write, if one waits. The callers are told the link's capacity.
    pub(super) fn on_written(&mut self, next: Option<u64>, capacity: u64) {
        for (_, caller) in self.writes.extract_if(.., |(before, _)| next.is_none_or(|next| next >= *before)) {
            let _ = caller.send(capacity);
        }
    }
}
