//! The engine's state as plain data, in a stable order.

use std::time::Duration;

use crate::engine::binding::Target;
use crate::engine::connection::Phase;
use crate::engine::queue::Queue;
use crate::engine::{Engine, VhostId};
use crate::{Binding, ChannelInfo, ConnectionInfo, ConsumerInfo, Destination, ExchangeInfo, Overview, QueueInfo};

fn sorted<T, K: Ord>(items: impl Iterator<Item = T>, key: impl FnMut(&T) -> K) -> Vec<T> {
    let mut items: Vec<_> = items.collect();
    items.sort_by_cached_key(key);
    items
}

impl Engine {
    fn queues_in(&self, vhost: VhostId) -> impl Iterator<Item = &Queue> {
        self.vhosts[vhost].queues.values().map(|&id| &self.queues[id])
    }

    pub(crate) fn overview(&mut self, vhost: VhostId) -> Overview {
        let (alarm, host) = (self.is_alarmed(), &self.vhosts[vhost]);
        let mut overview = Overview {
            published: host.published,
            unroutable: host.unroutable,
            counters: host.of_deleted_queues,
            version: self.config.version(),
            memory: self.memory.bytes(),
            alarm,
            clock: Duration::from_micros(self.clock.now),
            advanced: Duration::from_micros(self.clock.advanced),
            ..Overview::default()
        };
        for queue in self.queues_in(vhost) {
            overview.counters += queue.counters;
            overview.ready += queue.ready.len();
            overview.unacked += queue.unacked;
        }
        overview
    }

    pub(crate) fn is_idle(&self, vhost: VhostId) -> bool {
        self.queues_in(vhost).all(|queue| queue.subscribers.all.is_empty() || queue.ready.len() + queue.unacked == 0)
    }

    fn describe_queue(&self, queue: &Queue) -> QueueInfo {
        QueueInfo {
            spec: queue.spec.clone(),
            kind: queue.rules.kind,
            owner: queue.owner.map(|owner| self.connections[owner].serial),
            ready: queue.ready.len(),
            ready_bytes: queue.ready.bytes(),
            unacked: queue.unacked,
            consumers: queue.subscribers.all.len(),
            counters: queue.counters,
        }
    }

    pub(crate) fn queue_info(&self, vhost: VhostId, name: &str) -> Option<QueueInfo> {
        self.open_queue(vhost, None, name).ok().map(|id| self.describe_queue(&self.queues[id]))
    }

    pub(crate) fn list_queues(&self, vhost: VhostId) -> Vec<QueueInfo> {
        let queues = self.queues_in(vhost).filter(|queue| !queue.is_reply_queue);
        sorted(queues.map(|queue| self.describe_queue(queue)), |queue| queue.spec.name.clone())
    }

    pub(crate) fn list_exchanges(&self, vhost: VhostId) -> Vec<ExchangeInfo> {
        let exchanges = self.vhosts[vhost].exchanges.values().map(|&id| &self.exchanges[id]);
        let described = exchanges.map(|exchange| ExchangeInfo {
            spec: exchange.spec.clone(),
            published: exchange.published,
            routed: exchange.routed,
            delayed: self.vhosts[vhost].delayed.get(&exchange.spec.name).copied().unwrap_or(0),
        });
        sorted(described, |exchange| exchange.spec.name.clone())
    }

    pub(crate) fn list_bindings(&self, vhost: VhostId) -> Vec<Binding> {
        let bindings = self.vhosts[vhost].exchanges.values().flat_map(|&id| &self.exchanges[id].outbound);
        let described = bindings.map(|binding| Binding {
            source: self.exchanges[binding.source].spec.name.clone(),
            destination: match binding.target {
                Target::Queue(id) => Destination::Queue(self.queues[id].spec.name.clone()),
                Target::Exchange(id) => Destination::Exchange(self.exchanges[id].spec.name.clone()),
            },
            routing_key: binding.key.clone(),
            arguments: binding.arguments.clone(),
        });
        sorted(described, |b| {
            (b.source.clone(), b.destination.clone(), b.routing_key.clone(), format!("{:?}", b.arguments))
        })
    }

    pub(crate) fn list_connections(&self) -> Vec<ConnectionInfo> {
        let open = self.connections.values().filter(|connection| connection.phase == Phase::Running);
        let described = open.map(|connection| ConnectionInfo {
            id: connection.serial,
            name: connection.client_properties.text("connection_name").map(String::from),
            peer: connection.peer,
            user: connection.user.clone(),
            vhost: self.vhosts[connection.vhost].name.to_string(),
            client_properties: connection.client_properties.clone(),
            channels: connection.channels.values().filter(|&&id| !self.channels[id].closing).count(),
            channel_max: connection.channel_max,
            frame_max: connection.frame_max,
            heartbeat: Duration::from_secs(connection.heartbeat_seconds.into()),
            blocked: connection.blocked,
            muted: connection.muted,
            connected_at: Duration::from_micros(connection.connected_at),
        });
        sorted(described, |connection| connection.id)
    }

    pub(crate) fn list_channels(&self, vhost: VhostId) -> Vec<ChannelInfo> {
        let open = self.channels.values().filter(|channel| channel.vhost == vhost && !channel.closing);
        let described = open.map(|channel| ChannelInfo {
            connection: self.connections[channel.connection].serial,
            number: channel.number,
            confirming: channel.confirms.is_some(),
            transactional: channel.transaction.is_some(),
            prefetch: channel.prefetch,
            global_prefetch: channel.global_prefetch,
            consumers: channel.consumers.len(),
            unacked: channel.unacked.len(),
            unconfirmed: channel.confirms.as_ref().map_or(0, |confirms| confirms.unsent()),
            published: channel.published,
        });
        sorted(described, |channel| (channel.connection, channel.number))
    }

    pub(crate) fn list_consumers(&self, vhost: VhostId) -> Vec<ConsumerInfo> {
        let queues = self.queues_in(vhost).filter(|queue| !queue.is_reply_queue);
        let described =
            queues.flat_map(|queue| queue.subscribers.all.iter().map(move |&id| (queue, id))).map(|(queue, id)| {
                let consumer = &self.consumers[id];
                let channel = &self.channels[consumer.channel];
                ConsumerInfo {
                    tag: consumer.tag.to_string(),
                    queue: queue.spec.name.clone(),
                    connection: self.connections[channel.connection].serial,
                    channel: channel.number,
                    prefetch: consumer.prefetch,
                    unacked: consumer.unacked,
                    no_ack: consumer.no_ack,
                    exclusive: consumer.exclusive,
                    active: queue.subscribers.active.is_none_or(|active| active == id),
                    arguments: consumer.arguments.clone(),
                }
            });
        sorted(described, |consumer| consumer.queue.clone())
    }
}
