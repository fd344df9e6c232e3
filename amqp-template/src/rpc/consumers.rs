//! The two ways a reply comes back.

use std::{
    sync::Arc,
    task::{Context, Poll, ready},
};

use amqp_core::{BrokerError, connection::Connections, time::Backoff, wire::Incoming};
use amqp_transport::{Channel, ConsumeOptions, Consumer};
use tokio::{sync::watch, task::AbortHandle};

use super::replies::{Replies, WayBack};

pub(crate) const DIRECT_REPLY_TO: &str = "amq.rabbitmq.reply-to";

/// A reply is of use only to a caller in this process, so there is nothing for the broker to keep.
async fn consume(channel: &Channel, queue: &str) -> Result<Consumer, BrokerError> {
    channel.consume(queue, &ConsumeOptions { no_ack: true, ..ConsumeOptions::default() }).await
}

/// Delivers replies until the consumer ends, and says why it did.
fn poll_replies(consumer: &mut Consumer, replies: &Replies, cx: &Context<'_>) -> Poll<BrokerError> {
    loop {
        match ready!(consumer.poll_next(cx)) {
            Ok(Some(delivery)) => replies.deliver(Incoming::decode(delivery, Arc::default()).message),
            Ok(None) => return Poll::Ready(BrokerError::Cancelled),
            Err(cause) => return Poll::Ready(cause),
        }
    }
}

/// The direct reply-to consumer of one publishing channel.
pub(crate) struct DirectReplies {
    consumer: Consumer,
    replies: Arc<Replies>,
    way_back: WayBack,
}

impl DirectReplies {
    pub(crate) async fn consume(channel: &Channel, replies: Arc<Replies>) -> Result<Self, BrokerError> {
        Ok(Self { consumer: consume(channel, DIRECT_REPLY_TO).await?, replies, way_back: WayBack::default() })
    }

    pub(crate) fn expect(&self, request: &str) {
        self.replies.expect_on(request, &self.way_back);
    }

    pub(crate) fn is_idle(&self) -> bool {
        Arc::strong_count(&self.way_back) == 1
    }

    /// Ready once the consumer has ended, and its callers have been told.
    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<()> {
        poll_replies(&mut self.consumer, &self.replies, cx).map(|cause| self.replies.fail_on(&self.way_back, &cause))
    }
}

/// The consumer of a named reply queue. It comes back after a reconnect, and finds the replies that waited there.
pub(super) struct NamedReplies {
    state: watch::Receiver<Option<Result<(), BrokerError>>>,
    task: AbortHandle,
}

impl NamedReplies {
    pub(super) fn spawn(connections: Connections, queue: &str, replies: Arc<Replies>) -> Self {
        let (queue, (report, state)) = (queue.to_owned(), watch::channel(None));
        let task = tokio::spawn(async move {
            let mut backoff = Backoff::default();
            loop {
                let subscribe = async {
                    let channel = connections.consuming().connected().await?.channel().await?;
                    Ok((consume(&channel, &queue).await?, channel))
                };
                let cause: BrokerError = match subscribe.await {
                    Ok((mut consumer, _channel)) => {
                        report.send_replace(Some(Ok(())));
                        backoff = Backoff::default();
                        std::future::poll_fn(|cx| poll_replies(&mut consumer, &replies, cx)).await
                    }
                    Err(cause) => cause,
                };
                report.send_replace(if cause.is_transient() { None } else { Some(Err(cause.clone())) });
                match cause {
                    BrokerError::Closed => return replies.fail_all(&cause),
                    BrokerError::Refused { code: 404, .. } => drop(connections.redeclare_queue(&queue).await),
                    _ => {}
                }
                backoff.pause().await;
            }
        });
        Self { state, task: task.abort_handle() }
    }

    /// Waits until the queue is consumed, or the broker has said that it cannot be.
    pub(super) fn consuming(&self) -> impl Future<Output = Result<(), BrokerError>> + use<> {
        let mut state = self.state.clone();
        async move {
            state.wait_for(Option::is_some).await.ok().and_then(|it| it.clone()).unwrap_or(Err(BrokerError::Closed))
        }
    }
}

impl Drop for NamedReplies {
    fn drop(&mut self) {
        self.task.abort();
    }
}
