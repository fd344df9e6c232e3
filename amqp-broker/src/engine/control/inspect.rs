//! The engine's state as plain data, in a stable order.

use std::time::Duration;

use crate::engine::binding::Target;
use crate::engine::clients::Connection;
use crate::engine::queue::{Common, Consumer, Queue};
use crate::engine::{Engine, Level, VhostId};
use crate::{
    Binding, ChannelInfo, ConnectionInfo, ConsumerInfo, Destination, ExchangeInfo, Overview, QueueInfo, UserInfo,
};

fn sorted<T, K: Ord>(items: impl Iterator<Item = T>, key: impl FnMut(&T) -> K) -> Vec<T> {
    let mut items: Vec<_> = items.collect();
    items.sort_by_cached_key(key);
    items
}

impl Engine {
    /// With those behind direct reply-to.
    fn all_queues(&self, vhost: VhostId) -> impl Iterator<Item = &Queue> {
        self.topology.vhosts[vhost].queues.values().map(|&id| &self.topology.queues[id])
    }

    pub(crate) fn overview(&mut self, vhost: VhostId) -> Overview {
        let host = &self.topology.vhosts[vhost];
        let mut overview = Overview {
            published: host.published,
            unroutable: host.unroutable,
            counters: host.of_deleted_queues,
            version: self.cx.config.version(),
            memory: self.cx.memory.bytes(),
            alarm: self.cx.clients.alarm.is_raised(),
            clock: Duration::from_micros(self.cx.clock.now),
            advanced: Duration::from_micros(self.cx.clock.advanced),
            ..Overview::default()
        };
        for queue in self.all_queues(vhost) {
            overview.counters += queue.common.counters;
            overview.ready += queue.typed.ready().0;
            overview.unacked += queue.common.unacked;
        }
        overview
    }

    pub(crate) fn is_idle(&self, vhost: VhostId) -> bool {
        self.all_queues(vhost).all(Queue::is_idle)
    }

    #[cfg(feature = "console")]
    pub(crate) fn exchange_kinds(&self) -> Vec<&'static str> {
        crate::engine::exchange::kinds(&self.cx.config)
    }

    pub(crate) fn user_info(&self, name: &str) -> Option<UserInfo> {
        self.accounts.named(name).map(|user| user.describe(&self.topology.vhosts))
    }

    pub(crate) fn queue_info(&self, vhost: VhostId, name: &str) -> Option<QueueInfo> {
        let queue = &self.topology.queues[self.topology.vhosts[vhost].find_queue(name).ok()?];
        (!queue.common.is_reply_queue).then(|| queue.describe(&self.cx))
    }

    pub(crate) fn list_queues(&self, vhost: VhostId) -> Vec<QueueInfo> {
        sorted(self.topology.queues_in(vhost).map(|queue| queue.describe(&self.cx)), |queue| queue.spec.name.clone())
    }

    pub(crate) fn list_exchanges(&self, vhost: VhostId) -> Vec<ExchangeInfo> {
        let host = &self.topology.vhosts[vhost];
        let described = host.exchanges.values().map(|&id| &self.topology.exchanges[id]).map(|exchange| ExchangeInfo {
            spec: exchange.spec.clone(),
            policy: exchange.policies.name(Level::Regular).map(String::from),
            alternate: exchange.alternate.clone(),
            published: exchange.published,
            routed: exchange.routed,
            delayed: host.delayed.get(&exchange.spec.name).copied().unwrap_or(0),
        });
        sorted(described, |exchange| exchange.spec.name.clone())
    }

    pub(crate) fn list_bindings(&self, vhost: VhostId) -> Vec<Binding> {
        let exchanges = &self.topology.exchanges;
        let bindings = self.topology.vhosts[vhost].exchanges.values().flat_map(|&id| &exchanges[id].outbound);
        let described = bindings.map(|binding| Binding {
            source: exchanges[binding.source].spec.name.clone(),
            destination: match binding.target {
                Target::Queue(id) => Destination::Queue(self.topology.queues[id].common.spec.name.clone()),
                Target::Exchange(id) => Destination::Exchange(exchanges[id].spec.name.clone()),
            },
            routing_key: binding.key.clone(),
            arguments: binding.arguments.clone(),
        });
        sorted(described, |b| {
            (b.source.clone(), b.destination.clone(), b.routing_key.clone(), format!("{:?}", b.arguments))
        })
    }

    pub(crate) fn list_connections(&self) -> Vec<ConnectionInfo> {
        sorted(self.cx.clients.open_connections().map(|it| self.describe_connection(it)), |connection| connection.id)
    }

    fn describe_connection(&self, connection: &Connection) -> ConnectionInfo {
        ConnectionInfo {
            id: connection.serial,
            name: connection.client_properties.text("connection_name").map(String::from),
            peer: connection.peer,
            user: connection.user.clone(),
            vhost: self.topology.vhosts[connection.vhost].name.to_string(),
            client_properties: connection.client_properties.clone(),
            channels: connection.channels.values().filter(|&&id| !self.cx.clients.channels[id].is_closing).count(),
            channel_max: connection.channel_max,
            frame_max: connection.frame_max,
            heartbeat: Duration::from_secs(connection.heartbeat_seconds.into()),
            blocked: connection.is_blocked,
            muted: connection.is_muted,
            connected_at: Duration::from_micros(connection.connected_at),
        }
    }

    pub(crate) fn list_channels(&self, vhost: VhostId) -> Vec<ChannelInfo> {
        let clients = &self.cx.clients;
        let open = clients.channels.values().filter(|channel| channel.vhost == vhost && !channel.is_closing);
        let described = open.map(|channel| ChannelInfo {
            connection: clients.connections[channel.connection].serial,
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
        let queues = self.topology.queues_in(vhost).map(|queue| &queue.common);
        let described = queues.flat_map(|queue| queue.consumers.iter().map(|it| self.describe_consumer(queue, it)));
        sorted(described, |consumer| consumer.queue.clone())
    }

    /// What awaited consumers have yet to settle, and the gets on their connections, in all virtual hosts.
    pub(crate) fn unsettled_of_awaited_consumers(&self) -> usize {
        let channels = &self.cx.clients.channels;
        let all = self.topology.queues.values().flat_map(|queue| queue.common.consumers.iter());
        let consumers: Vec<_> = all.filter(|it| it.is_awaited()).collect();
        let connections: Vec<_> = consumers.iter().map(|it| channels[it.subscription.channel].connection).collect();

        let beside = channels.values().filter(|channel| connections.contains(&channel.connection));
        let gets = beside.flat_map(|channel| channel.unacked.values()).filter(|held| held.consumer.is_none());
        consumers.iter().map(|it| it.unacked).sum::<usize>() + gets.count()
    }

    fn describe_consumer(&self, queue: &Common, consumer: &Consumer) -> ConsumerInfo {
        let subscription = &consumer.subscription;
        ConsumerInfo {
            tag: subscription.tag.to_string(),
            queue: queue.spec.name.clone(),
            connection: self.cx.clients.connection_of(subscription.channel).serial,
            channel: self.cx.clients.channels[subscription.channel].number,
            prefetch: subscription.prefetch,
            unacked: consumer.unacked,
            no_ack: subscription.no_ack,
            exclusive: subscription.exclusive,
            active: queue.consumers.is_active(consumer.identity.id),
            arguments: subscription.arguments.clone(),
        }
    }
}
