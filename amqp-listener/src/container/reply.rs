//! Sends a handler's reply, and acks the request once that is confirmed.

use std::{sync::Arc, time::Duration};

use amqp_core::{Message, time::Backoff};
use amqp_template::{PendingSend, SendBuilder, SendError};
use tracing::Instrument;
use uuid::Uuid;

use super::{Container, Phase};
use crate::{HandlerError, delivery::Job, listener::Route};

/// A reply with no outcome by then is set aside.
const SLOW_CONFIRM: Duration = Duration::from_secs(1);
/// One full queue nacks a reply that the others have taken, so each repeat is a duplicate there.
const FIRST_PAUSE_AFTER_NACK: Duration = Duration::from_millis(500);
const LONGEST_PAUSE_AFTER_NACK: Duration = Duration::from_secs(30);

struct Reply {
    message: Message,
    route: Route,
    /// A caller may have gone away, but a `send_to` queue has to be there.
    to_caller: bool,
}

impl Reply {
    /// Why to keep it and send it again, if so.
    fn obstacle(&self, error: &SendError) -> Option<String> {
        // A caller can name any exchange. Only the default one is certainly the service's own business.
        if self.to_caller && self.route.exchange.is_empty() && matches!(error, SendError::Refused { code: 403, .. }) {
            return Some(format!("cannot send a reply: {error}. Grant the user the right to write to amq.default"));
        }
        error.is_transient().then(|| format!("cannot send a reply: {error}"))
    }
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
                self.ack(&job);
            }
            return;
        };
        let id = request.correlation_id.as_ref().or(request.message_id.as_ref());
        message.properties.correlation_id = id.cloned().or(message.properties.correlation_id);
        message.properties.message_id.get_or_insert_with(|| reply_id(&job));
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
    async fn await_confirm(self: Arc<Self>, job: Job, reply: Reply, mut pending: PendingSend, acks: bool) {
        let sent = match tokio::time::timeout(SLOW_CONFIRM, &mut pending).await {
            Ok(Ok(())) => Some(Ok(())),
            // Boxed, so that the task of every reply is not as large as these rare paths.
            Ok(failure) => Box::pin(self.keep_sending(&job, &reply, std::future::ready(failure), acks)).await,
            Err(_) => Box::pin(self.keep_sending(&job, &reply, pending, acks)).await,
        };
        match sent {
            None => return,
            Some(Ok(())) => {}
            Some(Err(error)) if reply.to_caller => {
                tracing::warn!(listener = self.plan.id, %error, "a reply cannot reach its caller, and is dropped")
            }
            Some(Err(error)) => {
                let error = HandlerError::fatal(format!("the handler succeeded, but its reply failed: {error}"));
                return Box::pin(self.recover(job, &error)).await;
            }
        }
        if acks {
            self.ack(&job);
        }
    }

    /// `None` if the request goes back to its queue, so that it will be answered again.
    async fn keep_sending(
        &self,
        job: &Job,
        reply: &Reply,
        first_try: impl Future<Output = Result<(), SendError>>,
        is_unsettled: bool,
    ) -> Option<Result<(), SendError>> {
        let _set_aside = is_unsettled.then(|| self.set_aside(&job.receipt, job.weight() + reply.message.body.len()));
        let mut sent = first_try.await;
        let Some(reason) = sent.as_ref().err().and_then(|error| reply.obstacle(error)) else { return Some(sent) };
        let _obstacle = self.note_obstacle(reason);
        let mut backoff = Backoff::default();
        let mut pause_after_nack = FIRST_PAUSE_AFTER_NACK;
        while let Err(error) = &sent
            && reply.obstacle(error).is_some()
        {
            let pause = async {
                if matches!(error, SendError::Nacked { .. }) {
                    let clock = &self.plan.clock;
                    clock.timeout_at(clock.deadline(pause_after_nack), std::future::pending::<()>()).await;
                    pause_after_nack = LONGEST_PAUSE_AFTER_NACK.min(2 * pause_after_nack);
                } else {
                    self.obstacles.pause(&mut backoff).await;
                }
            };
            tokio::select! {
                biased;
                () = job.receipt.died() => return None,
                // A right does not come by itself, so a stop does not wait for it.
                _ = self.phase_when(|phase| phase == Phase::Stopped), if !error.is_transient() => return None,
                () = pause => {}
            }
            sent = self.send(reply).await;
        }
        self.obstacles.note_cleared();
        Some(sent)
    }
}

/// It follows from the request's id, so that a request which is handled twice gives two replies with one id.
fn reply_id(request: &Job) -> String {
    let id = match &request.message.properties.message_id {
        Some(id) => Uuid::new_v5(&Uuid::NAMESPACE_OID, format!("reply\0{}\0{id}", request.info.queue).as_bytes()),
        None => Uuid::new_v4(),
    };
    id.to_string()
}
