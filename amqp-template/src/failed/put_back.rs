//! Giving up a message that was fetched, without making a quorum queue drop it.
//!
//! Such a queue counts each return of a message, and drops the message past its delivery limit. A copy starts at zero.

use std::{sync::Arc, time::Duration};

use amqp_core::{
    ConversionError, DeliveryInfo, Message,
    connection::{Connections, QueueType},
    time::Backoff,
    wire::Incoming,
};
use amqp_transport::{Channel, Settlement};

use super::{FailedMessage, History, LOWEST_LIMIT, copy::DELIVERY_COUNT, renew};
use crate::{RabbitTemplate, SendError, template::Inner};

/// The pause between tries to copy a message that is kept.
const COPY_PAUSE: Duration = Duration::from_secs(5);

/// Whether a quorum queue may drop the message if it is returned, and then once more by a crash.
pub(crate) async fn nears_delivery_limit(connections: &Connections, message: &Message, info: &DeliveryInfo) -> bool {
    let mut most_returns = i64::from(LOWEST_LIMIT - 1);
    if let Some(queue) = connections.declared_queue(&info.queue)
        && let Some(limit @ 0..) = queue.arguments.get("x-delivery-limit").and_then(|limit| limit.as_i64())
    {
        most_returns = most_returns.min(limit);
    }
    let returns = message.header::<i64>(DELIVERY_COUNT).ok().flatten().unwrap_or(0);
    // A dead letter brings its count with it into a classic queue.
    returns >= most_returns && connections.current_queue_type(&info.queue).await != Ok(QueueType::Classic)
}

/// Returns whether a message that does not convert was parked, because putting it back could have it dropped.
pub(crate) async fn park_near_limit(
    template: &RabbitTemplate,
    message: &Message,
    info: &DeliveryInfo,
    cause: &ConversionError,
) -> bool {
    nears_delivery_limit(template.connections(), message, info).await
        && park(template, message, info, cause).await.is_ok()
}

async fn park(
    template: &RabbitTemplate,
    message: &Message,
    info: &DeliveryInfo,
    cause: &ConversionError,
) -> Result<(), SendError> {
    /// A parking queue that another task is just declaring refuses copies for a moment.
    const REPEATS: usize = 5;
    let failed = FailedMessage::new(message.clone(), info.clone(), cause.to_string());
    let mut backoff = Backoff::default();
    for _ in 0..REPEATS {
        match failed.park(template).await {
            Err(SendError::Unroutable(_) | SendError::Nacked { .. } | SendError::OutcomeUnknown { .. }) => {
                backoff.pause().await;
            }
            parked => return parked,
        }
    }
    failed.park(template).await
}

/// A message that was fetched and is not settled.
#[derive(Clone)]
pub(crate) struct Taken {
    pub(crate) channel: Arc<Channel>,
    pub(crate) incoming: Incoming,
}

impl Taken {
    pub(crate) fn settle(&self, settlement: Settlement) {
        self.channel.settle(self.incoming.info.delivery_tag, settlement);
    }

    /// Parks the message if it has a `flaw`, and else renews it. If that fails, it is kept.
    ///
    /// Nothing else may use its channel from now on.
    pub(crate) async fn replace(self, template: &RabbitTemplate, flaw: Option<ConversionError>) {
        if let Err(error) = self.try_replace(template, flaw.as_ref()).await {
            let queue = &*self.incoming.info.queue;
            tracing::warn!(queue, %error, "cannot copy a message near its delivery limit; the next receive gets it");
            self.keep(template, flaw);
        }
    }

    async fn try_replace(&self, template: &RabbitTemplate, flaw: Option<&ConversionError>) -> Result<(), SendError> {
        let Incoming { message, info, .. } = &self.incoming;
        if !self.channel.is_open() {
            // The broker has taken it back.
            return Ok(());
        }
        if let Some(flaw) = flaw {
            park(template, message, info, flaw).await?;
        } else {
            renew(template, self.incoming.clone(), History::of(&self.incoming)).await?;
        }
        self.settle(Settlement::Ack);
        Ok(())
    }

    /// Leaves the message unacked until the template's next receive from its queue, or until a copy can be made.
    pub(super) fn keep(self, template: &RabbitTemplate, flaw: Option<ConversionError>) {
        let mut kept = Arc::new(self);
        template.0.shared.unsettled.keep(kept.clone());
        // Weak, so that the connections still close when the user drops the template.
        let shared = Arc::downgrade(&template.0.shared);
        let options = template.0.options.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(COPY_PAUSE).await;
                let Some(shared) = shared.upgrade() else { return };
                let Ok(_task) = shared.unsettled.start_task() else { return };
                let Some(taken) = shared.unsettled.take_kept(|it| Arc::ptr_eq(it, &kept)) else { return };
                let template = RabbitTemplate(Arc::new(Inner { shared, options: options.clone() }));
                if taken.try_replace(&template, flaw.as_ref()).await.is_ok() {
                    return;
                }
                kept = Arc::new(taken);
                template.0.shared.unsettled.keep(kept.clone());
            }
        });
    }
}
