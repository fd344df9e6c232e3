//! Sends one message from the exit on: to its destination, round the ladder again, or to the parking queue.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, SystemTime},
};

use amqp_core::{AdminError, Clock, Message, Refusal, time::Backoff, wire::Incoming};
use amqp_transport::{Delivery, Settlement};
use tokio::sync::watch;

use super::{
    Ladder, MAX_DELAY,
    label::{self, Label},
    layout,
    senders::Senders,
    timing::{self, Descent},
};
use crate::{Returned, SendError, draft::Route, error::Failure, failed::undelivered_copy};

/// How long a message that has fallen through the ladder waits here before it goes round again.
const FALL_PAUSE: Duration = Duration::from_secs(5);
/// A destination that has refused a message for this long is given up on.
const LONGEST_REFUSAL: Duration = Duration::from_hours(24);

pub(super) struct Relay {
    pub(super) ladder: Arc<Ladder>,
    senders: Senders,
    closing: watch::Receiver<bool>,
    /// Set once the broker has refused the default exchange to this user.
    lacks_default_exchange: AtomicBool,
    /// Set when a message has come early, which may be for want of a level.
    pub(super) has_seen_early: AtomicBool,
}

/// A message as it was sent, with what the ladder knew of it.
pub(super) struct Waiting {
    message: Message,
    label: Label,
    descent: Descent,
}

impl Waiting {
    /// `None` if someone else has put it into the ladder.
    pub(super) fn read(delivery: Delivery) -> Option<Self> {
        let mut message = Incoming::decode(delivery, Arc::default()).message;
        let descent = Descent::new(&message.deaths(), label::names_a_level(&message));
        let label = Label::take_off(&mut message)?;
        Some(Self { message, label, descent })
    }

    pub(super) fn due(&self) -> SystemTime {
        self.label.due
    }
}

impl Relay {
    pub(super) fn new(ladder: Arc<Ladder>, closing: watch::Receiver<bool>) -> Self {
        Self {
            senders: Senders::new(ladder.clone()),
            ladder,
            closing,
            lacks_default_exchange: AtomicBool::new(false),
            has_seen_early: AtomicBool::new(false),
        }
    }

    /// Returns once the message is safe elsewhere. One that is rejected takes the fallback, which keeps a copy.
    pub(super) async fn pass_on(&self, waiting: Waiting) -> Settlement {
        if !self.time_left(&waiting).is_zero() {
            self.has_seen_early.store(true, Ordering::Relaxed);
            count("early");
            return self.send_round(&waiting, || self.ticks_left(&waiting)).await;
        }
        let error = match self.deliver(&waiting).await {
            Ok(()) => {
                count("delivered");
                return Settlement::Ack;
            }
            Err(error) => error,
        };
        let is_given_up = self.now(&waiting).duration_since(waiting.label.due).is_ok_and(|it| it > LONGEST_REFUSAL);
        let is_nack = matches!(error, SendError::Nacked { .. });
        if error.is_transient() && !(is_nack && is_given_up) {
            return self.back_off(&waiting).await;
        }
        if matches!(error, SendError::Refused { code: 403, .. }) && !self.ladder.connections.has_username() {
            // Another service may have the same name, and other rights. The fallback has the sender's binding.
            return Settlement::Reject;
        }
        match self.park(&waiting, &error).await {
            Ok(()) => Settlement::Ack,
            Err(SendError::Invalid { .. }) => Settlement::Reject,
            Err(_) => self.back_off(&waiting).await,
        }
    }

    async fn deliver(&self, Waiting { message, label, .. }: &Waiting) -> Result<(), SendError> {
        let is_to_queue = label.route.exchange.is_empty();
        if !is_to_queue || !self.lacks_default_exchange.load(Ordering::Relaxed) {
            match self.senders.send(&label.route, message, label.mandatory).await {
                Err(SendError::Refused { code: 403, .. }) if is_to_queue => {
                    self.lacks_default_exchange.store(true, Ordering::Relaxed);
                }
                sent => return sent,
            }
        }
        let (queue, mut marked) = (&label.route.routing_key, message.clone());
        label::mark_as_direct(&mut marked, &self.ladder.layout, queue);
        match self.send_direct(queue, &marked).await {
            Err(SendError::Unroutable(_)) if !label.mandatory => Ok(()),
            sent => sent,
        }
    }

