//! Faults that a test can cause.

use crate::engine::channel::Channel;
use crate::engine::clock::TimerKey;
use crate::engine::connection::Phase;
use crate::engine::{ChannelId, ConnectionId, ConsumerId, Engine, VhostId};
use crate::wire::{Code, method};
use crate::{ConfirmMode, Keep, Stage};

#[derive(Default)]
pub(in crate::engine) struct Faults {
    pub(in crate::engine) refusing: bool,
    pub(in crate::engine) alarm: bool,
    pub(in crate::engine) confirm_mode: ConfirmMode,
    pub(in crate::engine) gather_timer: Option<TimerKey>,
    mute_at: Option<Stage>,
    nacks: usize,
}

impl Faults {
    /// Whether the publish at hand is to be discarded and nacked.
    #[inline]
    pub(in crate::engine) fn takes_nack(&mut self) -> bool {
        let counted = self.nacks > 0;
        self.nacks -= usize::from(counted);
        counted || self.confirm_mode == ConfirmMode::Nack
    }
}

impl Engine {
    /// The connection with this public id, or all of them.
    fn chosen(&self, serial: Option<u64>) -> Vec<ConnectionId> {
        let chosen = self.connections.iter().filter(|(_, state)| serial.is_none_or(|serial| state.serial == serial));
        chosen.map(|(id, _)| id).collect()
    }

    /// Applies `fault` to the chosen connections, and counts those that were open.
    fn afflict(&mut self, serial: Option<u64>, fault: impl Fn(&mut Self, ConnectionId)) -> usize {
        let chosen = self.chosen(serial);
        let open = chosen.iter().filter(|&&id| self.connections[id].phase == Phase::Running).count();
        chosen.into_iter().for_each(|id| fault(self, id));
        open
    }

    pub(crate) fn drop_connections(&mut self, serial: Option<u64>) -> usize {
        self.afflict(serial, |engine, id| {
            engine.connections[id].muted = false;
            engine.end_connection(id, Phase::Dropped);
        })
    }

    pub(crate) fn close_connections(&mut self, serial: Option<u64>, code: u16, reason: &str) -> usize {
        self.afflict(serial, |engine, id| engine.close_connection(id, &Code(code).because(reason), method::NONE))
    }

    pub(crate) fn mute_connections(&mut self, serial: Option<u64>) -> usize {
        self.afflict(serial, |engine, id| engine.connections[id].muted = true)
    }

    pub(crate) fn mute_at(&mut self, stage: Stage) {
        self.faults.mute_at = Some(stage);
    }

    pub(in crate::engine) fn mute_if_at(&mut self, id: ConnectionId, stage: Stage) {
        self.connections[id].muted |= self.faults.mute_at == Some(stage);
    }

    pub(crate) fn unmute_connections(&mut self) {
        self.faults.mute_at = None;
        for (id, connection) in self.connections.iter_mut().filter(|(_, connection)| connection.muted) {
            connection.muted = false;
            connection.wake(id, &mut self.woken);
            self.resumable.push(id);
        }
    }

    pub(crate) fn set_refusing(&mut self, refusing: bool) {
        self.faults.refusing = refusing;
    }

    pub(crate) fn set_alarm(&mut self, alarm: bool) {
        self.faults.alarm = alarm;
    }

    pub(crate) fn set_confirm_mode(&mut self, mode: ConfirmMode) {
        self.faults.confirm_mode = mode;
        self.send_gathered_confirms();
    }

    pub(crate) fn nack_next(&mut self, count: usize) {
        self.faults.nacks = count;
    }

    fn close_channels(&mut self, code: u16, chosen: impl Fn(&Self, ChannelId, &Channel) -> bool) -> usize {
        let open = self.channels.iter().filter(|(id, channel)| !channel.closing && chosen(self, *id, channel));
        let ids: Vec<_> = open.map(|(id, _)| id).collect();
        for &id in &ids {
            self.close_channel(id, &Code(code).because("closed by a fault control"), method::NONE);
        }
        ids.len()
    }

    pub(crate) fn close_numbered_channel(&mut self, connection: u64, number: u16, code: u16) -> usize {
        self.close_channels(code, |engine, _, channel| {
            channel.number == number && engine.connections[channel.connection].serial == connection
        })
    }

    pub(crate) fn close_publisher_channels(&mut self, vhost: VhostId, code: u16) -> usize {
        self.close_channels(code, |_, _, channel| channel.vhost == vhost && channel.published > 0)
    }

    fn consumers_of(&self, vhost: VhostId, queue: &str) -> Vec<ConsumerId> {
        self.vhosts[vhost].find_queue(queue).map(|id| self.queues[id].subscribers.all.clone()).unwrap_or_default()
    }

    pub(crate) fn close_consumer_channels(&mut self, vhost: VhostId, queue: &str, code: u16) -> usize {
        let channels: Vec<_> = self.consumers_of(vhost, queue).iter().map(|&id| self.consumers[id].channel).collect();
        self.close_channels(code, |_, id, _| channels.contains(&id))
    }

    pub(crate) fn cancel_consumers(&mut self, vhost: VhostId, queue: &str, tag: Option<&str>) -> usize {
        let mut consumers = self.consumers_of(vhost, queue);
        consumers.retain(|&id| tag.is_none_or(|tag| *self.consumers[id].tag == *tag));
        consumers.iter().for_each(|&id| self.revoke_consumer(id));
        consumers.len()
    }

    /// Closes every connection, as RabbitMQ does when it stops.
    pub(crate) fn shut_down(&mut self) {
        self.close_connections(
            None,
            Code::CONNECTION_FORCED.0,
            "broker forced connection closure with reason 'shutdown'",
        );
        self.afflict(None, |engine, id| {
            engine.connections[id].muted = false;
            engine.end_connection(id, Phase::Closed);
        });
    }

    pub(crate) fn restart(&mut self, keep: Keep) {
        self.shut_down();
        self.run_queues();
        let survives = |durable: bool| durable && keep == Keep::Durable;
        for id in self.queues.keys().collect::<Vec<_>>() {
            let queue = &mut self.queues[id];
            if !survives(queue.spec.durable) {
                self.remove_queue(id);
                continue;
            }
            if !queue.is_quorum() {
                queue.ready.retain(|message| message.traits.persistent);
            }
            self.restart_expiry(id);
            self.wake_queue(id);
        }
        let lost = self.exchanges.iter().filter(|(_, exchange)| !survives(exchange.spec.durable));
        for id in lost.map(|(id, _)| id).collect::<Vec<_>>() {
            self.remove_exchange(id);
        }
        if keep == Keep::Nothing {
            self.clock.timers.clear();
            for vhost in self.vhosts.keys().collect::<Vec<_>>() {
                self.vhosts[vhost].delayed.clear();
                self.add_built_in_exchanges(vhost);
            }
        }
    }
}
