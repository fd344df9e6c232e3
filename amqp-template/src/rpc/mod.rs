//! Request/reply.

mod consumers;
mod remote_error;
mod replies;

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, OnceLock},
};

use amqp_core::{BrokerError, Message, time::deadline};
use consumers::NamedReplies;
pub(crate) use consumers::{DIRECT_REPLY_TO, DirectReplies};
use futures::{
    FutureExt,
    future::{BoxFuture, Either, select},
};
use parking_lot::Mutex;
pub use remote_error::RemoteError;
pub(crate) use replies::Replies;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    RabbitTemplate, RequestError, SendBuilder,
    draft::Route,
    message_id,
    publisher::Publisher,
    receive::{Decode, as_message, as_value},
    template::Shared,
    trace::record_error,
};

/// Marks a [`SendBuilder`] as a request whose reply is an `R`.
///
/// The reply is awaited for the configured `reply_timeout`, 5 s by default. A request with no route fails at once,
/// and so does one whose direct reply-to channel is lost. After a cancellation the handler may still run; its reply
/// is dropped.
pub struct Reply<R>(Decode<R>);

impl<R> fmt::Debug for Reply<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Reply")
    }
}

/// What requests need, each part made at its first use.
#[derive(Default)]
pub(crate) struct Requests {
    replies: Arc<Replies>,
    /// Direct reply-to works only on the channel that consumes it, so requests have their own publisher.
    direct: OnceLock<Publisher>,
    named: Mutex<HashMap<String, NamedReplies>>,
}

impl Requests {
    /// Waits until the broker has answered for every request so far. It does not wait for replies.
    pub(crate) async fn flush(&self) {
        if let Some(publisher) = self.direct.get() {
            publisher.flush().await;
        }
    }
}

impl Shared {
    /// The publisher of the requests that use direct reply-to.
    pub(crate) fn direct_publisher(&self) -> &Publisher {
        let Requests { replies, direct, .. } = &self.requests;
        direct.get_or_init(|| Publisher::spawn(self.ladder.clone(), Some(replies.clone())))
    }
}

impl RabbitTemplate {
    /// Sends a request and awaits its reply. See [`Reply`].
    pub fn send_and_receive(
        &self,
        exchange: impl AsRef<str>,
        routing_key: impl AsRef<str>,
        request: Message,
    ) -> SendBuilder<Reply<Message>> {
        self.send(exchange, routing_key, request).expecting(as_message)
    }

    /// Sends a value as a request, and converts its reply. See [`Reply`].
    pub fn convert_send_and_receive<R: DeserializeOwned>(
        &self,
        exchange: impl AsRef<str>,
        routing_key: impl AsRef<str>,
        request: &(impl Serialize + ?Sized),
    ) -> SendBuilder<Reply<R>> {
        self.convert_and_send(exchange, routing_key, request).expecting(as_value)
    }
}

impl SendBuilder {
    fn expecting<R>(self, decode: Decode<R>) -> SendBuilder<Reply<R>> {
        SendBuilder { template: self.template, draft: self.draft, kind: Reply(decode) }.mandatory()
    }
}

impl<R> SendBuilder<Reply<R>> {
    async fn request(self, span: &tracing::Span) -> Result<R, RequestError> {
        let Self { template, mut draft, kind: Reply(decode) } = self;
        let (shared, reply_queue) = (&template.0.shared, template.0.options.reply_queue.as_deref());
        let Requests { replies, named, .. } = &shared.requests;
        let timeout = draft.timeout.unwrap_or(shared.connections.config().template.reply_timeout);
        let (deadline, id) = (deadline(timeout), message_id::next());

        // Callers' own correlation ids may repeat, so ours travels and theirs is put back on the reply.
        let own_id = draft.message.as_mut().ok().and_then(|request| {
            request.properties.reply_to = Some(reply_queue.unwrap_or(DIRECT_REPLY_TO).to_owned());
            request.properties.correlation_id.replace(id.clone())
        });
        let Route { exchange, routing_key } = draft.route.clone();
        let awaited = replies.await_reply(id.clone());
        let publisher = match reply_queue {
            Some(queue) => {
                let spawn = || NamedReplies::spawn(shared.connections.clone(), queue, replies.clone());
                let consuming = named.lock().entry(queue.to_owned()).or_insert_with(spawn).consuming();
                let waited = tokio::time::timeout_at(deadline, consuming).await;
                waited.unwrap_or(Err(BrokerError::TimedOut(timeout))).map_err(RequestError::ReplyLost)?;
                &shared.publisher
            }
            None => shared.direct_publisher(),
        };
        let sent = draft.submit(&template, publisher, deadline, span.clone(), Some(id)).await;

        // The reply can come before the confirm, which may wait for a disk.
        let reply = match select(sent, awaited).await {
            Either::Left((sent, awaited)) => {
                sent?;
                tokio::time::timeout_at(deadline, awaited).await.map_err(|_| RequestError::Timeout {
                    exchange,
                    routing_key,
                    timeout,
                })?
            }
            Either::Right((Err(lost), sent)) => sent.await.map(|()| Err(lost))?,
            Either::Right((reply, _)) => reply,
        };
        let mut reply = reply.map_err(RequestError::ReplyLost)?;
        reply.properties.correlation_id = own_id.or(reply.properties.correlation_id);
        if RemoteError::is_in(&reply) {
            return Err(Box::new(template.decode_received(reply, RemoteError::from_reply)?).into());
        }
        Ok(template.decode_received(reply, decode)?)
    }
}

impl<R: Send + 'static> IntoFuture for SendBuilder<Reply<R>> {
    type Output = Result<R, RequestError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        async move {
            let span = self.draft.span("client");
            self.request(&span).await.inspect_err(|error| match error {
                RequestError::Send(_) => {}
                RequestError::Timeout { .. } => record_error(&span, "timeout"),
                RequestError::Remote(_) => record_error(&span, "remote"),
                _ => record_error(&span, "no_reply"),
            })
        }
        .boxed()
    }
}
