//! The faults of the broker and the network.

use std::{mem::discriminant, time::Duration};

use amqp_broker::{Binding, ConfirmMode, Keep, Policy, QueueSpec};
use tokio::time::sleep;

use super::{
    World,
    setup::{REPLIES, WORK},
};
use crate::{Check, scenario::Fault, story::tell};

/// How long the client may take to be back at work after a fault: its longest back-off of 5 s, and a reconnect with
/// its declarations on the slowest link.
pub(super) const RECOVERY: Duration = Duration::from_secs(10);
/// The name of the queue, or of the policy, that refuses messages.
const FULL: &str = "full";
const CONNECTION_FORCED: u16 = 320;
const PRECONDITION_FAILED: u16 = 406;
/// For a publisher's channel, since RabbitMQ closes one with 406 only over a message that it did not take.
const INTERNAL_ERROR: u16 = 541;

impl World {
    /// Either side gives up on a silent peer within three heartbeats.
    pub(super) fn time_to_notice_silence(&self) -> Duration {
        self.scenario.setting.heartbeat * 3
    }

    /// Does nothing while a fault of the same kind lasts, since the end of one would end both.
    pub(super) async fn cause(&self, fault: Fault, lasts: Duration) {
        let kind = discriminant(&fault);
        if self.lasting_faults.borrow().contains(&kind) {
            return;
        }
        self.lasting_faults.borrow_mut().push(kind);
        tell!("FAULT: {fault:?} for {lasts:?}");
        let aftermath = match fault {
            Fault::MuteConnection(_) => self.time_to_notice_silence() + RECOVERY,
            _ => RECOVERY,
        };
        self.ledger().disrupt_for(lasts + aftermath);

        self.begin(fault).await;
        if !lasts.is_zero() {
            sleep(lasts).await;
            self.end(fault, lasts).await;
            tell!("{fault:?} is over");
        }
        self.lasting_faults.borrow_mut().retain(|other| *other != kind);
    }

    async fn begin(&self, fault: Fault) {
        let broker = &self.broker;
        let name_of = |queue: usize| self.scenario.queues[queue].name;
        match fault {
            Fault::DropConnection(place) => {
                if let Some(connection) = self.connection_at(place).await {
                    broker.drop_connection(connection).await;
                }
            }
            Fault::MuteConnection(place) => {
                if let Some(connection) = self.connection_at(place).await {
                    broker.mute_connection(connection).await;
                }
            }
            Fault::CloseConnections => _ = broker.close_connections(CONNECTION_FORCED, "by the operator").await,
            Fault::Outage => {
                broker.refuse_connections().await;
                broker.drop_connections().await;
            }
            Fault::RestartBroker => broker.restart(Keep::Durable).await,
            Fault::CloseConsumerChannels { queue } => {
                broker.close_consumer_channels(name_of(queue), PRECONDITION_FAILED).await;
            }
            Fault::ClosePublisherChannels => _ = broker.close_publisher_channels(INTERNAL_ERROR).await,
            Fault::CancelConsumers { queue } => _ = broker.cancel_consumers(name_of(queue)).await,
            Fault::MemoryAlarm => broker.set_alarm(true).await,
            Fault::Confirms(mode) => broker.set_confirm_mode(mode).await,
            Fault::FullNeighbour => self.bind_full_queue().await,
            Fault::FullQueue { queue } => {
                let policy = Policy::new(FULL, format!("^{}$", name_of(queue)));
                let policy = policy.set("max-length", 1).set("overflow", "reject-publish");
                broker.set_operator_policy(policy).await.expect("the policy is valid");
            }
        }
    }

    async fn end(&self, fault: Fault, lasted: Duration) {
        let broker = &self.broker;
        match fault {
            Fault::MuteConnection(_) => broker.unmute_connections().await,
            Fault::Outage => {
                if lasted >= Duration::from_secs(1) {
                    self.expect_none_ready().await;
                }
                broker.accept_connections().await;
            }
            Fault::MemoryAlarm => broker.set_alarm(false).await,
            Fault::Confirms(_) => broker.set_confirm_mode(ConfirmMode::Normal).await,
            Fault::FullNeighbour => _ = broker.delete_queue(FULL).await,
            Fault::FullQueue { .. } => _ = broker.clear_operator_policy(FULL).await,
            _ => {}
        }
    }

    async fn connection_at(&self, place: usize) -> Option<u64> {
        let connections = self.broker.connections().await;
        let connection = connections.get(place.checked_rem(connections.len())?)?;
        tell!("that is the connection {:?}", connection.name.as_deref().unwrap_or_default());
        Some(connection.id)
    }

    async fn bind_full_queue(&self) {
        let queue = QueueSpec::new(FULL)
            .argument("x-queue-type", "classic")
            .argument("x-max-length", 0)
            .argument("x-overflow", "reject-publish");
        self.broker.declare_queue(queue).await.expect("the queue is valid");
        let work = self.scenario.queues.iter().map(|queue| Binding::queue(WORK, FULL, queue.name));
        for binding in work.chain([Binding::queue(REPLIES, FULL, "")]) {
            self.broker.bind(binding).await.expect("the exchange is there");
        }
    }

    async fn expect_none_ready(&self) {
        let connections = self.broker.connections().await;
        for (process, app) in self.instances.iter().filter_map(|instance| instance.app()) {
            // A handshake that had begun before the outage goes through.
            let is_connected = connections.iter().any(|connection| process.owns(connection.name.as_deref()));
            let health = app.health();
            if !is_connected && (health.ready || health.reason.is_none()) {
                self.ledger().fail(Check::FalseHealth, format!("{} is ready with no connection", process.name));
            }
        }
    }
}
