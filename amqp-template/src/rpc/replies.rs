//! The requests that await a reply, by correlation id.

use std::{
    collections::BTreeMap,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use amqp_core::{BrokerError, Message};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::oneshot;

type Answer = Result<Message, BrokerError>;

/// Stands for the channel that a direct reply has to come back on. Its clones count the replies expected there.
pub(super) type WayBack = Arc<()>;

/// Ordered, so that callers who fail together are woken in the same order in every run.
#[derive(Default)]
pub(crate) struct Replies(Mutex<BTreeMap<String, Caller>>);

struct Caller {
    answer: oneshot::Sender<Answer>,
    way_back: Option<WayBack>,
}

impl Replies {
    pub(super) fn await_reply(&self, id: String) -> Awaited<'_> {
        let (answer, answered) = oneshot::channel();
        self.0.lock().insert(id.clone(), Caller { answer, way_back: None });
        Awaited { replies: self, id, answered }
    }

    pub(super) fn expect_on(&self, id: &str, way_back: &WayBack) {
        if let Some(caller) = self.0.lock().get_mut(id) {
            caller.way_back = Some(way_back.clone());
        }
    }

    pub(super) fn deliver(&self, reply: Message) {
        match reply.properties.correlation_id.as_ref().and_then(|id| self.0.lock().remove(id)) {
            Some(caller) => drop(caller.answer.send(Ok(reply))),
            None => tracing::debug!(id = reply.properties.correlation_id, "dropped a reply that nobody waits for"),
        }
    }

    pub(super) fn fail_on(&self, way_back: &WayBack, cause: &BrokerError) {
        self.fail(cause, |caller| caller.way_back.as_ref().is_some_and(|it| Arc::ptr_eq(it, way_back)));
    }

    pub(super) fn fail_all(&self, cause: &BrokerError) {
        self.fail(cause, |_| true);
    }

    fn fail(&self, cause: &BrokerError, is_lost: impl Fn(&Caller) -> bool) {
        for (_, caller) in self.0.lock().extract_if(.., |_, caller| is_lost(caller)) {
            let _ = caller.answer.send(Err(cause.clone()));
        }
    }
}

/// Withdraws the request when it is dropped.
pub(super) struct Awaited<'a> {
    replies: &'a Replies,
    id: String,
    answered: oneshot::Receiver<Answer>,
}

impl Future for Awaited<'_> {
    type Output = Answer;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Answer> {
        self.answered.poll_unpin(cx).map(|answer| answer.unwrap_or(Err(BrokerError::Closed)))
    }
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        self.replies.0.lock().remove(&self.id);
    }
}
