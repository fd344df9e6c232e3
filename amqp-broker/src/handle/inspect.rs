use super::BrokerHandle;
use super::Effect::{Change, Read};
use crate::{
    Binding, ChannelInfo, ConnectionInfo, ConsumerInfo, ControlError, Event, ExchangeInfo, Overview, QueueInfo,
    QueuedMessage,
};

/// Inspection. Lists are sorted by name or id.
impl BrokerHandle {
    /// Totals for this virtual host, with the broker's clock, memory and alarm.
    pub async fn overview(&self) -> Overview {
        self.in_vhost(Read, |engine, vhost| engine.overview(vhost)).await
    }

    /// The exchanges, built-in ones included.
    pub async fn exchanges(&self) -> Vec<ExchangeInfo> {
        self.in_vhost(Read, |engine, vhost| engine.list_exchanges(vhost)).await
    }

    /// The queues.
    pub async fn queues(&self) -> Vec<QueueInfo> {
        self.in_vhost(Read, |engine, vhost| engine.list_queues(vhost)).await
    }

    /// One queue, if it exists.
    pub async fn queue(&self, name: &str) -> Option<QueueInfo> {
        let name = name.to_owned();
        self.in_vhost(Read, move |engine, vhost| engine.queue_info(vhost, &name)).await
    }

    /// The bindings, without the implicit ones of the default exchange.
    pub async fn bindings(&self) -> Vec<Binding> {
        self.in_vhost(Read, |engine, vhost| engine.list_bindings(vhost)).await
    }

    /// The open connections, of every virtual host.
    pub async fn connections(&self) -> Vec<ConnectionInfo> {
        self.call(Read, |engine| engine.list_connections()).await
    }

    /// The open channels.
    pub async fn channels(&self) -> Vec<ChannelInfo> {
        self.in_vhost(Read, |engine, vhost| engine.list_channels(vhost)).await
    }

    /// The consumers, by queue and then by age.
    pub async fn consumers(&self) -> Vec<ConsumerInfo> {
        self.in_vhost(Read, |engine, vhost| engine.list_consumers(vhost)).await
    }

    /// The next `count` messages that `queue` would deliver. They stay where they are, unmarked.
    pub async fn peek(&self, queue: &str, count: usize) -> Result<Vec<QueuedMessage>, ControlError> {
        let queue = queue.to_owned();
        self.try_in_vhost(Read, move |engine, vhost| engine.scope(vhost, None).peek(&queue, count)).await
    }

    /// From now on, keeps the last `events` things that happen to messages. Zero turns the record off and empties it.
    pub async fn record_journeys(&self, events: usize) {
        self.call(Change, move |engine| engine.cx.journeys.set_capacity(events)).await;
    }

    /// The recorded events, oldest first.
    pub async fn events(&self) -> Vec<Event> {
        self.events_after(0).await
    }

    /// The recorded events that came after the one with this [index](Event::index).
    pub async fn events_after(&self, index: u64) -> Vec<Event> {
        self.in_vhost(Read, move |engine, vhost| engine.cx.journeys.events(vhost, |event| event.index > index)).await
    }

    /// The recorded events of messages with this `message_id`, oldest first.
    pub async fn journey(&self, message_id: &str) -> Vec<Event> {
        let id = Some(message_id.to_owned());
        self.in_vhost(Read, move |engine, vhost| engine.cx.journeys.events(vhost, |event| event.message_id == id)).await
    }
}