    /// Sends to a queue by the ladder's own exchange, which takes no right on the default one.
    async fn send_direct(&self, queue: &str, message: &Message) -> Result<(), SendError> {
        let Ladder { layout, bindings, .. } = &*self.ladder;
        let route = Route { exchange: layout.direct(), routing_key: queue.to_owned() };
        let bind_and_send = async || match bindings.ensure(layout.direct_binding(queue)).await {
            Ok(()) => self.senders.send(&route, message, true).await,
            Err(error) if error.refusal() == Some(Refusal::NoQueue) => {
                Err(SendError::Unroutable(Returned::no_queue(queue, message.clone()).into()))
            }
            Err(error) => Err(stopped(error, &route)),
        };
        match bind_and_send().await {
            // The queue may have been deleted and declared again.
            Err(SendError::Unroutable(_)) => bindings.forget(&layout.direct_binding(queue)),
            sent => return sent,
        }
        bind_and_send().await
    }

    async fn park(&self, Waiting { message, label, .. }: &Waiting, error: &SendError) -> Result<(), SendError> {
        let queue = self.ladder.layout.parking();
        let copy = undelivered_copy(message, &label.route, error);
        match self.send_direct(&queue, &copy).await {
            Err(SendError::Unroutable(_)) => {
                self.ladder.ensure_parking().await.map_err(|error| stopped(error, &label.route))?;
                self.send_direct(&queue, &copy).await?;
            }
            sent => sent?,
        }
        tracing::warn!(%error, queue, message_id = message.properties.message_id, "parked a delayed message");
        count("parked");
        Ok(())
    }

    async fn back_off(&self, waiting: &Waiting) -> Settlement {
        count("refused");
        let headers = &waiting.message.properties.headers;
        let has_one_queue =
            waiting.label.route.exchange.is_empty() && !headers.contains_key("CC") && !headers.contains_key("BCC");
        let wait = timing::backoff(waiting.label.due, self.now(waiting), has_one_queue);
        // The delay may have needed fewer levels. If this fails, so does the send, which is repeated.
        let _ = self.ladder.build(layout::top_level(wait)).await;
        self.send_round(waiting, || layout::ticks(wait)).await
    }

    /// Puts the message back into the ladder, however long that takes, unless that is refused. Handing it back would release it early.
    async fn send_round(&self, waiting: &Waiting, ticks: impl Fn() -> u32) -> Settlement {
        if waiting.descent.has_fallen_through {
            let mut closing = self.closing.clone();
            tokio::select! {
                biased;
                _ = closing.wait_for(|is_closing| *is_closing) => {}
                () = self.sleep(FALL_PAUSE.min(layout::level_wait(0) * ticks())) => {}
            }
        }
        let mut backoff = Backoff::default();
        loop {
            match self.enter(waiting, ticks()).await {
                Ok(()) => return Settlement::Ack,
                Err(SendError::Refused { code: 404, .. }) => {
                    self.ladder.forget();
                    let _ = self.ladder.build(ticks().max(1).ilog2()).await;
                }
                Err(error) if error.is_transient() => tracing::debug!(%error, "the ladder takes no message now"),
                Err(error) => {
                    let is_parked = self.park(waiting, &error).await.is_ok();
                    return if is_parked { Settlement::Ack } else { Settlement::Reject };
                }
            }
            backoff.pause().await;
        }
    }

    /// Sends a message that is in a level on for the rest of its delay.
    pub(super) async fn send_on(&self, waiting: &Waiting) -> Result<(), SendError> {
        self.enter(waiting, self.ticks_left(waiting)).await
    }

    async fn enter(&self, Waiting { message, label, .. }: &Waiting, ticks: u32) -> Result<(), SendError> {
        let route = Route { exchange: self.ladder.layout.entrance_for(ticks), ..label.route.clone() };
        let mut message = message.clone();
        label.put_on(&mut message, &self.ladder.layout, ticks);
        self.senders.send(&route, &message, true).await
    }

    fn clock(&self) -> &Clock {
        &self.ladder.connections.config().clock
    }

    fn now(&self, waiting: &Waiting) -> SystemTime {
        waiting.descent.now(self.clock().wall_time())
    }

    /// Another user's exit may be missing, so its message leaves nothing to be held.
    fn ticks_left(&self, waiting: &Waiting) -> u32 {
        let delay = self.time_left(waiting).min(MAX_DELAY);
        if waiting.label.user != self.ladder.user() {
            return layout::ticks(delay);
        }
        self.ladder.ticks_for(delay, waiting.message.body.len())
    }

    pub(super) fn time_left(&self, waiting: &Waiting) -> Duration {
        waiting.label.due.duration_since(self.now(waiting)).unwrap_or_default()
    }

    pub(super) async fn sleep(&self, wait: Duration) {
        self.clock().timeout_at(self.clock().deadline(wait), std::future::pending::<()>()).await;
    }
}

fn stopped(error: AdminError, route: &Route) -> SendError {
    Failure::Stopped(error.into_broker_error()).at(&route.exchange, &route.routing_key)
}

fn count(outcome: &'static str) {
    metrics::counter!("rabbitmq_delays_total", "outcome" => outcome).increment(1);
}
