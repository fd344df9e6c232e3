use super::BrokerHandle;
use super::Effect::Read;
use crate::{ControlError, QueueInfo};

/// Waiting, with no polling. None of these has a deadline: wrap them in a time-out. Cancelling them has no effect.
impl BrokerHandle {
    /// Runs `probe` now, and again after each change in the broker, until it gives a value.
    ///
    /// A state that lasts only a moment can be missed, so wait for one that stays, or for a [counter](crate::Counters).
    /// The probe should only inspect: one that changes the broker wakes itself.
    pub async fn wait_for<T, F>(&self, mut probe: impl FnMut() -> F) -> Result<T, ControlError>
    where
        F: Future<Output = Option<T>>,
    {
        let mut changes = self.changes.subscribe();
        loop {
            let found = probe().await;
            // A stopped broker answers with empty lists, which must not pass for a finding.
            if self.commands.is_closed() {
                return Err(ControlError::Stopped);
            }
            if let Some(found) = found {
                return Ok(found);
            }
            tokio::select! {
                _ = changes.changed() => {}
                () = self.commands.closed() => {}
            }
        }
    }

    /// Waits until `condition` holds, as [`wait_for`](Self::wait_for) does.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let broker = amqp_broker::Broker::start().await?;
    /// broker.wait_until(|| async { broker.connections().await.is_empty() }).await?;
    /// # Ok(()) }
    /// ```
    pub async fn wait_until<F>(&self, mut condition: impl FnMut() -> F) -> Result<(), ControlError>
    where
        F: Future<Output = bool>,
    {
        self.wait_for(|| {
            let holds = condition();
            async { holds.await.then_some(()) }
        })
        .await
    }

    /// Waits until the queue exists and meets `condition`, and gives it as it was then.
    pub async fn wait_for_queue(
        &self,
        name: &str,
        condition: impl Fn(&QueueInfo) -> bool,
    ) -> Result<QueueInfo, ControlError> {
        self.wait_for(|| async { self.queue(name).await.filter(&condition) }).await
    }

    /// Waits until the broker has stopped.
    pub async fn stopped(&self) {
        self.commands.closed().await;
    }

    /// Whether no queue that has a consumer holds a ready or unacked message.
    pub async fn is_idle(&self) -> bool {
        self.in_vhost(Read, |engine, vhost| engine.is_idle(vhost)).await
    }

    /// Waits until the virtual host [is idle](Self::is_idle).
    pub async fn wait_until_idle(&self) -> Result<(), ControlError> {
        self.wait_until(|| self.is_idle()).await
    }
}
