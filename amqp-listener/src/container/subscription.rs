//! Keeps a listener subscribed to one queue, for as long as it should be.

use std::{sync::Arc, time::Duration};

use amqp_core::{
    BrokerError, Refusal, Table, Value,
    time::{Backoff, pause_after_short_life},
    wire::encode_table,
};
use amqp_template::{Event, SharedParts};
use amqp_transport::{Channel, ConsumeOptions, Consumer};
use tokio::time::Instant;

use super::{
    Container, Phase, outlasted,
    session::{Prepared, Session},
    window::Window,
};
use crate::listener::STREAM_OFFSET;

/// How long a pause or a stop waits for a consumer that is just starting.
const TIME_TO_START: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Status {
    /// Not subscribed, on request.
    Idle,
    Starting,
    Consuming,
    /// It was consuming. The first attempt to resubscribe is under way.
    Interrupted(String),
    /// The last attempt to subscribe failed.
    Failed(BrokerError),
}

pub(super) struct Subscription {
    pub(super) container: Arc<Container>,
    /// The position of its queue among the listener's.
    pub(super) index: usize,
    pub(super) window: Window,
    /// Whether it has lost a channel, and has had only returned messages since.
    pub(super) has_lost_channel: bool,
    /// Whether it has had a message that was never returned.
    pub(super) has_had_new_message: bool,
}

impl Subscription {
    pub(super) fn new(container: Arc<Container>, index: usize) -> Self {
        let window = Window::new(container.plan.key_of.is_some());
        Self { container, index, window, has_lost_channel: false, has_had_new_message: false }
    }

    pub(super) fn queue(&self) -> &str {
        &self.container.plan.queues[self.index]
    }

    pub(super) fn report(&self, status: Status) {
        self.container.statuses.send_modify(|statuses| statuses[self.index] = status);
    }

    /// The arguments of its next consumer.
    pub(super) fn arguments(&self) -> Table {
        let mut arguments = self.container.plan.consumer_arguments.clone();
        if let Some(offset) = &self.container.stream_offsets.lock()[self.index] {
            arguments.insert(STREAM_OFFSET, offset);
        }
        arguments
    }

    /// Its priority is `rank` above that of the listener's other consumers.
    pub(super) async fn consume(&self, channel: &Channel, rank: i64) -> Result<Consumer, BrokerError> {
        let mut arguments = self.arguments();
        if rank != 0 {
            let priority = arguments.get("x-priority").and_then(Value::as_i64).unwrap_or(0);
            arguments.insert("x-priority", priority.saturating_add(rank));
        }
        let arguments = encode_table(&arguments).map_err(BrokerError::Invalid)?;
        let options = ConsumeOptions { no_ack: false, exclusive: self.container.plan.exclusive, arguments };
        channel.consume(self.queue(), &options).await
    }

    /// Has the next consumer of a stream start at this offset or time.
    pub(super) fn resume_at(&self, position: Option<impl Into<Value>>) {
        if let Some(position) = position {
            self.container.stream_offsets.lock()[self.index] = Some(position.into());
        }
    }

    /// A message has come that was never returned, so all that were have been dealt with.
    pub(super) fn note_new_message(&mut self) {
        self.has_lost_channel = false;
        self.has_had_new_message = true;
        if self.window.cannot_renew() {
            self.container.renewal_failures.lock()[self.index] = None;
        }
    }

    pub(super) fn note_failed_renewal(&mut self, cause: String) {
        let reason = format!(
            "it takes one message at a time from queue '{}', since it cannot renew those that near the delivery \
             limit: {cause}",
            self.queue()
        );
        if self.container.renewal_failures.lock()[self.index].is_none() {
            tracing::error!(listener = self.container.plan.id, "{reason}");
        }
        self.window.note_failed_renewal();
        self.container.renewal_failures.lock()[self.index] = Some(reason);
    }

