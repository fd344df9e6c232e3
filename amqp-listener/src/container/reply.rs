//! Sends a handler's reply, and acks the request once that is confirmed.

use std::sync::Arc;

use amqp_core::{Message, time::Backoff};
use amqp_template::{PendingSend, SendBuilder};
use amqp_transport::Settlement;
use tracing::Instrument;

use super::Container;
use crate::{HandlerError, delivery::Job, listener::Route};

struct Reply {
    message: Message,
    route: Route,
    /// A caller may have gone away, but a `send_to` queue has to be there.
    to_caller: bool,
}

impl Container {
    /// Returns once the reply has its place in the order of sends. Without `acks`, the handler has settled.
    pub(super) async fn reply(self: &Arc<Self>, job: Job, mut message: Message, acks: bool) {
        let request = &job.message.properties;
        let caller = job.caller().map(Route::parse);
        let to_caller = caller.is_some();
        let Some(route) = caller.or_else(|| self.plan.send_to.clone()) else {
            if !self.warned_of_lost_reply.swap(true, std::sync::atomic::Ordering::Relaxed) {
                tracing::warn!(
                    listener = self.plan.id,
                    "replies to messages with no reply_to are dropped; set send_to to keep them"
                );
            }
            if acks {
                job.receipt.settle(Settlement::Ack);
            }
            return;
        };
        let id = request.correlation_id.as_ref().or(request.message_id.as_ref());
        message.properties.correlation_id = id.cloned().or(message.properties.correlation_id);
        // The handler may have returned the request itself.
        if message.properties.user_id == request.user_id {
            message.properties.user_id = None;
        }
        if message.properties.reply_to == request.reply_to {
            message.properties.reply_to = None;
        }
        let reply = Reply { message, route, to_caller };
        let pending = self.send(&reply).enqueue().await;
        tokio::spawn(self.clone().await_confirm(job, reply, pending, acks).in_current_span());
    }

    fn send(&self, Reply { message, route, to_caller }: &Reply) -> SendBuilder {
        let send = self.plan.template.send(&route.exchange, &route.routing_key, message.clone());
        if *to_caller { send.allow_unroutable() } else { send.mandatory() }
    }

    /// Only the reply is ever tried again, never the handler.
    async fn await_confirm(self: Arc<Self>, job: Job, reply: Reply, pending: PendingSend, acks: bool) {
        let mut sent = pending.await;
        if let Some(error) = sent.as_ref().err().filter(|error| error.is_transient()) {
            let (_unhealthy, mut backoff) =
                (self.note_stuck(format!("cannot send a reply: {error}")), Backoff::default());
            while sent.as_ref().is_err_and(|error| error.is_transient()) {
                backoff.pause().await;
                if !job.receipt.is_live() {
                    return;
                }
                sent = self.send(&reply).await;
            }
        }
        match sent {
            Err(error) if !reply.to_caller => {
                let error = HandlerError::fatal(format!("the handler succeeded, but its reply failed: {error}"));
                // Boxed, so that the task of every reply is not as large as this rare path.
                return Box::pin(self.recover(job, &error)).await;
            }
            Err(error) => {
                tracing::warn!(listener = self.plan.id, %error, "a reply cannot reach its caller, and is dropped")
            }
            Ok(()) => {}
        }
        if acks {
            job.receipt.settle(Settlement::Ack);
        }
    }
}
