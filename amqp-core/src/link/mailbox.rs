//! Carries a channel's returns, confirms and end from the socket to the task that publishes on it.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    task::{Context, Poll},
};

use futures::task::AtomicWaker;
use parking_lot::Mutex;

use crate::{BrokerError, wire::Signal};

#[derive(Default)]
pub(super) struct Mailbox {
    signals: Mutex<Vec<Signal>>,
    reader: AtomicWaker,
}

impl Mailbox {
    pub(super) fn post(&self, signals: impl IntoIterator<Item = Signal>) {
        self.signals.lock().extend(signals);
        self.reader.wake();
    }

    pub(super) fn take(&self) -> Vec<Signal> {
        std::mem::take(&mut self.signals.lock())
    }

    pub(super) fn poll(&self, cx: &Context<'_>) -> Poll<Vec<Signal>> {
        self.reader.register(cx.waker());
        Some(self.take()).filter(|signals| !signals.is_empty()).map_or(Poll::Pending, Poll::Ready)
    }
}

/// The mailboxes of one connection, by channel number.
#[derive(Default)]
pub(super) struct Mailboxes(Mutex<HashMap<u16, Weak<Mailbox>>>);

impl Mailboxes {
    /// Replaces that of an earlier channel with this number.
    pub(super) fn open(&self, channel: u16) -> Arc<Mailbox> {
        let mailbox = Arc::default();
        self.0.lock().insert(channel, Arc::downgrade(&mailbox));
        mailbox
    }

    /// Takes each signal to the mailbox of its channel.
    pub(super) fn deliver(&self, signals: &mut Vec<(u16, Signal)>) {
        let mut signals = signals.drain(..).peekable();
        while let Some(&(channel, _)) = signals.peek() {
            let run = std::iter::from_fn(|| Some(signals.next_if(|(next, _)| *next == channel)?.1));
            let mailbox = self.0.lock().get(&channel).and_then(Weak::upgrade);
            match mailbox {
                Some(mailbox) => mailbox.post(run),
                None => run.for_each(drop),
            }
        }
    }

    pub(super) fn close_all(&self, reason: &BrokerError) {
        let mailboxes = std::mem::take(&mut *self.0.lock());
        mailboxes.values().filter_map(Weak::upgrade).for_each(|mailbox| mailbox.post([Signal::Closed(reason.clone())]));
    }
}