    pub(super) fn announce(&self) {
        let (listener, queue) = (self.container.plan.id.clone(), self.queue().to_owned());
        tracing::info!(listener, queue, "consuming");
        self.report(Status::Consuming);
        self.container.emit(Event::Consuming { listener, queue });
    }

    pub(super) async fn run(mut self) {
        let container = self.container.clone();
        while self.is_wanted().await {
            let Some(session) = self.subscribe().await else {
                self.report(Status::Idle);
                continue;
            };
            let (listener, queue, opened) = (container.plan.id.clone(), self.queue().to_owned(), Instant::now());
            self.announce();

            let connection = session.connection.clone();
            let ended = session.run(&mut self).await;
            let Err(error) = ended else {
                self.report(Status::Starting);
                continue;
            };
            self.has_lost_channel = true;
            let reason = match error.refusal() {
                Some(Refusal::ConsumerTimeout) => format!("{error}. {}", outlasted::ADVICE),
                _ => error.to_string(),
            };
            // The connection logs its own loss, once for all listeners.
            if connection.is_open() {
                tracing::warn!(listener, queue, reason, "the subscription ended; subscribing again");
            }
            self.report(Status::Interrupted(reason.clone()));
            container.emit(Event::Interrupted { listener, queue, reason });
            pause_after_short_life(opened).await;
        }
        container.renewal_failures.lock()[self.index] = None;
        self.report(Status::Idle);
    }

    /// Waits out a pause.
    async fn is_wanted(&self) -> bool {
        if *self.container.phase.borrow() == Phase::Paused {
            self.report(Status::Idle);
        }
        self.container.phase_when(|phase| phase != Phase::Paused).await == Phase::Running
    }

    /// `None` if the listener is paused or stopped first.
    async fn subscribe(&mut self) -> Option<Session> {
        let (mut backoff, mut logged) = (Backoff::default(), None);
        loop {
            let error = match self.subscribe_or_redeclare().await? {
                Ok(session) => return Some(session),
                Err(error) => error,
            };
            if matches!(error, BrokerError::Disconnected(_)) {
                backoff = Backoff::default();
            } else if logged.replace(error.code()) != Some(error.code()) {
                let (listener, queue) = (&self.container.plan.id, self.queue());
                tracing::warn!(listener, queue, %error, "cannot subscribe; trying again with back-off");
            }
            self.report(Status::Failed(error));
            self.container.unless_halted(Duration::ZERO, backoff.pause()).await?;
        }
    }

    async fn subscribe_or_redeclare(&mut self) -> Option<Result<Session, BrokerError>> {
        let container = self.container.clone();
        let connections = container.plan.template.connections();
        match self.open_session().await? {
            Err(error) if error.code() == Some(404) && connections.declared_queue(self.queue()).is_some() => {
                match container.unless_halted(Duration::ZERO, connections.redeclare_queue(self.queue())).await? {
                    Ok(()) => self.open_session().await,
                    Err(error) => Some(Err(error.into_broker_error())),
                }
            }
            opened => Some(opened),
        }
    }

    async fn open_session(&mut self) -> Option<Result<Session, BrokerError>> {
        let container = self.container.clone();
        match container.unless_halted(Duration::ZERO, Prepared::new(self)).await? {
            // Deliveries may be on their way, and only a session can give them back with care.
            Ok(prepared) => container.unless_halted(TIME_TO_START, prepared.start(self)).await,
            Err(error) => Some(Err(error)),
        }
    }
}

impl Container {
    /// Runs `work`, and cancels it `grace` after the listener is paused or stopped.
    async fn unless_halted<T>(&self, grace: Duration, work: impl Future<Output = T>) -> Option<T> {
        let halted = async {
            self.phase_when(|phase| phase != Phase::Running).await;
            if !grace.is_zero() {
                tokio::time::sleep(grace).await;
            }
        };
        tokio::select! {
            biased;
            () = halted => None,
            done = work => Some(done),
        }
    }
}
