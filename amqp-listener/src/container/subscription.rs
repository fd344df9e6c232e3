//! Keeps a listener subscribed to one queue, for as long as it should be.

use std::sync::Arc;

use amqp_core::{
    BrokerError, Table, Value,
    time::{Backoff, pause_after_short_life},
    wire::encode_table,
};
use amqp_template::{Event, SharedParts};
use amqp_transport::{Channel, ConsumeOptions, Consumer};
use tokio::time::Instant;

use super::{
    Container, Phase,
    session::{Pacing, Session},
};
use crate::listener::STREAM_OFFSET;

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
    pub(super) pacing: Pacing,
}

impl Subscription {
    pub(super) fn new(container: Arc<Container>, index: usize) -> Self {
        Self { container, index, pacing: Pacing::default() }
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

    pub(super) async fn consume(&self, channel: &Channel) -> Result<Consumer, BrokerError> {
        let arguments = encode_table(&self.arguments()).map_err(BrokerError::Invalid)?;
        let options = ConsumeOptions { no_ack: false, exclusive: self.container.plan.exclusive, arguments };
        channel.consume(self.queue(), &options).await
    }

    /// Has the next consumer of a stream start at this offset or time.
    pub(super) fn resume_at(&self, position: Option<impl Into<Value>>) {
        if let Some(position) = position {
            self.container.stream_offsets.lock()[self.index] = Some(position.into());
        }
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
            let session = tokio::select! {
                biased;
                _ = container.phase_when(|phase| phase != Phase::Running) => None,
                session = self.subscribe() => Some(session),
            };
            let Some(session) = session else {
                self.report(Status::Idle);
                continue;
            };
            let (listener, queue, opened) = (container.plan.id.clone(), self.queue().to_owned(), Instant::now());
            self.announce();

            let connection = session.connection.clone();
            let ended = session.run(&mut self).await;
            let Err(reason) = ended else {
                self.report(Status::Starting);
                continue;
            };
            // The connection logs its own loss, once for all listeners.
            if connection.is_open() {
                tracing::warn!(listener, queue, reason, "the subscription ended; subscribing again");
            }
            self.report(Status::Interrupted(reason.clone()));
            container.emit(Event::Interrupted { listener, queue, reason });
            pause_after_short_life(opened).await;
        }
        self.report(Status::Idle);
    }

    /// Waits out a pause.
    async fn is_wanted(&self) -> bool {
        if *self.container.phase.borrow() == Phase::Paused {
            self.report(Status::Idle);
        }
        self.container.phase_when(|phase| phase != Phase::Paused).await == Phase::Running
    }

    async fn subscribe(&self) -> Session {
        let (mut backoff, mut logged) = (Backoff::default(), None);
        loop {
            let error = match self.subscribe_or_redeclare().await {
                Ok(session) => return session,
                Err(error) => error,
            };
            if matches!(error, BrokerError::Disconnected(_)) {
                backoff = Backoff::default();
            } else if logged.replace(error.code()) != Some(error.code()) {
                let (listener, queue) = (&self.container.plan.id, self.queue());
                tracing::warn!(listener, queue, %error, "cannot subscribe; trying again with back-off");
            }
            self.report(Status::Failed(error));
            backoff.pause().await;
        }
    }

    async fn subscribe_or_redeclare(&self) -> Result<Session, BrokerError> {
        let connections = self.container.plan.template.connections();
        match Session::open(self).await {
            Err(error) if error.code() == Some(404) && connections.declared_queue(self.queue()).is_some() => {
                connections.redeclare_queue(self.queue()).await.map_err(amqp_core::AdminError::into_broker_error)?;
                Session::open(self).await
            }
            opened => opened,
        }
    }
}
