//! Faults that a test can cause. Those that give a number say how many open connections, channels or consumers they hit.

use crate::engine::clients::{Channel, Connection, Phase};
use crate::engine::{ChannelId, ConnectionId, Engine, QueueId, VhostId};
use crate::wire::{Close, method};
use crate::{ConfirmMode, Keep};

impl Engine {
    fn for_connections(
        &mut self,
        is_chosen: impl Fn(&Connection) -> bool,
        fault: impl Fn(&mut Self, ConnectionId),
    ) -> usize {
        let clients = &self.cx.clients;
        let open = clients.open_connections().filter(|connection| is_chosen(connection)).count();
        let chosen = clients.connections.iter().filter(|(_, connection)| is_chosen(connection));
        for id in chosen.map(|(id, _)| id).collect::<Vec<_>>() {
            fault(self, id);
        }
        open
    }

    pub(crate) fn drop_connections(&mut self, is_chosen: impl Fn(&Connection) -> bool) -> usize {
        self.for_connections(is_chosen, |engine, id| {
            engine.cx.clients.connections[id].is_muted = false;
            engine.end_connection(id, Phase::Dropped);
        })
    }

    pub(crate) fn close_connections(&mut self, is_chosen: impl Fn(&Connection) -> bool, close: Close<'_>) -> usize {
        self.for_connections(is_chosen, |engine, id| engine.close_connection(id, close, method::NONE))
    }

    pub(crate) fn mute_connections(&mut self, is_chosen: impl Fn(&Connection) -> bool) -> usize {
        self.for_connections(is_chosen, |engine, id| engine.cx.clients.connections[id].is_muted = true)
    }

    pub(crate) fn unmute_connections(&mut self) {
        self.cx.clients.mute_at = None;
        self.for_connections(
            |connection| connection.is_muted,
            |engine, id| {
                let clients = &mut engine.cx.clients;
                clients.connections[id].is_muted = false;
                clients.resumable.push(id);
                clients.wake(id);
            },
        );
    }

    pub(crate) fn set_confirm_mode(&mut self, mode: ConfirmMode) {
        self.cx.clients.confirming.mode = mode;
        self.cx.send_gathered_confirms();
    }

    fn close_channels(&mut self, code: u16, is_chosen: impl Fn(&Channel, &Connection) -> bool) -> usize {
        let clients = &self.cx.clients;
        let chosen =
            clients.channels.iter().filter(|(id, it)| !it.is_closing && is_chosen(it, clients.connection_of(*id)));
        let ids: Vec<ChannelId> = chosen.map(|(id, _)| id).collect();
        for &id in &ids {
            let close = Close { code, reason: "closed by a fault control" };
            self.topology.close_channel(id, close, method::NONE, &mut self.cx);
        }
        ids.len()
    }

    pub(crate) fn close_numbered_channel(&mut self, serial: u64, number: u16, code: u16) -> usize {
        self.close_channels(code, |channel, connection| channel.number == number && connection.serial == serial)
    }

    pub(crate) fn close_publisher_channels(&mut self, vhost: VhostId, code: u16) -> usize {
        self.close_channels(code, |channel, _| channel.vhost == vhost && channel.published > 0)
    }

    fn find_queue(&self, vhost: VhostId, name: &str) -> Option<QueueId> {
        self.topology.vhosts[vhost].find_queue(name).ok()
    }

    pub(crate) fn close_consumer_channels(&mut self, vhost: VhostId, queue: &str, code: u16) -> usize {
        let Some(queue) = self.find_queue(vhost, queue) else { return 0 };
        self.close_channels(code, |channel, _| channel.consumers.values().any(|&(consumed, _)| consumed == queue))
    }

    pub(crate) fn cancel_consumers(&mut self, vhost: VhostId, queue: &str, tag: Option<&str>) -> usize {
        let Some(queue) = self.find_queue(vhost, queue) else { return 0 };
        let all = self.topology.queues[queue].common.consumers.iter().map(|consumer| &consumer.identity);
        let chosen: Vec<_> = all.filter(|it| tag.is_none_or(|tag| *it.tag == *tag)).map(|it| it.id).collect();
        for &consumer in &chosen {
            self.topology.revoke_consumer(queue, consumer, &mut self.cx);
        }
        chosen.len()
    }

    /// Closes every connection, as RabbitMQ does when it stops.
    pub(crate) fn shut_down(&mut self) {
        self.close_connections(|_| true, Close::forced("broker forced connection closure with reason 'shutdown'"));
        self.for_connections(
            |_| true,
            |engine, id| {
                engine.cx.clients.connections[id].is_muted = false;
                engine.end_connection(id, Phase::Closed);
            },
        );
    }

    pub(crate) fn restart(&mut self, keep: Keep) {
        self.shut_down();
        self.topology.run(&mut self.cx);
        for vhost in self.topology.vhosts.ids() {
            self.topology.restart_vhost(vhost, keep, &mut self.cx);
        }
        if keep == Keep::Nothing {
            // This drops the messages that delayed exchanges hold.
            self.cx.clock.timers.clear();
        }
    }
}
