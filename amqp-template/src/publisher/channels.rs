//! The publisher's real channels.

use std::{
    collections::BTreeMap,
    sync::Arc,
    task::{Context, Poll, ready},
};

use amqp_core::{
    BrokerError,
    connection::{Connections, SupervisedConnection},
};
use amqp_transport::{Channel, Connection};
use tokio::time::Instant;

use super::{
    Entry,
    channel_state::ChannelId,
    engine::{Channels, Engine},
};
use crate::rpc::{DirectReplies, Replies};

/// A channel in confirm mode.
pub(super) struct OpenChannel {
    channel: Arc<Channel>,
    /// `None` once it has been replaced.
    connection: Option<Connection>,
    replies: Option<DirectReplies>,
    /// The engine has been told of its end.
    has_ended: bool,
}

impl OpenChannel {
    /// With `replies`, it also consumes the direct replies to the requests that it carries.
    pub(super) async fn open(connections: Connections, replies: Option<Arc<Replies>>) -> Result<Self, BrokerError> {
        let connection = connections.publishing().connected().await?;
        // A broker that blocks publishers would leave each attempt unanswered, and its channel number taken.
        connection.until_unblocked().await;
        let channel = connection.channel().await?;
        channel.select_confirms();
        let replies = match replies {
            Some(replies) => Some(DirectReplies::consume(&channel, replies).await?),
            None => None,
        };
        Ok(Self { channel: Arc::new(channel), connection: Some(connection), replies, has_ended: false })
    }
}

#[derive(Default)]
pub(super) struct OpenChannels {
    by_id: BTreeMap<ChannelId, OpenChannel>,
    last_id: ChannelId,
    /// The channel that was last written to, until it is flushed.
    unflushed: Option<ChannelId>,
}

impl OpenChannels {
    pub(super) fn add(&mut self, channel: OpenChannel) -> ChannelId {
        self.last_id += 1;
        self.by_id.insert(self.last_id, channel);
        self.last_id
    }

    pub(super) fn round_trip(&self, id: ChannelId) -> impl Future<Output = Result<(), BrokerError>> + use<> {
        let channel = self.by_id.get(&id).map(|open| open.channel.clone());
        async move { channel.ok_or(BrokerError::Closed)?.round_trip().await }
    }

    /// Has the engine move on from the channels of a connection that is being replaced.
    pub(super) fn retire_replaced(&mut self, publishing: &SupervisedConnection, engine: &mut Engine) {
        for (&id, open) in &mut self.by_id {
            if open.connection.take_if(|connection| !publishing.is_current(connection)).is_some() {
                engine.retire(id);
            }
        }
    }

    pub(super) fn flush(&mut self) {
        if let Some(open) = self.unflushed.take().and_then(|id| self.by_id.get(&id)) {
            open.channel.flush();
        }
    }

    /// Delivers replies, and tells the engine what the broker has said. Returns whether there was anything to tell.
    pub(super) fn poll_news(&mut self, cx: &Context<'_>, engine: &mut Engine, now: Instant) -> bool {
        let mut has_news = false;
        for (&id, open) in &mut self.by_id {
            if open.replies.as_mut().is_some_and(|replies| replies.poll(cx).is_ready()) {
                open.replies = None;
                engine.retire(id);
                has_news = true;
            }
            while !open.has_ended
                && let Poll::Ready(news) = open.channel.poll_notices(cx)
            {
                has_news = true;
                match news {
                    Ok(notices) => notices.into_iter().for_each(|notice| engine.on_notice(id, notice, now)),
                    Err(cause) => {
                        open.has_ended = true;
                        engine.on_closed(id, &cause, now);
                    }
                }
            }
        }
        has_news
    }
}

/// The channels during one poll of the publisher's task.
pub(super) struct Writing<'a, 'w> {
    pub(super) open: &'a mut OpenChannels,
    pub(super) cx: &'a Context<'w>,
}

impl Channels for Writing<'_, '_> {
    fn write(&mut self, id: ChannelId, entry: &Entry) -> Poll<Result<(), BrokerError>> {
        let Some(open) = self.open.by_id.get(&id) else { return Poll::Ready(Err(BrokerError::Closed)) };
        ready!(open.channel.poll_publish(self.cx, &entry.publication))?;
        if let (Some(replies), Some(request)) = (&open.replies, &entry.request) {
            replies.expect(request);
        }
        if self.open.unflushed != Some(id) {
            self.open.flush();
            self.open.unflushed = Some(id);
        }
        Poll::Ready(Ok(()))
    }

    fn awaits_replies(&self, id: ChannelId) -> bool {
        let replies = self.open.by_id.get(&id).and_then(|open| open.replies.as_ref());
        replies.is_some_and(|replies| !replies.is_idle())
    }

    fn close(&mut self, id: ChannelId) {
        self.open.by_id.remove(&id);
    }
}
