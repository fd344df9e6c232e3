//! Rolling back a transaction without making a quorum queue drop what it received.

use std::{mem, sync::Arc};

use amqp_core::{BrokerError, wire::Incoming};
use amqp_transport::{Channel, Settlement};
use tokio::{runtime::Handle, task::JoinHandle};

use super::{History, copy::DELIVERY_COUNT, nears_delivery_limit, renew};
use crate::RabbitTemplate;

/// What a transaction has received that a plain rollback could lose or repeat.
#[derive(Default)]
pub(crate) struct AtRisk {
    /// The messages that their queues have counted returns of.
    counted: Vec<Incoming>,
    /// The tags of those that have a parked copy.
    parked: Vec<u64>,
}

impl AtRisk {
    pub(crate) fn note_received(&mut self, incoming: &Incoming) {
        if incoming.message.properties.headers.contains_key(DELIVERY_COUNT) {
            self.counted.push(incoming.clone());
        }
    }

    pub(crate) fn note_parked(&mut self, tag: u64) {
        self.counted.retain(|incoming| incoming.info.delivery_tag != tag);
        self.parked.push(tag);
    }

    /// Starts a task that rolls back, replaces the messages near their limit by copies, and closes the channel. `None`
    /// if there is no need or no way, so that closing the channel is all there is to do.
    pub(crate) fn roll_back(&mut self, template: &RabbitTemplate, channel: &Arc<Channel>) -> Option<JoinHandle<()>> {
        let at_risk = mem::take(self);
        if at_risk.counted.is_empty() && at_risk.parked.is_empty() {
            return None;
        }
        let task = template.0.shared.unsettled.start_task().ok()?;
        let template = template.clone();
        let channel = channel.clone();
        Some(Handle::try_current().ok()?.spawn(async move {
            // After an error, the close rolls back and returns the messages.
            let _ = at_risk.replace(&template, &channel).await;
            let _ = channel.close().await;
            drop(task);
        }))
    }

    async fn replace(self, template: &RabbitTemplate, channel: &Channel) -> Result<(), BrokerError> {
        channel.roll_back().await?;
        let mut replaced = self.parked;
        for incoming in &self.counted {
            let Incoming { message, info, .. } = incoming;
            if !nears_delivery_limit(template.connections(), message, info).await {
                continue;
            }
            if let Err(error) = renew(template, incoming.clone(), History::of(incoming)).await {
                tracing::warn!(queue = &*info.queue, %error, "cannot copy a message that is near its delivery limit");
                break;
            }
            replaced.push(info.delivery_tag);
        }
        for tag in replaced {
            channel.settle(tag, Settlement::Ack);
        }
        channel.commit().await
    }
}
