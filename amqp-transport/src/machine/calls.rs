//! The calls of one channel that await their replies, or whose replies await their callers.

use crate::{Delivery, QueueCounts};

/// Names one call of a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CallId(u64);

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Reply {
    /// The broker agrees, and has no more to say.
    Done,
    Fetched(Box<Delivery>),
    Counts(QueueCounts),
}

struct Call {
    id: CallId,
    /// The method that answers it.
    expects: u32,
    reply: Option<Reply>,
    /// The caller is gone. The call stays until its reply comes, so that no later call takes that for its own.
    abandoned: bool,
}

#[derive(Default)]
pub(super) struct Calls {
    /// Oldest first.
    open: Vec<Call>,
    count: u64,
}

impl Calls {
    pub(super) fn start(&mut self, expects: u32) -> CallId {
        self.count += 1;
        let id = CallId(self.count);
        self.open.push(Call { id, expects, reply: None, abandoned: false });
        id
    }

    /// Gives `reply` to the oldest call that `method` answers. Returns it if nobody waits for it.
    ///
    /// RabbitMQ keeps the order only among calls of one kind, since a queue answers some of them itself.
    pub(super) fn answer(&mut self, method: u32, reply: Reply) -> Option<Reply> {
        let Some(index) = self.open.iter().position(|call| call.expects == method && call.reply.is_none()) else {
            return Some(reply);
        };
        if self.open[index].abandoned {
            self.open.remove(index);
            return Some(reply);
        }
        self.open[index].reply = Some(reply);
        None
    }

    /// Ends the call if its reply has come.
    pub(super) fn take_reply(&mut self, id: CallId) -> Option<Reply> {
        let index = self.open.iter().position(|call| call.id == id && call.reply.is_some())?;
        self.open.remove(index).reply
    }

    /// Returns the reply if it had come already.
    pub(super) fn abandon(&mut self, id: CallId) -> Option<Reply> {
        let reply = self.take_reply(id);
        if let Some(call) = self.open.iter_mut().find(|call| call.id == id) {
            call.abandoned = true;
        }
        reply
    }
}
