//! A message in a queue, on its way to a client, and with the client.

use std::rc::Rc;

use super::consumers::Identity;
use crate::QueuedMessage;
use crate::engine::QueueId;
use crate::engine::clock::{Micros, NEVER};
use crate::engine::message::{Head, Message};

/// A message's place in one queue.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) message: Rc<Message>,
    pub(super) position: u64,
    pub(crate) expires: Micros,
    /// How often it has come back.
    pub(super) returns: u32,
    /// How many of those count toward a delivery limit.
    pub(super) failures: u32,
}

impl Entry {
    #[inline]
    pub(super) fn new(message: Rc<Message>, position: u64) -> Self {
        Self { message, position, expires: NEVER, returns: 0, failures: 0 }
    }
}

/// An entry as a client is to see it.
pub(crate) struct Delivery {
    pub(crate) entry: Entry,
    pub(super) redelivered: bool,
    /// Takes the place of the message's own, where the queue adds headers.
    pub(super) head: Option<Head>,
}

impl Delivery {
    #[inline]
    pub(super) fn plain(entry: Entry) -> Self {
        Self { redelivered: entry.returns > 0, head: None, entry }
    }

    #[inline]
    pub(super) fn head(&self) -> &Head {
        self.head.as_ref().unwrap_or(&self.entry.message.head)
    }

    pub(crate) fn decode(&self) -> QueuedMessage {
        let message = self.head().decode(self.entry.message.body.clone());
        QueuedMessage { serial: self.entry.message.serial, redelivered: self.redelivered, message }
    }
}

/// A delivery that a channel has yet to settle.
#[derive(Clone)]
pub(crate) struct Unacked {
    /// The queue may be gone by the time this is settled, and so may the consumer.
    pub(crate) queue: QueueId,
    /// `None` for a get.
    pub(crate) consumer: Option<Rc<Identity>>,
    /// For a get, a share that lets the queue count it.
    pub(super) _get: Option<Rc<()>>,
    pub(crate) entry: Entry,
    /// When its time to be settled began.
    pub(crate) since: Micros,
}

impl Unacked {
    pub(crate) fn consumer_tag(&self) -> Option<&str> {
        self.consumer.as_ref().map(|consumer| &*consumer.tag)
    }

    /// Deliveries of the same group are settled by one command to their queue. Each get needs a command of its own.
    #[inline]
    pub(crate) fn group(&self) -> Option<(QueueId, u64)> {
        self.consumer.as_ref().map(|consumer| (self.queue, consumer.serial))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    Ack,
    Discard,
    /// From 4.3 on, a quorum queue counts only a `failed` delivery toward its limit.
    Requeue {
        failed: bool,
    },
    /// Its channel has closed.
    Abandon,
}
