//! Lifecycle events.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use amqp_core::{ConnectionRole, connection::ConnectionEvent};
use futures::{Stream, StreamExt, stream::BoxStream};
use tokio::sync::broadcast::{self, error::RecvError};

/// A reader that is further behind than this misses events.
const BUFFER: usize = 1024;

/// Something that happened to a connection or a listener.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A connection is open, and the topology has been declared on it.
    Connected {
        /// Which connection.
        role: ConnectionRole,
        /// The broker's address.
        address: String,
    },
    /// A connection was lost. It is being reopened.
    Disconnected {
        /// Which connection.
        role: ConnectionRole,
        /// Why.
        reason: String,
    },
    /// The broker blocks publishers.
    Blocked {
        /// The broker's reason.
        reason: String,
    },
    /// The broker takes publishes again.
    Unblocked,
    /// Part of the topology could not be declared after a reconnect. It is being retried.
    TopologyFailed {
        /// What failed, and why.
        reason: String,
    },
    /// A listener has subscribed to a queue.
    Consuming {
        /// The listener's id.
        listener: String,
        /// The queue.
        queue: String,
    },
    /// A listener has lost its subscription. It is resubscribing.
    Interrupted {
        /// The listener's id.
        listener: String,
        /// The queue.
        queue: String,
        /// Why.
        reason: String,
    },
    /// A listener has stopped on request, and its handlers have finished.
    Stopped {
        /// The listener's id.
        listener: String,
    },
    /// So many messages failed in a row that a listener has slowed to single trials.
    BreakerOpened {
        /// The listener's id.
        listener: String,
    },
    /// A trial succeeded, and the listener is back at full speed.
    BreakerClosed {
        /// The listener's id.
        listener: String,
    },
    /// A listener gave up on a message, and its recoverer has taken it.
    Parked {
        /// The listener's id.
        listener: String,
        /// The queue that it failed on.
        queue: String,
        /// The message's id.
        message_id: Option<String>,
        /// Why it failed.
        reason: String,
    },
    /// The stream was read too slowly, and this many events were skipped.
    Lagged(u64),
}

/// Where the connections and the listeners of one app tell what happens.
#[derive(Clone)]
pub(crate) struct EventBus(broadcast::Sender<Event>);

impl EventBus {
    pub(crate) fn new() -> Self {
        Self(broadcast::Sender::new(BUFFER))
    }

    pub(crate) fn subscribe(&self) -> Events {
        Events::new(self.0.subscribe())
    }

    pub(crate) fn emit(&self, event: Event) {
        // It fails only when nobody listens.
        let _ = self.0.send(event);
    }

    pub(crate) fn on_connection_event(&self, role: ConnectionRole, event: ConnectionEvent) {
        self.emit(match event {
            ConnectionEvent::Connected(address) => Event::Connected { role, address },
            ConnectionEvent::Disconnected(reason) => Event::Disconnected { role, reason },
            ConnectionEvent::Blocked(reason) => Event::Blocked { reason },
            ConnectionEvent::Unblocked => Event::Unblocked,
            ConnectionEvent::TopologyFailed(reason) => Event::TopologyFailed { reason },
        });
    }
}

/// The events from the moment of subscribing. It ends when the app or template is dropped.
pub struct Events(BoxStream<'static, Event>);

impl Events {
    fn new(receiver: broadcast::Receiver<Event>) -> Self {
        let events = futures::stream::unfold(receiver, async |mut receiver| match receiver.recv().await {
            Ok(event) => Some((event, receiver)),
            Err(RecvError::Lagged(skipped)) => Some((Event::Lagged(skipped), receiver)),
            Err(RecvError::Closed) => None,
        });
        Self(events.fuse().boxed())
    }

    /// The next event. Cancelling this loses none.
    pub async fn recv(&mut self) -> Option<Event> {
        self.0.next().await
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}
